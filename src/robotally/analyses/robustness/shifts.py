"""One metric's change from the baseline, in each task and in each cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from robotally.analyses.robustness.arms import Study
from robotally.analyses.robustness.contrasts import Contrasts
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.kinematics.spec import MetricSpec
from robotally.kinematics.units import find_unit_conflict
from robotally.stats.ranks import adjust_benjamini_hochberg, run_mann_whitney_tests
from robotally.stats.ratios import convert_to_percent_change
from robotally.stats.stratified_ranks import compute_van_elteren_statistics

ALPHA = 0.05
MIN_SPREAD_SIZE = 10  # successes on each side, for a task to enter the change of spread
MIN_CHANGE_PCT = 0.5  # sampling and rounding alone can move a noiseless metric by less

CELL = "_cell"
IS_DIRECTION_CONSISTENT = "_is_direction_consistent"

type _Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class MetricShifts:
    """The changes of one metric. Both frames have the index of the cell in the column `CELL`."""

    spec: MetricSpec
    contrasts: Contrasts
    cells: pl.DataFrame
    tasks: pl.DataFrame
    is_absolute: bool  # whether `change` describes it, and not `change_pct`
    unit_conflict: str | None


@np.errstate(divide="ignore", invalid="ignore")
def estimate_shifts(
    study: Study, successes: pl.DataFrame, spec: MetricSpec, *, as_published: bool
) -> MetricShifts:
    """Estimate the changes of `spec`. `successes` is the study's successes, measured."""
    values = np.full(len(study.episode_arm), np.nan)
    values[study.is_success] = spec.sign * successes[spec.name].to_numpy()
    unit_conflict, is_comparable = _check_units(study, successes, spec)
    contrasts = Contrasts(study, values, is_comparable)
    tasks = _compute_task_columns(contrasts, spec.sign, 1 if as_published else MIN_SPREAD_SIZE)
    rises_from_zero = contrasts.is_testable & (tasks["baseline_mean"] == 0) & (tasks["mean"] != 0)
    is_absolute = spec.scale == "absolute" or bool(
        (2 * contrasts.sum_cells(rises_from_zero) > contrasts.task_counts).any()
    )
    cells = _compute_cell_columns(contrasts, tasks, spec.sign)
    cells |= _test_cells(contrasts, cells["change" if is_absolute else "change_pct"], spec.sign)

    low, high = _orient_limits(contrasts.compute_selection_limits(relative=True), spec.sign)
    # The limits of a negative metric are those of its magnitude, negated.
    cells["selection_low_pct"], cells["selection_high_pct"] = (
        spec.sign * convert_to_percent_change(spec.sign * limit) for limit in (low, high)
    )
    if is_absolute:
        low, high = contrasts.compute_selection_limits(relative=False)
    beyond_selection = (pl.Series(low, nan_to_null=True) > 1e-11) | (
        pl.Series(high, nan_to_null=True) < -1e-11
    )
    cell_labels, cell_indices = study.cells.select(study.cell_keys), np.arange(study.cells.height)
    cell_frame = _build_frame(cell_labels, cell_indices, spec, cells).with_columns(
        pl.col([name for name in cells if name.startswith("tasks")]).cast(pl.Int64),
        beyond_selection=beyond_selection,
    )
    del tasks["gini_change_pct"]
    task_frame = _build_frame(study.arms[study.perturbed_arm], study.pair_cell, spec, tasks)
    return MetricShifts(spec, contrasts, cell_frame, task_frame, is_absolute, unit_conflict)


def _compute_task_columns(contrasts: Contrasts, sign: int, min_spread_size: int) -> _Columns:
    study, samples, is_testable = contrasts.study, contrasts.samples, contrasts.is_testable
    perturbed, baseline = study.perturbed_arm, study.baseline_arm
    p, superiority = run_mann_whitney_tests(contrasts.cluster_means, perturbed, baseline)
    p = np.where(is_testable, p, np.nan)
    adjusted_p = adjust_benjamini_hochberg(p, study.pair_cell)
    direction = np.where(adjusted_p <= ALPHA, sign * np.sign(superiority - 0.5), 0)

    change = contrasts.compute_percent_changes(samples.mean, is_testable)
    effect = contrasts.pair_effect
    log_limits = contrasts.log_ratios.inflate_variance(effect.ratio, effect.df).compute_limits()
    # A task that is too small for an interval could have changed by any amount.
    low, high = (
        np.where(np.isnan(limit), extreme, convert_to_percent_change(limit)) + 0 * change
        for limit, extreme in zip(log_limits, (-100, np.inf), strict=True)
    )
    differences = contrasts.compute_differences(1).inflate_variance(effect.ratio, effect.df)
    has_spread = is_testable & (contrasts.min_sizes >= min_spread_size)
    return {
        "baseline_successes": samples.sizes[baseline],
        "successes": samples.sizes[perturbed],
        "baseline_mean": sign * samples.mean[baseline],
        "mean": sign * samples.mean[perturbed],
        **_name_interval("change_pct", change, (low, high), sign),
        **_name_interval("change", differences.value, differences.compute_limits(), sign),
        "baseline_mad": samples.mad[baseline],
        "mad": samples.mad[perturbed],
        "mad_change_pct": contrasts.compute_percent_changes(samples.mad, has_spread),
        "gini_change_pct": contrasts.compute_percent_changes(samples.gini, has_spread),
        "p": p,
        "p_adjusted": adjusted_p,
        "increased": direction > 0,
        "decreased": direction < 0,
    }


