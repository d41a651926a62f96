"""The figures of `robustness`."""

from collections.abc import Iterator

import altair as alt
import polars as pl

from robotally.analyses.motion.estimation import MotionEstimate
from robotally.analyses.robustness.estimation import RobustnessEstimate
from robotally.core.text import escape_control_characters
from robotally.document.figure import Figure, Panel
from robotally.document.formatting import format_cell
from robotally.document.style import GREY, SHAPES, Palette
from robotally.document.tables import Column
from robotally.presenters.charts import labels
from robotally.presenters.charts.panels import (
    TOOLTIP_CHANNELS,
    build_layer_chart,
    build_series_color,
)
from robotally.presenters.labels import find_varying_keys
from robotally.presenters.robustness.changes import VALUE, annotate_shifts, build_value_column
from robotally.presenters.robustness.heat_map import build_heat_map
from robotally.presenters.robustness.tables import (
    MIN_CELLS_FOR_CORRELATION,
    get_correlation_p_column,
)
from robotally.presenters.robustness.task_charts import build_task_changes, build_task_spreads
from robotally.presenters.spec import ChartContext

_MAX_POINT_COUNT = 500


def build_figures(estimate: RobustnessEstimate, context: ChartContext) -> Iterator[Figure]:
    """Yield the heat map, the tasks behind it, and the correlations with the fall in success."""
    shifts = annotate_shifts(estimate).filter(pl.col(VALUE).count().over("metric") > 0)
    if shifts.is_empty():
        return
    yield build_heat_map(estimate, shifts)
    if isinstance(motion := context.estimates.get("motion"), MotionEstimate):
        yield from build_task_spreads(estimate, shifts, motion)
    else:
        yield build_task_changes(estimate, shifts, context.palette)
    if estimate.study.cells.height >= 3:
        yield _build_correlation_figure(estimate, shifts.drop_nulls(VALUE), context.palette)


def _build_correlation_figure(
    estimate: RobustnessEstimate, shifts: pl.DataFrame, palette: Palette
) -> Figure:
    keys = estimate.study.cell_keys
    falls = estimate.study.cells.select(*keys, "fall")
    points = shifts.join(falls, on=keys, nulls_equal=True, maintain_order="left")
    legend = palette.get_legend([name for name in palette.colors if name in points["policy"]])
    conditions = points["condition"].unique(maintain_order=True).to_list()
    shapes = dict(zip(conditions, SHAPES, strict=False)) if len(conditions) <= len(SHAPES) else {}
    charts = {
        is_percent: _build_scatter_chart(legend, shapes, is_percent) for is_percent in (True, False)
    }
    label = labels.join_labels(find_varying_keys(points, keys, "condition"))
    drawn = points.filter(pl.col("policy").is_in(list(legend)))
    fall_column = Column("fall", "Fall in success (points)", "points")
    panels = []
    for row in estimate.correlations.frame.iter_rows(named=True):
        part = drawn.filter(metric=row["metric"]).head(_MAX_POINT_COUNT)
        column = build_value_column(estimate, row["metric"])
        title = column.label
        if row["rho"] is not None:
            rho = format_cell(Column("rho", "", "signed", 2), row)
            p = format_cell(get_correlation_p_column(estimate), row)
            title += f": ρ\u00a0{rho},\u00a0p\u00a0{p}"
        if part.height:
            data = part.select(
                fall=100 * pl.col("fall"),
                change=pl.col(VALUE) * (100 if column.style == "points" else 1),
                series=labels.escape_labels(part["policy"]),
                condition=labels.escape_labels(part["condition"]),
                tip=labels.build_tooltips(part, label, fall_column, column),
                selection=labels.build_selections(part),
            )
            panels.append(Panel(title, data, charts[column.style == "change"]))
    cell_count, drawn_count = (frame.select(keys).n_unique() for frame in (points, drawn))
    caption = (
        "Each point is one policy under one condition. If behaviour changed only where success "
        "does, points with no fall would lie on the zero line. ρ is Spearman's rank correlation"
        + (
            "."
            if cell_count >= MIN_CELLS_FOR_CORRELATION
            else f", which says little with only {cell_count} points."
        )
        + ("" if estimate.as_published else " p is corrected over the metrics.")
        + labels.describe_truncation(cell_count, min(drawn_count, _MAX_POINT_COUNT), "points")
    )
    title = "Fall in success against change in behaviour"
    return Figure("correlations", title, caption, panels, 4, legend, shapes)


def _build_scatter_chart(
    legend: dict[str, str], shapes: dict[str, str], is_percent: bool
) -> alt.LayerChart:
    # The axis spans at least 10% either way, so that a small change looks small.
    y_scale = {"domain": {"unionWith": [-10, 10] if is_percent else [0, 0]}, "padding": 8}
    x_title = ["Fall in success", "(points)"]  # one line overflows a phone's panel in a wide font
    points = alt.Chart(mark=alt.MarkDef("point", filled=True, size=70, opacity=0.8)).encode(
        x=alt.X("fall:Q", title=x_title, scale={"padding": 10}),
        y=alt.Y("change:Q", title="Change (%)" if is_percent else "Change", scale=y_scale),
        color=build_series_color(legend),
        **TOOLTIP_CHANNELS,
    )
    if shapes:
        scale = {
            "domain": list(map(escape_control_characters, shapes)),
            "range": list(shapes.values()),
        }
        points = points.encode(shape=alt.Shape("condition:N", scale=scale))
    zero_line = alt.Chart(mark=alt.MarkDef("rule", color=GREY)).transform_sample(1)
    return build_layer_chart([zero_line.encode(y=alt.YDatum(0)), points], 150)
