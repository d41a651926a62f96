"""The sentences of `robustness`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from robotally.analyses.robustness.estimation import RobustnessEstimate
from robotally.analyses.robustness.shifts import ALPHA, MIN_CHANGE_PCT, MIN_SPREAD_SIZE
from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_count, format_list
from robotally.document.formatting import format_number, format_share, format_value
from robotally.document.model import Finding
from robotally.presenters.design import describe_design, format_design_sentence
from robotally.presenters.diagnostics import describe_mixed_step_limits
from robotally.presenters.labels import find_varying_keys, format_group_label
from robotally.presenters.motion.text import describe_unit_conflicts, format_measurement_methods
from robotally.presenters.robustness.changes import (
    AGREEING_TASKS,
    VALUE,
    annotate_shifts,
    build_value_column,
    rank_shifts,
)

TASK_TEST = f"two-sided Mann-Whitney in each task, Benjamini-Hochberg across tasks, alpha {ALPHA}"
CELL_TEST = (
    "two-sided van Elteren test across tasks, Bonferroni over all policies, conditions and "
    f"metrics, alpha {ALPHA}"
)

_MAX_FINDING_COUNT = 4
_MAX_TASK_FINDING_COUNT = 2
_MAX_LISTED_COUNT = 4


def build_findings(estimate: RobustnessEstimate) -> list[str]:
    """State the largest significant change of the cells that changed most, and where none is."""
    shifts, keys = annotate_shifts(estimate), estimate.study.cell_keys
    if not shifts["tasks"].sum():
        return ["No task has comparable successes both in the baseline and under a perturbation."]
    significant = rank_shifts(shifts.filter("significant"))
    largest = significant.unique(keys, keep="first", maintain_order=True).head(_MAX_FINDING_COUNT)
    rates = estimate.study.cells.select(*keys, "rate", "baseline_rate")
    largest = largest.join(rates, on=keys, nulls_equal=True, maintain_order="left")
    findings = [_describe_shift(estimate, row) for row in largest.to_dicts()]
    findings += _describe_outlying_tasks(estimate)
    tested = shifts.filter(pl.col("tasks") > 0)["condition"].unique(maintain_order=True)
    if unchanged := [name for name in tested if name not in significant["condition"]]:
        findings.append(
            f"No metric changes significantly across tasks, and by at least {MIN_CHANGE_PCT}%, "
            f"under {format_list(unchanged)}."
        )
    return findings


def build_diagnostics(estimate: RobustnessEstimate) -> Iterator[Diagnostic]:
    """Yield what limits the changes."""
    study = estimate.study
    keys = find_varying_keys(study.arms, study.cell_keys, "condition")
    yield from describe_unit_conflicts(estimate.unit_conflicts)
    for code, opening, arms in [
        (
            "tasks_without_success",
            "A task with no success is omitted",
            estimate.arms_without_success,
        ),
        ("tasks_without_baseline", "A task with no baseline is omitted", study.unmatched_arms),
    ]:
        if arms.height:
            message = f"{opening}: {_list_rows(arms, ['task', *keys])}."
            yield Diagnostic(code, message, values={"task_count": arms.height})
    yield from _describe_selection(estimate, ["metric", *keys])
    yield from _describe_undefined_values(estimate)
    for code, conditions, predicate in [
        (
            "other_starts",
            estimate.conditions_with_other_starts,
            "used other start states than the baseline, which can by itself look like a change",
        ),
        (
            "other_time_limit",
            estimate.conditions_with_other_time_limits,
            "had another time limit than the baseline, which censors other successes",
        ),
    ]:
        if conditions:
            message = f"{format_list(conditions)} {predicate}."
            yield Diagnostic(code, message, severity="warning", values={"conditions": conditions})
    yield from describe_mixed_step_limits(estimate.mixed_step_limits)
    yield from describe_design(estimate.design)
    yield from estimate.measurement.diagnostics


def format_methods(estimate: RobustnessEstimate) -> str:
    """Return the methods paragraph."""
    dependence = "Repeats of a variant were treated as independent, as published."
    if not estimate.as_published:
        dependence = "Repeats of a variant or start were averaged before the tests."
    if estimate.design.clustered_on or estimate.design.conditional_on:
        dependence += f" {format_design_sentence(estimate.design)}"
    return (
        "Successful episodes under each condition were compared with the same policy's in the "
        f"condition {estimate.study.baseline}, task by task; a change is the median over tasks of "
        "the percentage change of the mean or, for counts and zero baselines, the mean difference. "
        f"A change is significant by a {CELL_TEST}. Tasks are counted by a {TASK_TEST}. "
        f"{dependence} Intervals are 95% Welch-t on the log ratio, and Lee bounds show whether "
        "survivorship bias could explain a change, assuming that perturbation turns no failure "
        f"into a success. {format_measurement_methods(estimate.measurement)}"
    ).strip()


def _describe_shift(estimate: RobustnessEstimate, row: Mapping[str, Any]) -> str:
    spec, column = (
        estimate.measurement.specs[row["metric"]],
        build_value_column(estimate, row["metric"]),
    )
    if column.style == "change":
        amount = f"{format_number(abs(row[VALUE]))}%"
    else:
        before, after = (
            format_share(mean) if spec.is_share else format_number(mean, column.digits)
            for mean in (row["baseline_mean"], row["mean"])
        )
        amount = f"from {before} to {after}"
    before, after = format_share(row["baseline_rate"], 0), format_share(row["rate"], 0)
    success = f"stays at {before}" if before == after else f"goes from {before} to {after}"
    owner = format_group_label(row, [key for key in estimate.study.cell_keys if key != "condition"])
    subject = (
        f"the {spec.noun}" if column.style == "change" or spec.is_share else f"the mean {spec.noun}"
    )
    text = (
        f"Under {row['condition']}, {subject} of {owner} {'rises' if row[VALUE] > 0 else 'falls'} "
        f"{amount} (significant overall, and in {row[AGREEING_TASKS]} of "
        f"{format_count(row['tasks'], 'task')}); success {success}."
        + ("" if row["beyond_selection"] else " Survivorship bias could explain this.")
    )
    return Finding(text, {key: row[key] for key in estimate.shifts.keys})


def _describe_outlying_tasks(estimate: RobustnessEstimate) -> Iterator[str]:
    """State the largest changes of single tasks that their cells' medians do not show."""
    tasks = estimate.outlying_tasks.unique(
        [*estimate.study.cell_keys, "task"], keep="first", maintain_order=True
    )
    for row in tasks.head(_MAX_TASK_FINDING_COUNT).to_dicts():
        column = build_value_column(estimate, row["metric"])
        owner = format_group_label(row, [k for k in estimate.study.cell_keys if k != "condition"])
        yield Finding(
            f"Under {row['condition']}, the {estimate.measurement.specs[row['metric']].noun} of "
            f"{owner} changes by {format_value(row['change_pct'], column)} in the task "
            f"{row['task']}, although the median over tasks is "
            f"{format_value(row['median_change_pct'], column)}.",
            {key: row[key] for key in estimate.tasks.keys},
        )


