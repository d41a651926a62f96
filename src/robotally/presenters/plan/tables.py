"""The table views of `plan`."""

import math

import polars as pl

from robotally.analyses.compare.metrics import Metric
from robotally.analyses.plan.estimation import PlanEstimate
from robotally.document.tables import Column, TableView
from robotally.presenters.compare.formatting import format_difference, format_difference_unit
from robotally.presenters.labels import build_label_columns

_POWER_COLUMN = Column("power", "Power", "share", 0)
_HOURS_COLUMN = Column("robot_hours", "Robot hours", "number")


def list_resolutions(
    estimate: PlanEstimate, budget: pl.DataFrame
) -> list[tuple[Metric, str | None]]:
    """Return the metric of each row of `budget`, and its detectable difference with the unit."""
    metric_by_name = {metric.name: metric for metric in estimate.metrics}
    resolutions = []
    for name, difference in budget.select("metric", "detectable_difference").rows():
        metric, text = metric_by_name[name], None
        if math.isfinite(difference):
            text = format_difference(metric, difference).lstrip("+") + format_difference_unit(
                metric
            )
        resolutions.append((metric, text))
    return resolutions


def build_views(estimate: PlanEstimate) -> list[TableView]:
    """Return every plan, the shortest first, or what the robot time detects."""
    views = []
    if estimate.plan:
        short_name = pl.col("metric").str.replace("time_to_success", "time")
        frame = estimate.plan.frame.with_columns(short_name)
        columns = [
            *build_label_columns(frame, [*estimate.by_keys, "a", "b"], *estimate.by_keys),
            Column("metric", "Score"),
            Column("design", "Test"),
            Column("pairs", "Budget, pairs", "count"),
            Column("mean_pairs", "Mean pairs", "count"),
            *[_HOURS_COLUMN] * bool(frame["robot_hours"].count()),
            _POWER_COLUMN,
        ]
        caption = "A pair is one run of each policy, on the same class."
        views.append(TableView("Plans", frame, columns, caption))
    if estimate.elimination:
        frame = estimate.elimination.frame.with_columns(pl.col("rule").str.replace("_", " "))
        columns = [
            Column("rule", "Rule"),
            Column("max_blocks", "Budget, blocks", "count"),
            Column("mean_runs", "Mean runs", "count"),
            *[_HOURS_COLUMN] * bool(frame["robot_hours"].count()),
            Column("best_named", "Best named alone", "share", 0),
        ]
        caption = (
            "A block is one run of each policy that remains. Elimination does not rank the losers."
        )
        views.append(TableView("All policies at the station", frame, columns, caption))
    if estimate.budget:
        texts = [text for _, text in list_resolutions(estimate, estimate.budget.frame)]
        frame = estimate.budget.frame.with_columns(_text=pl.Series(texts, dtype=pl.String))
        columns = [
            Column("metric", "Score"),
            Column("runs_per_policy", "Runs of each", "count"),
            _HOURS_COLUMN,
            Column("_text", "Detectable difference"),
            _POWER_COLUMN,
        ]
        views.append(TableView("What the time detects", frame, columns))
    return views
