"""The kinds of panel that several figures share."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import polars as pl

from robotally.core.text import escape_control_characters
from robotally.document.figure import Panel
from robotally.document.formatting import Cell, format_cell
from robotally.document.style import GREY, INK
from robotally.document.tables import Column
from robotally.presenters.charts import labels

TOOLTIP_CHANNELS: dict[str, Any] = {
    "tooltip": alt.Tooltip("tip:N"),
    "description": alt.Description("tip:N"),
}
BOX_CAPTION = "Boxes span the middle half, with the median marked; lines span the middle 90%."

_QUANTILES = {"low": 0.05, "q1": 0.25, "median": 0.5, "q3": 0.75, "high": 0.95}


def build_layer_chart(layers: Sequence[alt.Chart], height: int, **channels: Any) -> alt.LayerChart:
    """Construct the chart in one step, since each method of `LayerChart` makes a deep copy."""
    return alt.LayerChart(layer=layers, height=height, encoding=alt.SharedEncoding(**channels))


def build_series_color(legend: Mapping[str, str], show_legend: bool = True) -> alt.Color:
    """Return the color channel of the column `series`; `legend` maps its values to colors."""
    scale = {
        "domain": [escape_control_characters(name) for name in legend],
        "range": list(legend.values()),
    }
    color = alt.Color("series:N", scale=scale)
    return color if show_legend else color.legend(None)


def build_interval_panel(
    title: str,
    frame: pl.DataFrame,
    column: Column,
    row: pl.Expr,
    legend: Mapping[str, str],
    *,
    side_by_side: bool = False,
    reference_value: float | None = None,
    min_extent: float = 0,
    series: str = "policy",
    show_legend: bool = False,
) -> Panel:
    """Draw a point, an interval and a value for each row of `frame`.

    Args:
        title: The title of the panel.
        frame: Has `column` and its `_low` and `_high` limits.
        column: The estimate to draw.
        row: The label of each row.
        legend: The color of each value of the column `series`.
        side_by_side: Whether several series share each row. It implies `show_legend`.
        reference_value: The position of a dashed line, in the unit of `column`.
        min_extent: A value that the axis must reach, in the unit of `column`.
        series: The column that selects the color.
        show_legend: Whether to draw the legend.
    """
    scale = 100 if column.style in ("share", "points") else 1
    sources = {"value": column.name, "low": f"{column.name}_low", "high": f"{column.name}_high"}
    cells = [format_cell(column, values) for values in frame.iter_rows(named=True)]
    label = pl.concat_str(series, row, separator=" · ") if side_by_side else row
    data = frame.select(
        **{name: pl.col(source).cast(pl.Float64) * scale for name, source in sources.items()},
        row=labels.build_axis_keys(frame.with_columns(_row=row)["_row"]),
        series=labels.escape_labels(frame[series]),
        tip=labels.build_tooltips(frame, label, column),
        selection=labels.build_selections(frame),
        text=pl.Series(
            [_format_missing_cell(c) if c.value == column.missing else c.value for c in cells]
        ),
    )
    # A limit without an estimate is written at the right edge, and must not extend the axis.
    has_value = pl.col("value").is_not_null()
    data = data.with_columns(
        pl.when(has_value).then(pl.col("low", "high")),
        beyond=~has_value & pl.col("low").is_not_null(),
    )
    extents = [0, min_extent * scale, (reference_value or 0) * scale]
    extents += [100] if column.style == "share" else []
    extents += pl.concat(data["value", "low", "high"]).drop_nulls().to_list()
    domain = [min(extents), max(extents)] if any(extents) else [0, 1]
    # Text beside an interval would often cross a reference line at zero.
    text_is_above = reference_value == 0
    right_end = pl.when("beyond").then(domain[1]).otherwise(pl.coalesce("high", "value", 0.0))
    data = data.with_columns(end=pl.coalesce("value", 0.0) if text_is_above else right_end)

    color = build_series_color(legend, side_by_side or show_legend)
    series_count = len(legend) if side_by_side else 1
    interval = alt.MarkDef("rule", strokeWidth=2.5, opacity=0.55, strokeCap="round")
    point = alt.MarkDef("circle", size=80 if series_count == 1 else 50, opacity=1)
    text = alt.MarkDef("text", dx=8, align=alt.ExprRef("datum.beyond ? 'right' : 'left'"))
    channels: dict[str, Any] = {"y": labels.build_row_axis(series_count > 1), **TOOLTIP_CHANNELS}
    if series_count > 1:
        channels["yOffset"] = _build_series_offset(legend)
    layers = [
        alt.Chart(mark=interval).encode(
            x=alt.X("low:Q"), x2=alt.X2("high"), color=color, **channels
        ),
        alt.Chart(mark=point).encode(color=color, **channels),
        alt.Chart(mark=alt.MarkDef("text", dy=-12) if text_is_above else text).encode(
            x=alt.X("end:Q"), text=alt.Text("text:N"), **channels
        ),
    ]
    if reference_value is not None:
        dashed = alt.MarkDef("rule", color=INK if reference_value else GREY, strokeDash=[4, 3])
        line = alt.Chart(mark=dashed).transform_sample(1)
        layers.insert(0, line.encode(x=alt.XDatum(reference_value * scale)))
    # The values are written inside the panel, so that nothing can clip them.
    margin = 6 * max(len(cell.value) for cell in cells) + 12
    x = alt.X(
        "value:Q",
        title=column.label + (" (%)" if column.style in ("share", "change") else ""),
        scale={"domain": domain, "nice": False, "range": [4, {"expr": f"panelWidth - {margin}"}]},
    )
    row_height = labels.compute_row_height(data["row"], 13 * series_count + 19 + 8 * text_is_above)
    return Panel(title, data, build_layer_chart(layers, row_height * data["row"].n_unique(), x=x))


def compute_quantiles(frame: pl.DataFrame, keys: Sequence[str], metric: str) -> pl.DataFrame:
    """Compute the columns that `build_box_panel` draws, for each group with a value of `metric`."""
    quantiles = {name: pl.col(metric).quantile(q, "linear") for name, q in _QUANTILES.items()}
    groups = frame.drop_nulls(metric).group_by(keys, maintain_order=True)
    return groups.agg(**quantiles, count=pl.len())


def build_box_panel(
    title: str,
    frame: pl.DataFrame,
    axis_title: str,
    legend: Mapping[str, str],
    *,
    side_by_side: bool = False,
    choice_columns: Sequence[str] = (),
) -> Panel:
    """Draw a box for each row of `frame`: `compute_quantiles`, a `row` label and a `series`."""
    tooltip = [Column("median", "Median", "number", None), Column("count", "Episodes", "count")]
    data = frame.select(
        *choice_columns,
        *_QUANTILES,
        row=labels.build_axis_keys(frame["row"]),
        series=labels.escape_labels(frame["series"]),
        tip=labels.build_tooltips(frame, pl.col("series"), *tooltip),
        selection=labels.build_selections(frame),
    )
    color = build_series_color(legend, side_by_side)
    size = 10 if side_by_side else 14
    whisker = alt.MarkDef("rule", strokeWidth=1.5)
    box = alt.MarkDef("bar", size=size, opacity=0.55)
    median = alt.MarkDef("tick", size=size + 4, thickness=2.5, opacity=1)
    layers = [
        alt.Chart(mark=whisker).encode(x=alt.X("low:Q"), x2=alt.X2("high"), color=color),
        alt.Chart(mark=box).encode(x=alt.X("q1:Q"), x2=alt.X2("q3"), color=color),
        alt.Chart(mark=median).encode(color=color),
    ]
    channels: dict[str, Any] = {"y": labels.build_row_axis(side_by_side), **TOOLTIP_CHANNELS}
    if side_by_side:
        channels["yOffset"] = _build_series_offset(legend)
    x = alt.X("median:Q", title=axis_title, scale={"zero": True})
    row_count = data.select(pl.col("row").n_unique().over(choice_columns or pl.lit(0)).max()).item()
    height = row_count * labels.compute_row_height(data["row"], 44 if side_by_side else 32)
    return Panel(title, data, build_layer_chart(layers, height, x=x, **channels))


def build_line_panel(
    title: str,
    frame: pl.DataFrame,
    axis_titles: tuple[str, str],
    legend: Mapping[str, str],
    *,
    path: bool = False,
    percent: bool = False,
) -> Panel:
    """Draw the columns x, y, series and order of `frame`. A `path` gets a point at its start."""
    scale = {"zero": False, "padding": 8, "nice": False} if path else {"nice": False}
    y_scale = {"domain": [0, 100]} if percent else scale if path else {}
    line = alt.Chart(mark=alt.MarkDef("line", strokeWidth=1.6, strokeJoin="round", aria=False))
    layers = [line.encode(order=alt.Order("order:Q"))]
    if path:
        point = alt.Chart(mark=alt.MarkDef("circle", size=50, opacity=1, aria=False))
        layers.append(point.transform_filter("datum.order == 0"))
    chart = build_layer_chart(
        layers,
        130,
        x=alt.X("x:Q", title=axis_titles[0], scale=scale),
        y=alt.Y("y:Q", title=axis_titles[1], scale=y_scale),
        color=build_series_color(legend),
    )
    return Panel(title, frame, chart)


def _build_series_offset(legend: Mapping[str, str]) -> alt.YOffset:
    scale = {"domain": [escape_control_characters(name) for name in legend], "paddingOuter": 0.6}
    return alt.YOffset("series:N", scale=scale)


def _format_missing_cell(cell: Cell) -> str:
    """Only a time between failures has a limit and no estimate."""
    return f"no failure {cell.aside}" if cell.aside else "no score"
