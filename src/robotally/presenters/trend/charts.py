"""The figure of `trend`."""

from collections.abc import Iterator, Mapping

import altair as alt
import polars as pl

from robotally.analyses.trend.axis import SECONDS_PER_DAY
from robotally.analyses.trend.estimation import TrendEstimate
from robotally.document.figure import Figure, Panel
from robotally.document.style import Palette
from robotally.presenters.charts import labels
from robotally.presenters.charts.panels import (
    TOOLTIP_CHANNELS,
    build_layer_chart,
    build_series_color,
)
from robotally.presenters.labels import find_varying_keys, format_heading
from robotally.presenters.spec import ChartContext
from robotally.presenters.trend.tables import add_axis_labels, build_score_column, get_axis_name


def build_figures(estimate: TrendEstimate, context: ChartContext) -> Iterator[Figure]:
    """Yield the curves with their bands, and a dashed line at each change point."""
    keys = estimate.slopes.keys
    changes = estimate.change_points.frame.select(*keys, "x", is_change=True)
    points = add_axis_labels(estimate.points.frame, estimate).join(
        changes, [*keys, "x"], "left", nulls_equal=True, maintain_order="left"
    )
    # The policies with a change come first, in case there are too many to draw.
    changed = [*changes["policy"], *estimate.slopes.frame.filter("significant")["policy"]]
    policies = list(dict.fromkeys([*changed, *points["policy"]]))
    colors = context.palette.colors
    if not colors.keys() >= {*policies}:  # checkpoints are one policy here
        colors = Palette.from_policies(policies, None).colors
    legend = {policy: colors[policy] for policy in policies if policy in colors}
    points = points.filter(pl.col("policy").is_in(list(legend)))
    panel_keys = find_varying_keys(points, [key for key in keys if key != "policy"])
    panels = [
        _build_panel(title, rows, estimate, legend)
        for title, rows in labels.split_into_panels(points, panel_keys)
    ]
    panel_count = points.select(labels.join_labels(panel_keys)).n_unique()
    caption = (
        "Bands are 95% intervals at each point."
        + (" A dashed line marks the first point after a change." if changes.height else "")
        + labels.describe_truncation(len(policies), len(legend), "policies")
        + labels.describe_truncation(panel_count, labels.MAX_PANEL_COUNT, "panels")
    )
    title = f"{format_heading(estimate.metric.noun)} by {get_axis_name(estimate)}"
    yield Figure("trend", title, caption, panels, 2, legend)


def _build_panel(
    title: str, points: pl.DataFrame, estimate: TrendEstimate, legend: Mapping[str, str]
) -> Panel:
    score, is_date = build_score_column(estimate), estimate.axis.is_date
    is_share = score.style == "share"
    x = pl.col("x") * 1000 * SECONDS_PER_DAY if is_date else pl.col("x")
    data = points.select(
        pl.col("score", "score_low", "score_high") * (100 if is_share else 1),
        # As text, since a page rounds floats to six digits.
        position=x.cast(pl.String),
        is_change=pl.col("is_change").fill_null(False),
        series=labels.escape_labels(points["policy"]),
        tip=labels.build_tooltips(
            points, pl.concat_str("policy", "x_label", separator=" · "), score
        ),
    )
    y_title = score.label + (" (%)" if is_share else "")
    y = alt.Y("score:Q", title=y_title, scale={"domain": [0, 100]} if is_share else {})
    band = alt.Chart(mark=alt.MarkDef("area", opacity=0.15, aria=False))
    layers = [
        band.encode(y=alt.Y("score_low:Q", title=y_title), y2=alt.Y2("score_high")),
        alt.Chart(mark=alt.MarkDef("line", strokeWidth=1.8, aria=False)).encode(y=y),
        alt.Chart(mark=alt.MarkDef("circle", size=36, opacity=1)).encode(y=y, **TOOLTIP_CHANNELS),
    ]
    if data["is_change"].any():
        rule = alt.Chart(mark=alt.MarkDef("rule", strokeDash=[4, 3], aria=False))
        layers.append(rule.transform_filter("datum.is_change"))
    x_scale = {"type": "utc"} if is_date else {"zero": False, "nice": False}
    chart = build_layer_chart(
        layers,
        220,
        x=alt.X(
            "x:T" if is_date else "x:Q",
            title=format_heading(get_axis_name(estimate)),
            scale=x_scale | {"padding": 16},
            axis={"tickCount": 5, "labelFlush": False},
        ),
        color=build_series_color(legend),
    )
    chart["transform"] = [{"calculate": "toNumber(datum.position)", "as": "x"}]
    return Panel(title, data, chart)
