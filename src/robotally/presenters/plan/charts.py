"""The figures of `plan`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from robotally.analyses.plan.estimation import PlanEstimate
from robotally.analyses.plan.power_study import PowerStudyEstimate
from robotally.document.figure import Figure
from robotally.document.style import NAVY
from robotally.presenters.charts import labels
from robotally.presenters.charts.panels import build_line_panel
from robotally.presenters.compare.formatting import format_difference_unit, format_title
from robotally.presenters.plan.power_study import LABEL_BY_TEST, TITLE, format_caption

_TEST_COLORS = ("#c9d2dc", "#8795a5", "#ee9a3a", NAVY)  # from the weakest test to the strongest
_TIME_FACTORS = np.geomspace(0.5, 4, 13)


def build_figures(estimate: PlanEstimate | PowerStudyEstimate) -> Iterator[Figure]:
    """Yield the power study's curves, or the detectable difference against robot time."""
    if isinstance(estimate, PowerStudyEstimate):
        if len(estimate.sizes) > 1:
            yield _build_power_figure(estimate)
    elif estimate.budget:
        rows = estimate.budget.frame.filter(pl.col("detectable_difference").is_finite())
        if rows.height:
            yield _build_budget_figure(estimate, rows)


def _build_power_figure(estimate: PowerStudyEstimate) -> Figure:
    power = estimate.power.frame.with_columns(name=pl.format("{} v {}", "a", "b"))
    legend = dict(zip(LABEL_BY_TEST.values(), _TEST_COLORS, strict=True))
    keys, panels = ["name", *estimate.runs.by], []
    for title, pair in labels.split_into_panels(power, keys):
        series = pl.col("test").replace(LABEL_BY_TEST)
        data = pair.select(x="size", y=100 * pl.col("power"), series=series, order="size")
        axis_titles = ("Runs a class", "Power (%)")
        panels.append(build_line_panel(title, data, axis_titles, legend, percent=True))
    omitted = labels.describe_truncation(power.n_unique(keys), labels.MAX_PANEL_COUNT, "pairs")
    return Figure("power", TITLE, format_caption(estimate) + omitted, panels, 3, legend)


def _build_budget_figure(estimate: PlanEstimate, budget: pl.DataFrame) -> Figure:
    metric_by_name = {metric.name: metric for metric in estimate.metrics}
    legend, panels = {"Detectable difference": NAVY}, []
    for row in budget.iter_rows(named=True):
        metric = metric_by_name[row["metric"]]
        difference = row["detectable_difference"] * (100 if metric.unit == "share" else 1)
        data = pl.DataFrame(
            {"x": row["robot_hours"] * _TIME_FACTORS, "y": difference / _TIME_FACTORS**0.5}
        )
        data = data.with_columns(series=pl.lit(next(iter(legend))), order="x")
        axis_titles = ("Robot hours", format_difference_unit(metric).strip() or "difference")
        panels.append(build_line_panel(format_title(metric), data, axis_titles, legend))
    caption = (
        f"At {estimate.target.power:.0%} power. The planned time is simulated; the rest of each "
        "curve is scaled from it by the square root of the time."
    )
    return Figure("budget", "The difference that robot time detects", caption, panels, 2, legend)
