"""The time-to-success curves of `items`."""

from collections.abc import Iterator, Mapping

import altair as alt
import polars as pl

from robotally.analyses.items.estimation import ItemsEstimate
from robotally.document.figure import Figure, Panel
from robotally.document.style import Palette
from robotally.document.tables import Column
from robotally.presenters.charts import labels
from robotally.presenters.charts.panels import (
    TOOLTIP_CHANNELS,
    build_layer_chart,
    build_series_color,
)
from robotally.presenters.labels import find_varying_keys

_SHARE_COLUMN = Column("share", "Succeeded", "share", interval=True)
_TIME_COLUMN = Column("time_s", "By (s)", "number")
_TITLE = "Share succeeded by each time"
_CAPTION = "Higher and sooner is better. Bands are 95% intervals at each time."
_HEADING_BY_CURVE = {"balanced": "Every item", "first_item": "First item of each run, as a check"}


def build_figures(estimate: ItemsEstimate, palette: Palette) -> Iterator[Figure]:
    """Yield the class-balanced curves, then those of each class."""
    all_curves, by, is_single_goal = (
        estimate.curves.frame,
        estimate.runs.by,
        estimate.is_single_goal,
    )
    curves = all_curves.filter(pl.col("policy").is_in(list(palette.colors)))
    legend = palette.get_legend([name for name in palette.colors if name in curves["policy"]])
    omitted = labels.describe_truncation(all_curves["policy"].n_unique(), len(legend), "policies")
    axis_title = "Episodes succeeded (%)" if is_single_goal else "Attempts succeeded (%)"

    panels = [
        _build_panel(" · ".join(filter(None, [label, heading])), part, axis_title, legend, 250)
        for kind, heading in ({"balanced": ""} if is_single_goal else _HEADING_BY_CURVE).items()
        for label, part in labels.split_into_panels(curves.filter(pl.col("curve") == kind), by)
    ]
    if panels:
        scope = "Each class that all share" if estimate.shared else "Each class"
        split_count = curves.select(labels.join_labels(by)).n_unique()
        omitted_splits = labels.describe_truncation(split_count, labels.MAX_PANEL_COUNT, "splits")
        caption = f"{_CAPTION} {scope} has equal weight.{omitted}{omitted_splits}"
        yield Figure("curves", _TITLE, caption, panels, 2, legend)

    class_curves = curves.filter(pl.col("curve") == "class")
    keys = find_varying_keys(class_curves, [*by, *estimate.runs.class_keys])
    class_count = class_curves.select(labels.join_labels(keys)).n_unique()
    # `success` and `motion` draw the rates and durations of single-goal tasks.
    if keys and class_count <= labels.MAX_PANEL_COUNT and not (is_single_goal and panels):
        panels = [
            _build_panel(label, part, axis_title, legend, 170)
            for label, part in labels.split_into_panels(class_curves, keys)
        ]
        yield Figure("class_curves", f"{_TITLE}, by class", _CAPTION + omitted, panels, 2, legend)


def _build_panel(
    title: str, curves: pl.DataFrame, axis_title: str, legend: Mapping[str, str], height: int
) -> Panel:
    data = curves.select(
        "time_s",
        share=100 * pl.col("share"),
        low=100 * pl.col("share_low"),
        high=100 * pl.col("share_high"),
        series=labels.escape_labels(curves["policy"]),
        line=labels.escape_labels(curves["name"]),
        selection=labels.build_selections(curves),
        tip=labels.build_tooltips(curves, pl.col("name"), _TIME_COLUMN, _SHARE_COLUMN),
    )
    band = alt.Chart(mark=alt.MarkDef("area", opacity=0.13, interpolate="step-after", aria=False))
    line = alt.Chart(mark=alt.MarkDef("line", strokeWidth=2, interpolate="step-after", aria=False))
    if data["line"].n_unique() > data["series"].n_unique():
        line = line.encode(strokeDash=alt.StrokeDash("line:N", legend={"columns": 1}))
    layers = [
        band.encode(y=alt.Y("low:Q"), y2=alt.Y2("high"), detail=alt.Detail("line:N")),
        line,
        alt.Chart(mark=alt.MarkDef("circle", size=160, opacity=0)).encode(**TOOLTIP_CHANNELS),
    ]
    chart = build_layer_chart(
        layers,
        height,
        x=alt.X("time_s:Q", title="Time (s)", scale={"nice": False}),
        y=alt.Y("share:Q", title=axis_title, scale={"domain": [0, 100]}),
        color=build_series_color(legend),
    )
    return Panel(title, data, chart)
