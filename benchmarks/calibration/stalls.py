"""Units per hour when fast runs are mixed with rare stalls, the hardest case for its interval."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import robotally
from benchmarks.calibration.fixed import compare_trials
from benchmarks.calibration.rows import Row, check_coverage, reduce_trials
from benchmarks.item_runs import ITEM_COUNT, TIMER_S, simulate_layout
from robotally.analyses.compare.verdicts import IS_DECIDED
from robotally.analyses.throughput.estimation import estimate_throughput

RUN_SECONDS = 25


def compute_uph(stall_share: float) -> float:
    """Return the true units per hour of the policy that stalls."""
    return 3600 * ITEM_COUNT / (RUN_SECONDS + TIMER_S * stall_share / (1 - stall_share))


def simulate_runs(
    seed: int, run_count: int, trial_count: int, stall_share: float, steady_uph: float
) -> robotally.Episodes:
    """Simulate `run_count` runs a class of a policy that stalls and of one that never does."""
    rng = np.random.default_rng(seed)
    runs = simulate_layout(rng, dict.fromkeys(["stalls", "steady"], [run_count] * 4), trial_count)
    is_stalled = (pl.col("policy") == "stalls") & (rng.random(runs.height) < stall_share)
    mean = pl.when(policy="stalls").then(RUN_SECONDS).otherwise(3600 * ITEM_COUNT / steady_uph)
    seconds = mean * (0.2 * pl.col("difficulty") - 0.02).exp()
    runs = runs.with_columns(
        order=pl.int_range(pl.len()).over("trial", "policy", "task") * 4 + pl.col("task"),
        success=~is_stalled,
        items_total=ITEM_COUNT,
        items_moved=ITEM_COUNT * ~is_stalled,
        duration_s=pl.when(is_stalled).then(TIMER_S).otherwise(seconds),
        time_limit_s=TIMER_S,
    )
    return robotally.read(runs)


def simulate_rows(trial_count: int) -> Iterator[Row]:
    """Yield the interval, the test and the gate, for each share of stalls and class size."""
    for stall_share in (0.03, 0.08, 0.15):
        uph, label = compute_uph(stall_share), f"{stall_share:.0%} of runs stall"
        for run_count in (5, 10, 30):
            scenario = f"{run_count} a class"
            episodes = simulate_runs(17, run_count, trial_count, stall_share, uph)
            board = estimate_throughput(episodes, by="trial").leaderboard.frame
            is_covered = check_coverage(board.filter(policy="stalls"), "uph", uph)
            yield Row(f"`throughput`, {label}", scenario, "interval", is_covered)
            pairs = compare_trials(episodes, metric="uph").pairs
            yield Row(f"`compare`, {label}", scenario, "test", reduce_trials(pairs, IS_DECIDED))
            episodes = simulate_runs(18, run_count, trial_count, stall_share, uph / 0.9)
            gate = {"policies": ["stalls", "steady"], "not_worse_by": "10%"}
            pairs = compare_trials(episodes, metric="uph", **gate).pairs
            yield Row(f"`compare`, {label}", scenario, "gate", pairs["passed"])
