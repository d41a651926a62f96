"""Compare each condition's successes with the same policy's baseline, task by task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from robotally.analyses.design import DesignSummary
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys
from robotally.analyses.motion.estimation import require_recorded_metrics
from robotally.analyses.motion.means import merge_design_summaries
from robotally.analyses.robustness.arms import (
    Study,
    add_serving_key,
    build_study,
    encode_labels,
    find_mismatched_conditions,
)
from robotally.analyses.robustness.correlations import correlate_with_success
from robotally.analyses.robustness.policy_pairs import (
    compare_policy_pairs,
    select_matched,
    select_reversals,
)
from robotally.analyses.robustness.shifts import (
    ALPHA,
    CELL,
    IS_DIRECTION_CONSISTENT,
    MIN_CHANGE_PCT,
    estimate_shifts,
)
from robotally.analyses.success import compute_success_rates
from robotally.analyses.validation import find_mixed_step_limits
from robotally.core.diagnostics import ExclusionReason
from robotally.core.parallel.threads import map_in_threads
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, IS_SUCCESS
from robotally.kinematics.measure import Measurement, measure_episodes
from robotally.kinematics.metrics import PUBLISHED_METRICS, MetricSelection, resolve_metrics
from robotally.stats.multiplicity import Family

OUTLYING_TASK_ALPHA = ALPHA / 10  # so that this second family adds little to the error rate
_MIN_OUTLYING_CHANGE_PCT = 20
_MIN_OUTLYING_RATIO = 4  # to the median over tasks
_NOT_SUCCESSFUL = ExclusionReason(
    "not_successful", "that did not succeed (they count in the success rates)"
)


@dataclass(frozen=True, kw_only=True)
class RobustnessEstimate(Estimate):
    """The changes of successes under perturbation. docs/methods/robustness.md has the columns."""

    shifts: ResultTable  # by cell and metric
    tasks: ResultTable  # by cell, task and metric
    success: ResultTable  # by cell, with the baselines
    correlations: ResultTable
    matched: ResultTable
    reversals: ResultTable
    policy_pairs: pl.DataFrame  # from which `matched` and `reversals` are selected
    study: Study
    measurement: Measurement  # of the successes
    by_keys: Sequence[str]
    as_published: bool
    absolute_metrics: Sequence[str]  # those that `change` describes, and not `change_pct`
    unit_conflicts: Mapping[str, str]  # by metric, why some cell has no change
    outlying_tasks: pl.DataFrame  # rows of `tasks`, with `median_change_pct`; the largest first
    arms_without_success: pl.DataFrame
    conditions_with_other_starts: Sequence[str]
    conditions_with_other_time_limits: Sequence[str]
    mixed_step_limits: Sequence[int]
    design: DesignSummary


def estimate_robustness(
    episodes: Episodes,
    *,
    baseline: str = BASELINE,
    by: str | Sequence[str] = (),
    metrics: MetricSelection = None,
    analysis_rate: float | None = None,
    as_published: bool = False,
) -> RobustnessEstimate:
    """Estimate and test the changes; see `robotally.robustness` for the parameters."""
    specs = resolve_metrics(metrics, PUBLISHED_METRICS)
    episodes, by_keys = add_group_keys(episodes, by, "policy", "suite", "condition", "task")
    by_keys = add_serving_key(episodes.table, by_keys)
    study = build_study(episodes, baseline, by_keys, assume_independence=as_published)
    successes = study.episodes.filter_rows(IS_SUCCESS, _NOT_SUCCESSFUL)
    measurement = measure_episodes(successes, specs, analysis_rate=analysis_rate)
    if len(successes):
        require_recorded_metrics(measurement)
    estimate_metric = partial(estimate_shifts, study, measurement.table, as_published=as_published)
    shifts = list(map_in_threads(estimate_metric, measurement.specs.values()))

    absolute_metrics = [metric.spec.name for metric in shifts if metric.is_absolute]
    cells = _mark_significant(pl.concat(metric.cells for metric in shifts), absolute_metrics)
    tasks = pl.concat(metric.tasks for metric in shifts)
    policy_pairs = compare_policy_pairs(study, shifts)
    keys = study.cell_keys
    success = compute_success_rates(study.episodes.table, keys).join(
        study.cells.select(*keys, "baseline_rate", "fall"),
        on=keys,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    arm_cell = encode_labels(study.arms, keys)[study.episode_arm]
    return RobustnessEstimate(
        episodes=successes,
        shifts=ResultTable(cells.sort(CELL, maintain_order=True).drop(CELL), [*keys, "metric"]),
        tasks=ResultTable(
            tasks.sort(CELL, maintain_order=True).drop(CELL), [*keys, "task", "metric"]
        ),
        success=ResultTable(success, keys),
        correlations=correlate_with_success(study, shifts, as_published=as_published),
        matched=select_matched(study, policy_pairs),
        reversals=select_reversals(study, policy_pairs),
        policy_pairs=policy_pairs,
        study=study,
        measurement=measurement,
        by_keys=by_keys,
        as_published=as_published,
        absolute_metrics=absolute_metrics,
        unit_conflicts={m.spec.name: m.unit_conflict for m in shifts if m.unit_conflict},
        outlying_tasks=_find_outlying_tasks(
            study, tasks, cells.filter(~pl.col("metric").is_in(absolute_metrics))
        ),
        arms_without_success=study.arms.filter(
            np.bincount(study.episode_arm, study.is_success) == 0
        ),
        conditions_with_other_starts=find_mismatched_conditions(study, "start"),
        conditions_with_other_time_limits=find_mismatched_conditions(study, "time_limit_s"),
        mixed_step_limits=find_mixed_step_limits(study.episodes.table, ["policy", "suite", "task"]),
        design=merge_design_summaries(
            study.design.summarize_effect(m.contrasts.cell_effect, m.contrasts.values, arm_cell)
            for m in shifts
        ),
    )


def _find_outlying_tasks(study: Study, tasks: pl.DataFrame, cells: pl.DataFrame) -> pl.DataFrame:
    """Return the tasks whose change is significant, and far beyond the median of their cell."""
    p = tasks["p"].to_numpy()
    is_significant = Family.from_tests(~np.isnan(p)).adjust_p_values(p) <= OUTLYING_TASK_ALPHA
    # The test of one task does not allow for sessions.
    is_significant &= all(factor.is_repeat for factor in study.design.factors)
    medians = cells.select(CELL, "metric", median_change_pct="change_pct", _scale="baseline_mean")
    change, median = pl.col("change_pct").abs(), pl.col("median_change_pct").abs()
    return (
        tasks.filter(is_significant)
        .join(medians, on=[CELL, "metric"], maintain_order="left")
        .filter(change >= _MIN_OUTLYING_CHANGE_PCT, change >= _MIN_OUTLYING_RATIO * median)
        # A task whose baseline is near 0 has a large percentage, but a small change.
        .sort((pl.col("change") / pl.col("_scale")).abs(), descending=True, maintain_order=True)
    )


def _mark_significant(cells: pl.DataFrame, absolute_metrics: Sequence[str]) -> pl.DataFrame:
    """Add `p_adjusted` and `significant`, with all cells and metrics as one family of tests."""
    p = cells["p"].to_numpy()
    adjusted_p = Family.from_tests(~np.isnan(p)).adjust_p_values(p)
    change_pct = (
        pl.when(pl.col("metric").is_in(absolute_metrics))
        .then(100 * pl.col("change") / pl.col("baseline_mean"))
        .otherwise("change_pct")
    )
    is_significant = (pl.col("p_adjusted") <= ALPHA) & (change_pct.abs() >= MIN_CHANGE_PCT)
    return (
        cells.with_columns(p_adjusted=pl.Series(adjusted_p, nan_to_null=True))
        .with_columns(
            significant=(is_significant & pl.col(IS_DIRECTION_CONSISTENT)).fill_null(False)
        )
        .drop(IS_DIRECTION_CONSISTENT)
    )
