"""The table views of `trend`."""

from dataclasses import replace

import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.analyses.trend.estimation import TrendEstimate, format_dates
from robotally.document.tables import Column, TableView
from robotally.presenters.labels import build_label_columns, format_heading

_AXIS_NAMES = {"order": "run order", "policy": "checkpoint", "condition": "strength"}


def get_axis_name(estimate: TrendEstimate) -> str:
    """Return the name of the axis in a sentence."""
    axis = estimate.axis
    return "date" if axis.is_date else _AXIS_NAMES.get(axis.field, axis.field.replace("_", " "))


def build_score_column(estimate: TrendEstimate) -> Column:
    """Return the column `score` in the metric's format."""
    metric = estimate.metric
    label = format_heading(metric.noun) + (f" ({metric.score_unit})" if metric.score_unit else "")
    if metric.unit == "share":
        return Column("score", label, "share", interval=True)
    return Column("score", label, "number", 1 if metric.source == "outcome" else None, True)


def build_difference_column(estimate: TrendEstimate, name: str, label: str) -> Column:
    """Return the column `name`, a difference of scores, in the metric's format."""
    score = build_score_column(estimate)
    if score.style == "share":
        return replace(score, name=name, label=f"{label} (points)", style="points")
    return replace(score, name=name, label=label, style="signed")


def add_axis_labels(frame: pl.DataFrame, estimate: TrendEstimate) -> pl.DataFrame:
    """Add `x_label`, the text of the column x."""
    if estimate.axis.is_date:
        return frame.with_columns(x_label=format_dates(frame["x"]))
    return frame.with_columns(x_label=pl.Series([f"{x:.10g}" for x in frame["x"]], dtype=pl.String))


def summarize_series(estimate: TrendEstimate) -> pl.DataFrame:
    """Return the slopes with each series' ends, and `change`: the slope times the axis's range."""
    slopes, keys = estimate.slopes
    points = add_axis_labels(estimate.points.frame, estimate)
    ends = points.group_by(keys).agg(
        pl.first("x_label", "score").name.prefix("first_"),
        pl.last("x_label", "score").name.prefix("last_"),
        span=pl.last("x") - pl.first("x"),
    )
    change = [
        (pl.col(f"slope{end}") * pl.col("span")).alias(f"change{end}")
        for end in ("", "_low", "_high")
    ]
    return slopes.join(ends, keys, nulls_equal=True, maintain_order="left").with_columns(change)


def build_views(estimate: TrendEstimate) -> list[TableView]:
    """Return the slopes, the change points and the points."""
    series, axis_name = summarize_series(estimate), get_axis_name(estimate)
    labels = _build_series_columns(estimate.slopes)
    p_column = Column("p", "p", "p")
    columns = [*labels, Column("first_x_label", "From"), Column("last_x_label", "To")]
    columns += [build_difference_column(estimate, "change", "Linear change"), p_column]
    caption = "The linear change is the slope times the range. p is corrected for all tests."
    if series["half_x"].count():
        columns.append(Column("half_x", "Halves at", "number", None, interval=True))
    difference = build_difference_column(estimate, "difference", "Difference")
    return [
        TableView("Slopes", series, columns, caption),
        TableView(
            "Change points",
            add_axis_labels(estimate.change_points.frame, estimate),
            [*labels, Column("x_label", f"From {axis_name}"), difference, p_column],
            "The difference is between up to 8 points on each side.",
            always_expanded=True,
        ),
        TableView(
            "Points",
            add_axis_labels(estimate.points.frame, estimate),
            [
                *labels,
                Column("x_label", format_heading(axis_name)),
                Column("episodes", "Episodes", "count"),
                build_score_column(estimate),
            ],
            "95% intervals in brackets.",
        ),
    ]


def _build_series_columns(slopes: ResultTable) -> list[Column]:
    sweep = ["sweep"] if slopes.frame["sweep"].count() else []
    return build_label_columns(slopes.frame, slopes.keys, "policy", *sweep)
