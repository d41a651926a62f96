"""Every fixed-size test and interval, crossed with class sizes, dependence and stalls."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import robotally
from benchmarks.calibration.rows import Row, check_coverage, reduce_trials
from benchmarks.item_runs import (
    INDEPENDENT,
    Dependence,
    Policy,
    simulate_item_runs,
    simulate_layout,
)
from robotally.analyses.compare.estimation import CompareEstimate, estimate_comparison
from robotally.analyses.compare.verdicts import IS_DECIDED
from robotally.analyses.items.estimation import estimate_items
from robotally.analyses.success import estimate_success
from robotally.analyses.throughput.effects import compute_effects
from robotally.analyses.throughput.estimation import estimate_throughput

SLOW, TYPICAL, FAST = 90, 35, 22  # seconds per item
MIX = {"0": 4, "1": 1, "2": 2, "3": 1}
METRICS = ("success", "completion", "uph", "time_to_success")


class Scenario(NamedTuple):
    """The runs that two policies have in each of four classes, and how they are dependent."""

    sizes: Sequence[int]
    other_sizes: Sequence[int]
    dependence: Dependence = INDEPENDENT
    stall_share: float = 0


SCENARIOS = {
    "5 a class": Scenario([5] * 4, [5] * 4),
    "20 a class": Scenario([20] * 4, [20] * 4),
    "Unequal": Scenario([3, 5, 10, 30], [30, 10, 5, 3]),
    "Blocks": Scenario([4, 8, 16, 32], [4, 8, 16, 32], Dependence(block=0.8)),
    "Variants": Scenario([16] * 4, [16] * 4, Dependence(variant=0.8)),
    "Starts": Scenario([25] * 4, [25] * 4, Dependence(start=0.8)),
    "Sessions": Scenario([18] * 4, [18] * 4, Dependence(session=0.25)),
    "Stalls": Scenario([15] * 4, [15] * 4, stall_share=0.05),
    "All": Scenario([10, 15, 20, 30], [10, 15, 20, 30], Dependence(start=0.5, session=0.2), 0.05),
}


def simulate_rows(trial_count: int) -> Iterator[Row]:
    """Yield each figure in each scenario."""
    for name, scenario in SCENARIOS.items():
        for simulate in (_score_policies, _score_items, _compare_policies, _compare_durations):
            for figure, kind, values in simulate(scenario, trial_count):
                yield Row(figure, name, kind, values)


def compare_trials(episodes: robotally.Episodes, *by: str, **options: Any) -> CompareEstimate:
    """Run `compare` on each trial, as a study with its own family of tests."""
    return estimate_comparison(episodes, by=["trial", *by], study_key_count=1, **options)


def _simulate_study(
    seed: int, scenario: Scenario, trial_count: int, *, with_events: bool, **policies: Policy
) -> robotally.Episodes:
    runs, events = simulate_item_runs(seed, policies, trial_count, *scenario[2:])
    return robotally.read(runs, events=events if with_events else None)


@cache
def _compute_truth(pace: float, stall_share: float) -> dict[str, Any]:
    """Return a policy's scores on so many independent runs that their error is negligible."""
    scenario = Scenario([], [], stall_share=stall_share)
    episodes = _simulate_study(99, scenario, 1, with_events=True, a=(pace, [25_000] * 4))
    items, throughput = robotally.items(episodes), robotally.throughput(episodes)
    return {
        **throughput["leaderboard"].row(0, named=True),
        **items["items"].row(0, named=True),
        "mix_uph": robotally.throughput(episodes, weights=MIX)["leaderboard"]["mix_uph"][0],
        "success": (episodes.table["outcome"] == "success").mean(),
        "time_to_success": items["items"]["rmst_s"][0],
        "share": items["curves"].filter(curve="balanced", time_s=60)["share"][0],
        "classes": throughput["classes"],
    }


