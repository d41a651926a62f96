"""Small studies for `items`, `compare` and `plan`, and a reference version of the item rules."""

import math

import numpy as np
import polars as pl


def build_outcomes(task="all", **counts_by_policy):
    """Return episodes of `task`, given each policy's (successes, episodes)."""
    rows = [
        (policy, task, index < success_count)
        for policy, (success_count, episode_count) in counts_by_policy.items()
        for index in range(episode_count)
    ]
    return pl.DataFrame(rows, ["policy", "task", "success"], orient="row")


def simulate_picking(seed, paces, run_count=12, tasks=("cups", "pens"), drop_share=0.1):
    """Return runs of 6 items under a 180 s timer, and their events. Many times are tied."""
    rng, rows, events = np.random.default_rng(seed), [], []
    for policy, pace in paces.items():
        for task in tasks:
            for block in range(run_count):
                episode, time, moved = f"{policy}-{task}-{block}", 0, 0
                end = int(rng.integers(20, 180)) if rng.random() < drop_share else 180
                while moved < 6 and (time := time + 1 + int(rng.exponential(pace))) < end:
                    kind = "drop" if rng.random() < drop_share else "place"
                    events.append((episode, float(time), kind))
                    moved += kind == "place"
                outcome = "success" if moved == 6 else "timeout" if end == 180 else "safety"
                rows.append((episode, policy, task, block, outcome, 6, moved, min(time, end)))
    names = ["episode", "policy", "task", "block", "outcome"]
    names += ["items_total", "items_moved", "duration_s"]
    return (
        pl.DataFrame(rows, names, orient="row"),
        pl.DataFrame(events, ["episode", "time_s", "kind"], orient="row"),
    )


def list_reference_attempts(runs, events, as_published):
    """Return each attempt's seconds and status: 0 censored, 1 placed, 2 failed terminally."""
    attempts = []
    for run in runs.iter_rows(named=True):
        start, is_stopped = 0, run["outcome"] == "safety"
        for _, time, kind in events.filter(episode=run["episode"]).rows():
            if kind == "drop" and as_published:
                attempts.append((math.inf, 1))
            else:
                attempts.append((time - start, 1 if kind == "place" else 2))
                start = time
        if run["items_moved"] < run["items_total"]:
            attempts.append((run["duration_s"] - start, 2 * (is_stopped and not as_published)))
        attempts += [(math.inf, 1)] * (is_stopped and as_published)
    seconds, statuses = map(np.array, zip(*attempts, strict=True))
    return np.minimum(seconds, 1e6), statuses


def get_first_row(result, table="comparison"):
    """Return the first row of a table of `result`, as a dict."""
    return result[table].row(0, named=True)
