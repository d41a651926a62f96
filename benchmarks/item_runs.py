"""Simulated bin-picking runs under PhAIL's v1.0 timer, with their item events."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

ITEM_COUNT, TIMER_S = 8, 240.0

# A policy's typical seconds per item, and its number of runs in each class.
type Policy = tuple[float, Sequence[int]]


class Dependence(NamedTuple):
    """The shares of the variance of a run's latent difficulty that come from each source."""

    block: float = 0  # shared by the policies' n-th runs of a class
    variant: float = 0  # each policy runs each variant twice, and reacts to it in its own way
    start: float = 0  # each start is run five times; half of its effect is shared by the policies
    session: float = 0  # each policy has six sessions of its own, which span the classes


INDEPENDENT = Dependence()


def simulate_layout(
    rng: np.random.Generator,
    sizes: Mapping[str, Sequence[int]],
    trial_count: int,
    dependence: Dependence = INDEPENDENT,
) -> pl.DataFrame:
    """Return the labels of each run of each trial, and its standard normal `difficulty`."""
    parts = []
    for policy, counts in sizes.items():
        task = np.tile(np.repeat(np.arange(len(counts)), counts), trial_count)
        index = np.tile(np.concatenate([np.arange(count) for count in counts]), trial_count)
        trial = np.repeat(np.arange(trial_count), sum(counts))
        parts.append(pl.DataFrame({"policy": policy, "trial": trial, "task": task, "index": index}))
    index, task = pl.col("index"), pl.col("task")
    labels = {
        "block": index,
        "variant": 1000 * task + index // 2,
        "start": index // 5,
        "session": 6 * pl.col("policy").rank("dense") + (index + task) % 6,
    }
    fields = {name: label for name, label in labels.items() if getattr(dependence, name)}
    runs = pl.concat(parts).with_columns(**fields).with_row_index("episode")
    difficulty = (1 - sum(dependence)) ** 0.5 * rng.normal(size=runs.height)
    for share, keys in [
        (dependence.block, ["task", "block"]),
        (dependence.variant, ["policy", "variant"]),
        (dependence.start / 2, ["task", "start"]),
        (dependence.start / 2, ["policy", "task", "start"]),
        (dependence.session, ["session"]),
    ]:
        if share:
            cluster = runs.select(pl.col("episode").first().over("trial", *keys)).to_series()
            difficulty += share**0.5 * rng.normal(size=runs.height)[cluster.to_numpy()]
    return runs.drop("index").with_columns(difficulty=difficulty)


def simulate_item_runs(
    seed: int,
    policies: Mapping[str, Policy],
    trial_count: int = 1,
    dependence: Dependence = INDEPENDENT,
    stall_share: float = 0,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return runs and their events. Later classes are slower, and so are difficult runs.

    One attempt in twenty is a drop, and one run in twenty ends in a safety stop. A share
    `stall_share` of the runs moves nothing for the whole timer.
    """
    rng = np.random.default_rng(seed)
    sizes = {name: counts for name, (_, counts) in policies.items()}
    runs = simulate_layout(rng, sizes, trial_count, dependence)
    pace = runs["policy"].replace_strict({name: float(s) for name, (s, _) in policies.items()})
    pace = (pace * (0.7 + runs["task"] % 4 * 0.3) * (0.4 * runs["difficulty"]).exp()).to_numpy()
    times = rng.gamma(2, pace[:, None] / 2, (runs.height, 2 * ITEM_COUNT)).cumsum(axis=1).round(2)
    times[rng.random(runs.height) < stall_share] += TIMER_S
    is_placed = rng.random(times.shape) > 0.05
    end = np.where(rng.random(runs.height) < 0.05, rng.uniform(5, TIMER_S, runs.height), TIMER_S)
    has_occurred = (times < end[:, None]) & (is_placed.cumsum(axis=1) - is_placed < ITEM_COUNT)
    moved = (has_occurred & is_placed).sum(axis=1)
    is_complete = moved == ITEM_COUNT
    runs = runs.drop("difficulty").with_columns(
        outcome=np.where(is_complete, "success", np.where(end < TIMER_S, "safety", "timeout")),
        items_total=ITEM_COUNT,
        items_moved=moved,
        duration_s=np.where(is_complete, (times * has_occurred).max(axis=1), end).round(2),
    )
    kinds = pl.Series(["drop", "place"]).gather(is_placed[has_occurred].astype(int))
    events = {"episode": has_occurred.nonzero()[0], "time_s": times[has_occurred], "kind": kinds}
    return runs, pl.DataFrame(events)
