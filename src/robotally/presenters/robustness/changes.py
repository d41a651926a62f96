"""The one number that stands for each row of `shifts`, in findings, tables and charts alike."""

from dataclasses import replace

import polars as pl

from robotally.analyses.robustness.estimation import RobustnessEstimate
from robotally.document.tables import Column

# The columns that `annotate_shifts` adds.
VALUE = "_value"  # `change` for an absolute metric, else `change_pct`; with `_low` and `_high`
SIZE = "_size"  # a signed percentage by which changes of different metrics are ranked and colored
AGREEING_TASKS = "_agreeing_tasks"  # the tasks that moved significantly in the direction of VALUE

# Ranks the rows of `tasks`: the absolute change over the larger mean, which a zero baseline allows.
TASK_SIZE = (
    (pl.col("change") / pl.max_horizontal(pl.col("mean", "baseline_mean").abs())).abs().fill_nan(0)
)


def annotate_shifts(estimate: RobustnessEstimate) -> pl.DataFrame:
    """Return `shifts` with the columns `VALUE`, `SIZE` and `AGREEING_TASKS`, and without NaN."""
    is_absolute = pl.col("metric").is_in(estimate.absolute_metrics)
    values = {
        VALUE + suffix: pl.when(is_absolute)
        .then(f"change{suffix}")
        .otherwise(f"change_pct{suffix}")
        for suffix in ("", "_low", "_high")
    }
    # An absolute change is scaled by the larger mean, and a rare count by at least 1.
    counts = [name for name, spec in estimate.measurement.specs.items() if spec.scale == "absolute"]
    is_count = pl.col("metric").is_in(counts)
    scale = pl.max_horizontal(pl.col("mean", "baseline_mean").abs(), is_count * 1.0)
    return (
        estimate.shifts.frame.with_columns(**values)
        .with_columns(pl.when(pl.col(name).is_finite()).then(name) for name in values)
        .with_columns(
            pl.when(is_absolute)
            .then(100 * pl.col(VALUE) / scale)
            .otherwise(VALUE)
            .fill_nan(0)
            .alias(SIZE),
            pl.when(pl.col(VALUE) < 0)
            .then("tasks_decreased")
            .otherwise("tasks_increased")
            .alias(AGREEING_TASKS),
        )
    )


def rank_shifts(shifts: pl.DataFrame) -> pl.DataFrame:
    """Sort annotated `shifts` that have a value: the significant first, then the largest."""
    rows = shifts.drop_nulls(VALUE)
    return rows.sort("significant", pl.col(SIZE).abs(), descending=True, maintain_order=True)


def build_value_column(estimate: RobustnessEstimate, metric: str) -> Column:
    """Return how `VALUE` is formatted for `metric`."""
    spec = estimate.measurement.specs[metric]
    if metric not in estimate.absolute_metrics:
        return Column(VALUE, spec.label, "change")
    if spec.is_share:
        return Column(VALUE, f"{spec.label} (points)", "points")
    return Column(
        VALUE, f"{spec.label} (Δ)", "signed", None if spec.unit or not spec.signals else 2
    )


def build_wide_shifts(estimate: RobustnessEstimate) -> pl.DataFrame:
    """Return a row for each cell, with the columns "<metric>:<column>" of `build_wide_column`."""
    shifts = annotate_shifts(estimate)
    names = [VALUE, AGREEING_TASKS, "tasks", "significant", "mad_change_pct"]
    return estimate.study.cells.select(estimate.study.cell_keys).with_columns(
        column.alias(f"{spec.name}:{column.name}")
        for spec in estimate.measurement.recorded_specs
        for column in shifts[names].filter(shifts["metric"] == spec.name)
    )


def build_wide_column(estimate: RobustnessEstimate, metric: str) -> Column:
    """Return the column of `build_wide_shifts` that reads "+12.0%* (7/10)"."""
    return replace(
        build_value_column(estimate, metric),
        name=f"{metric}:{VALUE}",
        ratio=(f"{metric}:{AGREEING_TASKS}", f"{metric}:tasks"),
        marker=f"{metric}:significant",
    )


def describe_cells(estimate: RobustnessEstimate) -> str:
    """Return the caption that explains `build_wide_column`."""
    caption = (
        "Median change over tasks (tasks that moved significantly in that direction/tasks tested). "
        "* is significant after correction over the whole result."
    )
    if any(spec.name in estimate.absolute_metrics for spec in estimate.measurement.recorded_specs):
        caption += " Δ and points are mean absolute changes."
    return caption
