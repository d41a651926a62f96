"""The figures that several analyses share."""

import altair as alt
import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.document.figure import Figure, Panel
from robotally.document.style import NAVY, Palette
from robotally.document.tables import Column
from robotally.episodes.fields import OUTCOMES
from robotally.presenters.charts import labels
from robotally.presenters.charts.labels import MAX_PANEL_COUNT, MAX_ROW_COUNT, describe_truncation
from robotally.presenters.charts.panels import (
    TOOLTIP_CHANNELS,
    build_interval_panel,
    build_layer_chart,
    build_series_color,
)
from robotally.presenters.labels import find_varying_keys, format_heading

INTERVAL_CAPTION = "Lines are 95% intervals."

_MAX_GROUP_COUNT = 12
_OUTCOME_COLORS = (NAVY, "#8795a5", "#c9d2dc", "#b2182b", "#f0c36d", "#edeae2")  # as OUTCOMES


def build_grouped_figure(
    name: str, title: str, table: ResultTable, column: Column, row_key: str, palette: Palette
) -> Figure:
    """Draw `column` for the policies side by side, in one row for each value of `row_key`.

    Each combination of the other keys of `table` gets a panel.
    """
    policies = table.frame["policy"].unique(maintain_order=True).to_list()
    legend = palette.get_legend([policy for policy in palette.colors if policy in policies])
    panel_keys = find_varying_keys(
        table.frame, [key for key in table.keys if key not in ("policy", row_key)]
    )
    frame = table.frame.filter(pl.col("policy").is_in(list(legend)))
    extent = float(frame.select(pl.col(f"{column.name}_high").max().fill_null(0)).item())
    panels, max_group_count = [], 0
    for panel_title, rows in labels.split_into_panels(frame, panel_keys):
        groups = rows[row_key].unique(maintain_order=True)
        max_group_count = max(max_group_count, len(groups))
        rows = rows.filter(pl.col(row_key).is_in(groups.head(_MAX_GROUP_COUNT).implode()))
        panels.append(
            build_interval_panel(
                panel_title,
                rows,
                column,
                pl.col(row_key),
                legend,
                side_by_side=True,
                min_extent=extent,
            )
        )
    panel_count = frame.select(labels.join_labels(panel_keys)).n_unique()
    caption = (
        INTERVAL_CAPTION
        + describe_truncation(len(policies), len(legend), "policies")
        + describe_truncation(max_group_count, _MAX_GROUP_COUNT, f"{row_key}s")
        + describe_truncation(panel_count, MAX_PANEL_COUNT, "panels")
    )
    return Figure(name, title, caption, panels, 2, legend)


def build_outcome_figure(counts: pl.DataFrame, total_row_count: int) -> Figure:
    """Draw stacked bars of `counts`, which has the columns `_row` (the label), outcome and runs.

    `total_row_count` is the number of labels before truncation.
    """
    headings = {outcome: format_heading(outcome) for outcome in OUTCOMES}
    counts = counts.with_columns(
        row=labels.build_axis_keys(counts["_row"]),
        total=pl.col("runs").sum().over("_row"),
        series=pl.col("outcome").replace(headings),
        order=pl.col("outcome").replace_strict(OUTCOMES, list(range(len(OUTCOMES)))),
    )
    counts = counts.filter(pl.col("runs") > 0).sort("row", "order")
    counts = counts.with_columns(share=pl.col("runs") / pl.col("total"))
    end = 100 * pl.col("share").cum_sum().over("row")
    share = Column("share", "Share", "share", ratio=("runs", "total"))
    has_dark_bar = pl.col("outcome").is_in(["success", "safety_stop"])
    data = counts.select(
        "row",
        "series",
        start=end - 100 * pl.col("share"),
        end=end,
        middle=end - 50 * pl.col("share"),
        text=pl.Series([f"{runs:,}" for runs in counts["runs"]]),
        ink=pl.when(has_dark_bar).then(pl.lit("white")).otherwise(pl.lit("black")),
        tip=labels.build_tooltips(counts, pl.concat_str("_row", "series", separator=" · "), share),
    )
    legend = {
        heading: color
        for heading, color in zip(headings.values(), _OUTCOME_COLORS, strict=True)
        if heading in data["series"]
    }
    bars = alt.Chart(mark=alt.MarkDef("bar", size=20, stroke="white", strokeWidth=1))
    text_fits = "(datum.end - datum.start) * panelWidth / 100 > 7 * length(datum.text) + 4"
    text = alt.MarkDef(
        "text", color={"expr": "datum.ink"}, opacity={"expr": f"{text_fits} ? 1 : 0"}
    )
    chart = build_layer_chart(
        [
            bars.encode(x2=alt.X2("end"), color=build_series_color(legend)),
            alt.Chart(mark=text).encode(x=alt.X("middle:Q"), text=alt.Text("text:N")),
        ],
        data["row"].n_unique() * labels.compute_row_height(data["row"], 30),
        x=alt.X("start:Q", title="Share of episodes (%)", scale={"domain": [0, 100]}),
        y=labels.build_row_axis(),
        **TOOLTIP_CHANNELS,
    )
    truncation = describe_truncation(total_row_count, MAX_ROW_COUNT, "rows")
    caption = f"The numbers count episodes.{truncation}"
    return Figure("outcomes", "How episodes ended", caption, [Panel("", data, chart)], 1, legend)
