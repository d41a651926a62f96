"""Error rates, coverage and power of `robustness` and `motion`.

All trials of a scenario are analysed in one call, with one suite for each trial. The p-values are
then corrected within each trial, as they would be in a result of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

import robotally
from benchmarks.calibration.rows import Row
from robotally.analyses.motion.estimation import estimate_motion
from robotally.analyses.robustness.estimation import (
    OUTLYING_TASK_ALPHA,
    RobustnessEstimate,
    estimate_robustness,
)
from robotally.analyses.robustness.shifts import ALPHA
from robotally.episodes.collection import Episodes
from robotally.kinematics.spec import MetricSpec
from robotally.stats.multiplicity import Family
from robotally.stats.stratified_ranks import compute_block_spearman_p_values

SIGMA = 0.3  # of the log of the continuous metric, whose baseline mean is 1
SPECS = [
    MetricSpec("continuous", "continuous", "", (), pl.col("continuous")),
    MetricSpec("events", "events", "", (), pl.col("events"), scale="absolute"),
]
IS_CONTINUOUS = pl.col("metric") == "continuous"


@dataclass(frozen=True)
class Scenario:
    """A study in which every policy changes alike under every condition."""

    tasks: int = 3
    baseline_size: int = 20  # episodes of each task
    perturbed_size: int = 20
    policies: int = 3
    conditions: int = 1  # besides the baseline
    effect: float = 1.0  # the factor on the continuous metric
    cluster_field: str | None = None
    cluster_size: int = 1  # a cluster has this many episodes in each task
    cluster_share: float = 0.0  # of the variance
    slow_episodes_fail: bool = False


SCENARIOS = {
    "1 task": Scenario(tasks=1, conditions=3),
    "2 tasks, 7 conditions": Scenario(tasks=2, baseline_size=10, perturbed_size=10, conditions=7),
    "30 against 5 episodes": Scenario(baseline_size=30, perturbed_size=5),
    "each variant twice": Scenario(cluster_field="variant", cluster_size=2, cluster_share=0.7),
    "each start 5 times": Scenario(
        2, 30, 30, cluster_field="start", cluster_size=5, cluster_share=0.7
    ),
    "5 sessions a side": Scenario(cluster_field="session", cluster_size=4, cluster_share=0.3),
    "10 tasks, all shift 25%": Scenario(tasks=10, effect=1.25),
    "slow episodes fail": Scenario(policies=1, slow_episodes_fail=True),
}


def simulate_rows(trial_count: int) -> Iterator[Row]:
    """Yield the rows of every scenario. A trial is a whole study."""
    for name, scenario in SCENARIOS.items():
        episodes = simulate_studies(scenario, trial_count)
        estimate = estimate_robustness(episodes, metrics=SPECS)
        if scenario.slow_episodes_fail:
            is_beyond = estimate.shifts.frame.filter(IS_CONTINUOUS)["beyond_selection"].fill_null(
                False
            )
            yield Row(
                "`robustness`: selection taken for change", name, "test", is_beyond.to_numpy()
            )
            continue
        for label, kind, values in _evaluate_tests(estimate, scenario):
            yield Row(f"`robustness`: {label}", name, kind, values)
        shifts, change_pct = estimate.shifts.frame, 100 * (scenario.effect - 1)
        for label, frame, column, value in [
            ("change_pct", shifts.filter(IS_CONTINUOUS), "change_pct", change_pct),
            (
                "geometric_change_pct",
                shifts.filter(IS_CONTINUOUS),
                "geometric_change_pct",
                change_pct,
            ),
            ("change of a count", shifts.filter(~IS_CONTINUOUS), "change", 0),
            (
                "one task's change_pct",
                estimate.tasks.frame.filter(IS_CONTINUOUS),
                "change_pct",
                change_pct,
            ),
            ("matched difference", estimate.matched.frame.filter(IS_CONTINUOUS), "difference", 0),
        ]:
            yield Row(
                f"`robustness`: {label}", name, "interval", _check_coverage(frame, column, value)
            )
        baselines = replace(episodes, table=episodes.table.filter(condition="baseline"))
        summary = estimate_motion(baselines, metrics=SPECS[0], by="suite").summary.frame
        yield Row("`motion`: mean", name, "interval", _check_coverage(summary, "continuous", 1))


def simulate_studies(scenario: Scenario, trial_count: int) -> Episodes:
    """Return the episodes of `trial_count` studies, each in its own suite."""
    max_size = max(scenario.baseline_size, scenario.perturbed_size)
    shape = (trial_count, scenario.policies, scenario.conditions + 1, scenario.tasks, max_size)
    grid = np.indices(shape).reshape(len(shape), -1)
    sizes = np.where(grid[2] > 0, scenario.perturbed_size, scenario.baseline_size)
    suite, policy, condition, task, episode = grid[:, grid[4] < sizes]
    cluster = np.ravel_multi_index(
        (suite, policy, condition, episode // scenario.cluster_size), (*shape[:3], max_size)
    )
    rng = np.random.default_rng(0)
    shared, own = (
        rng.normal(size=(3, cluster.max() + 1))[:, cluster],
        rng.normal(size=(3, len(cluster))),
    )
    z = scenario.cluster_share**0.5 * shared + (1 - scenario.cluster_share) ** 0.5 * own
    is_censored = scenario.slow_episodes_fail & (condition > 0) & (z[0] > 0.5)
    columns = {
        "policy": policy,
        "suite": suite,
        "task": task,
        "condition": np.where(condition > 0, condition.astype(str), "baseline"),
        "episode": np.arange(len(cluster)),
        "success": (z[2] < 1) & ~is_censored,
        **({scenario.cluster_field: cluster} if scenario.cluster_field else {}),
    }
    episodes = robotally.read(pl.DataFrame(columns))
    order = episodes.table["episode"].cast(pl.Int64).to_numpy()
    continuous = np.where(condition > 0, scenario.effect, 1) * np.exp(SIGMA * z[0] - SIGMA**2 / 2)
    events = np.where(z[1] > 1.2816, 1.0, 0.0)  # in 10% of episodes
    return replace(
        episodes,
        table=episodes.table.with_columns(continuous=continuous[order], events=events[order]),
    )


def _evaluate_tests(
    estimate: RobustnessEstimate, scenario: Scenario
) -> Iterator[tuple[str, str, np.ndarray]]:
    shifts = estimate.shifts.frame
    trial, is_rejected = _correct_within_trials(shifts, ALPHA)
    if scenario.effect != 1:
        yield "a 25% shift found", "power", is_rejected[shifts["metric"].to_numpy() == "continuous"]
    else:
        is_announced = np.bincount(trial, is_rejected) > 0
        if scenario.cluster_field != "session":
            is_announced |= (
                np.bincount(*_correct_within_trials(estimate.tasks.frame, OUTLYING_TASK_ALPHA)) > 0
            )
        yield "any change announced", "test", is_announced
    pair_trial, is_ranked = _correct_within_trials(estimate.policy_pairs, ALPHA)
    yield "any `changed_more` or reversal", "test", np.bincount(pair_trial, is_ranked) > 0
    if scenario.conditions > 1:
        cells = estimate.study.cells.with_columns(shifts.filter(IS_CONTINUOUS)["change_pct"])
        p = [
            compute_block_spearman_p_values(
                rows["fall"].to_numpy(),
                rows["change_pct"].to_numpy()[None],
                rows["policy"].cast(pl.Int64).to_numpy(),
            )[0]
            for rows in cells.partition_by("suite")
        ]
        yield "false correlation", "test", np.array(p) <= ALPHA


def _correct_within_trials(frame: pl.DataFrame, alpha: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's trial, and whether its p-value is significant within that trial."""
    trial, p = frame["suite"].cast(pl.Int64).to_numpy(), frame["p"].to_numpy()
    return trial, Family.from_tests(~np.isnan(p), trial).adjust_p_values(p) <= alpha


def _check_coverage(frame: pl.DataFrame, name: str, value: float) -> np.ndarray:
    is_covered = (pl.col(f"{name}_low") <= value) & (pl.col(f"{name}_high") >= value)
    return frame.select(is_covered.drop_nulls()).to_series().to_numpy()