def _score_policies(scenario: Scenario, trial_count: int) -> Iterator[tuple]:
    """`success` and `throughput`, for a slow, a typical and a fast policy."""
    paces = {"slow": SLOW, "typical": TYPICAL, "fast": FAST}
    policies = {name: (pace, scenario.sizes) for name, pace in paces.items()}
    episodes = _simulate_study(1, scenario, trial_count, with_events=False, **policies)
    rates = estimate_success(episodes, by="trial").success.frame
    board = estimate_throughput(episodes, by="trial").leaderboard.frame
    mixed = estimate_throughput(episodes, by="trial", weights=MIX).leaderboard.frame
    shares = np.array(scenario.sizes) / sum(scenario.sizes)
    for name, pace in paces.items():
        truth = _compute_truth(pace, scenario.stall_share)
        classes = truth["classes"]
        failure_rate = (classes["failed_runs"] / classes["runs"]).dot(shares)
        mtbf = (classes["seconds"] / classes["runs"]).dot(shares) / failure_rate
        for analysis, table, column, value in [
            ("success", rates, "rate", 1 - failure_rate),
            ("throughput", board, "completion", truth["completion"]),
            ("throughput", board, "uph", truth["uph"]),
            ("throughput", board, "mtbf_s", mtbf),
            ("throughput", mixed, "mix_uph", truth["mix_uph"]),
        ]:
            is_covered = check_coverage(table.filter(policy=name), column, value)
            yield f"`{analysis}`: {column}", "interval", is_covered

    # Three consecutive trials of each policy stand for three set-ups of one study.
    board = board.with_columns(study=pl.col("by:trial").cast(pl.Int64) // 3)
    studies = board.partition_by("study")
    effects = (compute_effects(study, ["by:trial"]).frame["difference_low"] for study in studies)
    yield "`throughput --by`, 3 policies by 3", "test", [(low > 0).any() for low in effects]


def _score_items(scenario: Scenario, trial_count: int) -> Iterator[tuple]:
    """`items`, on a quarter of the trials, since each has its own permutation test."""
    policies = {"a": (TYPICAL, scenario.sizes), "b": (TYPICAL, scenario.other_sizes)}
    episodes = _simulate_study(2, scenario, trial_count // 4, with_events=True, **policies)
    estimate = estimate_items(episodes, reference="b", by="trial", study_key_count=1)
    truth, scores = _compute_truth(TYPICAL, scenario.stall_share), estimate.items.frame
    for column in ("reliability", "speed_per_min", "rmst_s", "median_s"):
        yield f"`items`: {column}", "interval", check_coverage(scores, column, truth[column])
    yield "`items`: hrt", "interval", check_coverage(scores.filter(policy="a"), "hrt", 1)
    curve = estimate.curves.frame.filter(curve="balanced", time_s=60)
    yield "`items`: the curve at 60 s", "interval", check_coverage(curve, "share", truth["share"])
    yield "`items`: the curve test", "test", estimate.tests.frame["p_adjusted"] < 0.05


def _compare_policies(scenario: Scenario, trial_count: int) -> Iterator[tuple]:
    """`compare` and its gate, between equal policies and against a faster one."""
    sizes, other_sizes = scenario[:2]
    policies = {"a": (TYPICAL, sizes), "b": (TYPICAL, other_sizes), "c": (FAST, other_sizes)}
    episodes = _simulate_study(3, scenario, trial_count, with_events=True, **policies)
    truths = [_compute_truth(pace, scenario.stall_share) for pace in (TYPICAL, FAST)]
    for metric in METRICS:
        name, difference = f"`compare`: {metric}", truths[0][metric] - truths[1][metric]
        equal = compare_trials(episodes, policies=["a", "b"], metric=metric).pairs
        yield name, "test", reduce_trials(equal, IS_DECIDED)
        gate = {"policies": ["a", "c"], "not_worse_by": abs(difference)}
        pairs = compare_trials(episodes, metric=metric, **gate).pairs
        yield name, "interval", check_coverage(pairs, "difference", difference)
        yield name, "gate", pairs["passed"]

    equal = compare_trials(episodes, policies=["a", "b"], metric="mtbf_s").pairs
    yield "`compare`: mtbf_s", "test", reduce_trials(equal, IS_DECIDED)

    policies = {name: (TYPICAL, scenario[i % 2]) for i, name in enumerate("abcde")}
    episodes = _simulate_study(4, scenario, trial_count // 2, with_events=False, **policies)
    estimate = compare_trials(episodes)
    yield "`compare`, 5 policies", "test", reduce_trials(estimate.pairs, IS_DECIDED)
    is_covered = check_coverage(estimate.best.frame, "score", truths[0]["completion"])
    yield "`compare`: the best of 5", "interval", is_covered
    pairs = compare_trials(episodes, "task", policies=["a", "b", "c"]).pairs
    yield "`compare --by task`, 3 policies", "test", reduce_trials(pairs, IS_DECIDED)


def _compare_durations(scenario: Scenario, trial_count: int) -> Iterator[tuple]:
    """`compare` on motion and on columns. Policy c is 20% slower; d fails its slow runs."""
    rng = np.random.default_rng(5)
    sizes = {"a": scenario.sizes, **dict.fromkeys("bcd", scenario.other_sizes)}
    runs = simulate_layout(rng, sizes, trial_count, scenario.dependence)
    difficulty, factor = pl.col("difficulty"), pl.when(policy="c").then(1.2).otherwise(1)
    runs = runs.with_columns(
        duration_s=factor * (5 + pl.col("task")) * (0.3 * difficulty).exp(),
        success=(pl.col("policy") != "d") | (difficulty < 0.5),
        score=(1 - difficulty).round().clip(0, 2) / 2,
        regrasps_seen=rng.poisson(0.3 * np.exp(0.5 * runs["difficulty"].to_numpy())),
    )
    compare = partial(compare_trials, robotally.read(runs))
    gate = {"policies": ["c", "a"], "not_worse_by": 0.2}
    pairs = compare(metric="duration_s", **gate).pairs
    yield "`compare`: motion", "interval", check_coverage(pairs, "difference", math.log(1.2))
    yield "`compare`: motion", "gate", pairs["passed"]
    for name, metric, other in [
        ("motion", "duration_s", "b"),
        ("motion, if slow runs fail", "duration_s", "d"),
        ("score", "score", "b"),
        ("a column of counts", "regrasps_seen", "b"),
    ]:
        pairs = compare(metric=metric, policies=["a", other]).pairs
        yield f"`compare`: {name}", "test", reduce_trials(pairs, IS_DECIDED)