def _describe_selection(estimate: RobustnessEstimate, keys: Sequence[str]) -> Iterator[Diagnostic]:
    significant = estimate.shifts.frame.filter("significant")
    if significant.is_empty():
        return
    explained = significant.filter(~pl.col("beyond_selection").fill_null(False))
    remaining_count = significant.height - explained.height
    message = (
        f"{remaining_count} of {format_count(significant.height, 'significant change')} "
        f"{'remains' if remaining_count == 1 else 'remain'} after bounding survivorship bias (Lee "
        "bounds)."
    )
    if explained.height:
        message += f" That bias could explain {_list_rows(explained, keys)}."
    values = {"significant_count": significant.height, "beyond_selection_count": remaining_count}
    yield Diagnostic("selection_bounds", message, values=values)


def _describe_undefined_values(estimate: RobustnessEstimate) -> Iterator[Diagnostic]:
    tested = estimate.shifts.frame.filter(pl.col("tasks") > 0)
    if tested["mad_change_pct"].null_count():
        small = "" if estimate.as_published else f"under {MIN_SPREAD_SIZE} successes on a side, or "
        yield Diagnostic(
            "mad_undefined",
            f"The change of MAD omits tasks with {small}a baseline MAD of zero; with no task left "
            "it is undefined.",
        )
    if tested["change_pct"].null_count():
        message = "A percentage of a baseline mean of zero is undefined; `change` is absolute."
        yield Diagnostic("zero_baseline", message)
    if tested["change_pct_high"].is_infinite().any():
        yield Diagnostic(
            "no_upper_limit",
            "Where tasks have one success or variant on a side, the change has no upper limit.",
        )
    if estimate.study.cells.height < 3:
        message = "A correlation with success needs at least three conditions or policies."
        yield Diagnostic("too_few_cells", message)
    elif not estimate.correlations.frame["rho"].count():
        message = "There is no correlation: success or behaviour does not vary across conditions."
        yield Diagnostic("correlation_undefined", message)


def _list_rows(frame: pl.DataFrame, keys: Sequence[str]) -> str:
    labels = [format_group_label(row, keys) for row in frame.head(_MAX_LISTED_COUNT).to_dicts()]
    return format_list([*labels, *[""] * (frame.height - len(labels))], _MAX_LISTED_COUNT)
