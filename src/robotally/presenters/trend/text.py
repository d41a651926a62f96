"""The sentences of `trend`."""

from collections.abc import Iterator, Mapping
from typing import Any

from robotally.analyses.trend.axis import X
from robotally.analyses.trend.estimation import TrendEstimate
from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_list
from robotally.document.formatting import format_cell, format_value
from robotally.document.tables import Column
from robotally.presenters.design import describe_design, format_design_sentence
from robotally.presenters.labels import format_group_label
from robotally.presenters.trend.tables import (
    add_axis_labels,
    build_difference_column,
    build_score_column,
    get_axis_name,
    summarize_series,
)
from robotally.stats.trend import MIN_POINTS_FOR_SCATTER

_MAX_FINDING_COUNT = 6


def build_findings(estimate: TrendEstimate) -> list[str]:
    """State the changes for the worse first, and within those the largest."""
    keys, axis_name = estimate.slopes.keys, get_axis_name(estimate)
    score, sign = build_score_column(estimate), estimate.metric.sign
    series = summarize_series(estimate)
    changes = add_axis_labels(estimate.change_points.frame, estimate)

    def describe_subject(row: Mapping[str, Any]) -> str:
        return f"The {estimate.metric.noun} of {format_group_label(row, keys)}"

    ranked: list[tuple[float, str]] = []
    for row in series.drop_nulls("half_x").filter("significant").iter_rows(named=True):
        half_x = format_cell(Column("half_x", "", "number", None, interval=True), row)
        start = format_value(row["first_score"], score)
        text = f"{describe_subject(row)} halves, from {start}, at {axis_name} {half_x}."
        ranked.append((-row["first_score"], text))
    for row in changes.iter_rows(named=True):
        verb = "steps up" if row["difference"] > 0 else "steps down"
        difference = _format_difference(estimate, row, "difference")
        text = f"{describe_subject(row)} {verb} at {axis_name} {row['x_label']}: {difference}."
        ranked.append((sign * row["difference"], text))
    for row in series.filter("significant").iter_rows(named=True):
        first, last = (format_value(row[f"{end}_score"], score) for end in ("first", "last"))
        text = (
            f"{describe_subject(row)} {'rises' if row['slope'] > 0 else 'falls'} with {axis_name}: "
            f"{first} at {row['first_x_label']} and {last} at {row['last_x_label']}, a linear "
            f"change of {_format_difference(estimate, row, 'change')}."
        )
        ranked.append((sign * row["change"], text))
    ranked.sort(key=lambda entry: (entry[0] > 0, -abs(entry[0])))
    findings = [text for _, text in ranked[:_MAX_FINDING_COUNT]]
    flat = series.remove("significant").join(changes, keys, "anti", nulls_equal=True)
    if flat.height:
        names = format_list(format_group_label(row, keys) for row in flat.iter_rows(named=True))
        findings.append(
            f"No significant change of {estimate.metric.noun} with {axis_name}: {names}."
        )
    return findings


def build_diagnostics(estimate: TrendEstimate) -> Iterator[Diagnostic]:
    """Yield what limits the trend."""
    axis, points = estimate.axis, estimate.points.frame
    if axis.from_names:
        message = f"The {get_axis_name(estimate)} is the number that varies among the names."
        yield Diagnostic("axis_from_names", message, values={"field": axis.field})
    if estimate.episodes.table[X].n_unique() > points["x"].n_unique():
        yield Diagnostic(
            "binned_axis",
            f"Each point is a range of the {get_axis_name(estimate)} that has every task, and is "
            "placed at the start of that range.",
        )
    point_count = points.group_by(estimate.slopes.keys).len()["len"]
    if (
        axis.kind != "sweep"
        and (point_count < MIN_POINTS_FOR_SCATTER).any()
        and estimate.has_significant_change
    ):
        yield Diagnostic(
            "few_points",
            f"With under {MIN_POINTS_FOR_SCATTER} points, a change shows that these points differ; "
            "it may be chance variation between days or checkpoints rather than a trend.",
        )
    yield from describe_design(estimate.design)


def build_methods_text(estimate: TrendEstimate) -> str:
    """Return the methods paragraph."""
    return (
        f"The {estimate.metric.noun} was estimated at each {get_axis_name(estimate)} on a fixed, "
        "equally weighted set of tasks. Slopes are by weighted least squares, and change points by "
        "binary segmentation, with Bonferroni's correction over the whole result at 5%. "
        + format_design_sentence(estimate.design)
    )


def _format_difference(estimate: TrendEstimate, row: Mapping[str, Any], name: str) -> str:
    column = build_difference_column(estimate, name, "")
    cell = format_cell(column, row)
    unit = "points" if column.style == "points" else estimate.metric.score_unit
    return " ".join(filter(None, [cell.value, unit, cell.aside]))