def _compute_cell_columns(contrasts: Contrasts, tasks: _Columns, sign: int) -> _Columns:
    task_counts = contrasts.task_counts
    medians = [
        "change_pct",
        "change_pct_low",
        "change_pct_high",
        "mad_change_pct",
        "gini_change_pct",
    ]
    columns: _Columns = {name: contrasts.compute_cell_medians(tasks[name]) for name in medians}
    columns["tasks"] = task_counts
    for name in ("increased", "decreased"):
        columns[f"tasks_{name}"] = np.where(
            task_counts > 0, contrasts.sum_cells(tasks[name]), np.nan
        )
    columns["tasks_in_mad"] = contrasts.sum_cells(~np.isnan(tasks["mad_change_pct"]))

    # The interval of the geometric mean covers the estimate with and without its bias.
    log_ratios = contrasts.log_ratios
    mean_log_ratio = contrasts.average_cells(log_ratios)
    unbiased = log_ratios.replace_values(log_ratios.value + contrasts.log_ratio_bias)
    limits = np.array(
        [mean_log_ratio.compute_limits(), contrasts.average_cells(unbiased).compute_limits()]
    )
    geometric_change, low, high = map(
        convert_to_percent_change,
        [mean_log_ratio.value, limits[:, 0].min(axis=0), limits[:, 1].max(axis=0)],
    )
    columns |= _name_interval("geometric_change_pct", geometric_change, (low, high), sign)

    for name in ("baseline_mean", "mean"):
        columns[name] = (
            contrasts.sum_cells(np.where(contrasts.is_testable, tasks[name], 0)) / task_counts
        )
    difference = contrasts.average_cells(
        contrasts.compute_differences(task_counts[contrasts.study.pair_cell])
    )
    return columns | _name_interval("change", difference.value, difference.compute_limits(), sign)


def _test_cells(contrasts: Contrasts, change: Floats, sign: int) -> _Columns:
    """Test each cell across its tasks, and compare the direction of ranks and `change`."""
    study, is_testable = contrasts.study, contrasts.is_testable
    ranks = compute_van_elteren_statistics(
        contrasts.cluster_means,
        study.perturbed_arm[is_testable],
        study.baseline_arm[is_testable],
        study.pair_cell[is_testable],
        study.cells.height,
    )
    p = ranks.compute_p_values(contrasts.cell_effect.ratio, contrasts.cell_effect.df)
    return {
        "p": np.where(contrasts.task_counts > 0, np.minimum(p, 1), np.nan),
        IS_DIRECTION_CONSISTENT: sign * ranks.statistic * change > 0,
    }


def _check_units(
    study: Study, successes: pl.DataFrame, spec: MetricSpec
) -> tuple[str | None, Bools]:
    """Return a unit conflict, if any, and for each pair whether its cell is free of conflicts."""
    sources, is_comparable = study.episodes.sources, np.ones(len(study.pair_cell), bool)
    conflict = None
    if find_unit_conflict(successes, sources, spec):
        success_arm = study.episode_arm[study.is_success]
        for cell in range(study.cells.height):
            in_cell = study.pair_cell == cell
            arms = np.append(study.perturbed_arm[in_cell], study.baseline_arm[in_cell])
            if reason := find_unit_conflict(
                successes.filter(np.isin(success_arm, arms)), sources, spec
            ):
                conflict, is_comparable[in_cell] = reason, False
    return conflict, is_comparable


def _orient_limits(limits: tuple[Floats, Floats], sign: int) -> tuple[Floats, Floats]:
    return limits if sign > 0 else (-limits[1], -limits[0])


def _name_interval(name: str, value: Floats, limits: tuple[Floats, Floats], sign: int) -> _Columns:
    low, high = _orient_limits(limits, sign)
    return {name: sign * value, f"{name}_low": low, f"{name}_high": high}


def _build_frame(
    labels: pl.DataFrame, cell: Ints, spec: MetricSpec, columns: Mapping[str, NDArray[Any]]
) -> pl.DataFrame:
    series = [pl.Series(name, values, nan_to_null=True) for name, values in columns.items()]
    return labels.with_columns(pl.lit(spec.name).alias("metric"), *series, pl.Series(CELL, cell))
