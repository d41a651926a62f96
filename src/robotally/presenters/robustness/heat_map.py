"""The heat map of changes by condition and metric."""

from dataclasses import replace
from functools import lru_cache

import altair as alt
import polars as pl

from robotally.analyses.robustness.estimation import RobustnessEstimate
from robotally.core.text import escape_control_characters
from robotally.document.figure import Figure, Panel
from robotally.document.formatting import format_cell
from robotally.document.style import DIVERGING_COLORS
from robotally.document.tables import Column
from robotally.presenters.charts import labels
from robotally.presenters.charts.labels import MAX_ROW_COUNT
from robotally.presenters.charts.panels import TOOLTIP_CHANNELS, build_layer_chart
from robotally.presenters.labels import find_varying_keys
from robotally.presenters.robustness.changes import (
    AGREEING_TASKS,
    SIZE,
    build_value_column,
    rank_shifts,
)

# The color scale ends between these, so that small changes look small and an outlier does not
# flatten the others.
_MIN_COLOR_LIMIT_PCT = 25
_MAX_COLOR_LIMIT_PCT = 100
_MAX_PANEL_COUNT = 64
_TOOLTIP_COLUMNS = (
    Column("significant", "Significant"),
    Column("p_adjusted", "Adjusted p", "p"),
    Column("tasks_increased", "Tasks up", "count"),
    Column("tasks_decreased", "Tasks down", "count"),
    Column("tasks", "Tasks tested", "count"),
    Column("beyond_selection", "Beyond selection"),
)


def build_heat_map(estimate: RobustnessEstimate, shifts: pl.DataFrame) -> Figure:
    """Draw a panel for each policy and suite. `shifts` is a result of `annotate_shifts`."""
    panel_keys = find_varying_keys(shifts, ["policy", "suite"], "policy")
    row_keys = find_varying_keys(shifts, ["condition", *reversed(estimate.by_keys)], "condition")
    columns = {name: build_value_column(estimate, name) for name in shifts["metric"].unique()}
    max_size = shifts.select(pl.col(SIZE).abs().max()).item()
    color_limit = min(max(max_size, _MIN_COLOR_LIMIT_PCT), _MAX_COLOR_LIMIT_PCT)
    frames, max_row_count = {}, 0
    labelled = shifts.with_columns(_row=labels.join_labels(row_keys))
    labelled = labelled.with_columns(_panel=labels.join_labels(panel_keys))
    # If there are too many panels, those with the largest significant changes are drawn.
    panel_titles = (
        rank_shifts(labelled)["_panel"].unique(maintain_order=True).head(_MAX_PANEL_COUNT)
    )
    drawn = labelled.filter(pl.col("_panel").is_in(panel_titles.implode()))
    for (title,), part in drawn.group_by("_panel", maintain_order=True):
        max_row_count = max(max_row_count, part.height // len(columns))
        frames[title] = _build_cell_data(part.head(MAX_ROW_COUNT * len(columns)), columns)
    max_text_length = max(len(text) for frame in frames.values() for text in frame["text"])
    grid_width = len(columns) * max(32, 6 * max_text_length + 2)  # pixels, in the small font
    panels = []
    for title, frame in frames.items():
        height = frame["row"].n_unique() * labels.compute_row_height(frame["row"], 40)
        chart = _build_chart(color_limit, round(1.5 * grid_width), height)
        panels.append(Panel(title, frame, chart, 95 + grid_width))
    has_absolute = any(column.style != "change" for column in columns.values())
    caption = (
        f"Median change over tasks, in percent of the same policy's {estimate.study.baseline}; "
        "successes only. "
        + ("Δ and points are mean absolute changes. " if has_absolute else "")
        + "Orange is a rise and purple a fall. A change is bold and fully colored if it is "
        "significant after correction over the whole result. Below it: the tasks that moved "
        "significantly in that direction, of those tested."
        + labels.describe_truncation(shifts.select(panel_keys).n_unique(), len(panels), "panels")
        + labels.describe_truncation(max_row_count, MAX_ROW_COUNT, "conditions")
    )
    return Figure("shifts", "How successes change (%)", caption, panels, 2)


def _build_cell_data(shifts: pl.DataFrame, columns: dict[str, Column]) -> pl.DataFrame:
    texts, tooltips = [], []
    for row in shifts.iter_rows(named=True):
        column = columns[row["metric"]]
        texts.append(format_cell(column, row).value.removesuffix("%"))
        details = [replace(column, label="Change", interval=True), *_TOOLTIP_COLUMNS]
        heading = escape_control_characters(f"{row['_row']} · {column.label}")
        tooltips.append(
            "\n".join([heading, *(f"{c.label}: {format_cell(c, row)}" for c in details)])
        )
    metric_labels = shifts["metric"].replace({name: c.label for name, c in columns.items()})
    counts = pl.format("{}/{}", AGREEING_TASKS, "tasks")
    return shifts.select(
        "significant",
        row=labels.build_axis_keys(shifts["_row"], 12),
        column=labels.build_axis_keys(metric_labels, 8),
        change=pl.col(SIZE).fill_null(0),
        text=pl.Series(texts),
        tasks=pl.when(pl.col("tasks") > 0).then(counts).otherwise(pl.lit("")),
        tip=pl.Series(tooltips),
        selection=labels.build_selections(shifts),
    )


@lru_cache(1)  # most panels have the same chart, which is slow to build
def _build_chart(color_limit: float, min_wide_width: int, height: int) -> alt.LayerChart:
    scale = {
        "domain": [-color_limit, 0, color_limit],
        "range": DIVERGING_COLORS,
        "clamp": True,
        "interpolate": "lab",
    }
    is_narrow = f"panelWidth < {min_wide_width}"
    fill_opacity = {"expr": "datum.significant ? 1 : 0.25"}
    cell = alt.MarkDef(
        "rect", stroke="white", strokeWidth=2, cornerRadius=3, fillOpacity=fill_opacity
    )
    value = alt.MarkDef(
        "text",
        dy=-6,
        fontSize={"expr": f"{is_narrow} ? 10 : 13"},
        fontWeight={"expr": "datum.significant ? 'bold' : 'normal'"},
    )
    counts = alt.MarkDef("text", dy=9, fontSize=10, opacity=0.8)
    layers = [
        alt.Chart(mark=cell).encode(color=alt.Color("change:Q", scale=scale, legend=None)),
        alt.Chart(mark=value).encode(text=alt.Text("text:N")),
        alt.Chart(mark=counts).encode(text=alt.Text("tasks:N")),
    ]
    axis = labels.build_label_axis(
        orient="bottom", labelAngle=0, labelFontSize={"expr": f"{is_narrow} ? 8.5 : 11"}
    )
    return build_layer_chart(
        layers,
        height,
        x=alt.X("column:N", axis=axis),
        y=labels.build_row_axis(),
        **TOOLTIP_CHANNELS,
    )
