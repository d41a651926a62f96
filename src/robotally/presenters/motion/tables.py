"""The table views of `motion`."""

from collections.abc import Iterator, Sequence

import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.analyses.motion.estimation import MotionEstimate
from robotally.core.text import format_list
from robotally.document.tables import Column, TableView
from robotally.episodes.fields import IDENTITY, IS_SUCCESS
from robotally.episodes.source import Source
from robotally.kinematics.measure import Measurement
from robotally.kinematics.metrics import METRICS, PUBLISHED_METRICS
from robotally.kinematics.spec import MetricSpec
from robotally.kinematics.units import get_metric_unit
from robotally.presenters.labels import build_label_columns

RATIO_COLUMN = Column("ratio", "Ratio [95% CI]", "number", 2, interval=True)
DISTANCE_COLUMN = Column("distance", "Distance [95% CI]", "number", 2, interval=True)


def build_views(estimate: MotionEstimate) -> list[TableView]:
    """Return the means of the published metrics, those of the others, and the ratios."""
    table = estimate.all_episodes or estimate.summary
    population, count_column = "successes", Column("successes", "Successes", "count")
    if estimate.all_episodes:
        population, count_column = "all episodes", Column("measured", "Episodes", "count")
    groups = {
        f"Means over {population}": list(PUBLISHED_METRICS),
        "Pace-free measures": ["ldlj", "sparc", "regrasps", "idle_share"],
    }
    captions = [
        describe_unrecorded(estimate.measurement),
        "LDLJ and SPARC are smoother when nearer zero.",
    ]
    grouped = {name for names in groups.values() for name in names}
    groups["Other measures"] = [name for name in estimate.units if name in METRICS.keys() - grouped]
    groups["Custom metrics"] = [name for name in estimate.units if name not in METRICS]
    labels = build_label_columns(table.frame, table.keys, *table.keys)
    views: list[TableView] = []
    for (title, names), caption in zip(groups.items(), [*captions, "", ""], strict=True):
        if columns := [build_metric_column(estimate, n) for n in names if n in estimate.units]:
            counts = [] if views else [count_column]
            views.append(TableView(title, table.frame, [*labels, *counts, *columns], caption))
    return [*views, *_build_reference_views(estimate)]


def build_metric_column(estimate: MotionEstimate, name: str) -> Column:
    """Return the column of the recorded metric `name`, with its unit in the label."""
    return _build_column(estimate.measurement.specs[name], estimate.units[name])


def build_task_view(estimate: MotionEstimate) -> TableView:
    """Return the means of each policy in each task and condition."""
    table = estimate.measurement.table
    keys = list(dict.fromkeys([*estimate.summary.keys, "suite", "condition", "task"]))
    names = [name for name in estimate.units if name not in estimate.unit_conflicts]
    rows = table if estimate.all_episodes else table.filter(IS_SUCCESS)
    means = rows.group_by(keys, maintain_order=True).agg(pl.col(names).mean(), _count=pl.len())
    columns = build_label_columns(means, keys, "policy", "task")
    columns.append(Column("_count", "Episodes" if estimate.all_episodes else "Successes", "count"))
    return TableView(
        "Means by task", means, [*columns, *(build_metric_column(estimate, n) for n in names)]
    )


def build_episode_columns(measurement: Measurement, sources: Sequence[Source]) -> TableView:
    """Return the recorded metrics of each episode."""
    table, specs = measurement.table, measurement.recorded_specs
    columns = [_build_column(spec, get_metric_unit(table, sources, spec)) for spec in specs]
    return TableView("Motion", table.select(*IDENTITY, *(spec.name for spec in specs)), columns)


def describe_unrecorded(measurement: Measurement) -> str:
    """Return a sentence that lists the metrics that no episode has; empty if there is none."""
    recorded = measurement.recorded_specs
    nouns = format_list([s.noun for s in measurement.specs.values() if s not in recorded], 11)
    return f"{nouns[0].upper()}{nouns[1:]}: not recorded." if nouns and recorded else ""


def label_metrics(measurement: Measurement) -> pl.Expr:
    """Replace the names in the column `metric` with their labels."""
    return pl.col("metric").replace({name: spec.label for name, spec in measurement.specs.items()})


def _build_column(spec: MetricSpec, unit: str) -> Column:
    label = f"{spec.label} ({unit})" if unit else spec.label
    return (
        Column(spec.name, label, "share")
        if spec.is_share
        else Column(spec.name, label, "number", None)
    )


def _build_reference_views(estimate: MotionEstimate) -> Iterator[TableView]:
    reference = estimate.reference_policy

    def build_ratio_view(title: str, table: ResultTable, caption: str, detail: bool) -> TableView:
        frame = table.frame.filter(pl.col("ratio").is_finite())
        frame = frame.with_columns(label_metrics(estimate.measurement))
        columns = [*build_label_columns(frame, table.keys, "policy", "metric"), RATIO_COLUMN]
        return TableView(title, frame, columns, caption, detail)

    if estimate.reference and estimate.reference_tasks:
        caption = "Geometric mean over tasks of the ratio of means, among successes."
        yield build_ratio_view(f"Ratio to {reference}", estimate.reference, caption, False)
        yield build_ratio_view(f"Ratio to {reference}, by task", estimate.reference_tasks, "", True)
    if distances := estimate.reference_distances:
        labels = build_label_columns(distances.frame, distances.keys, "policy")
        yield TableView(
            f"Path distance to {reference}",
            distances.frame,
            [*labels, Column("successes", "Successes", "count"), DISTANCE_COLUMN],
            f"Distance to the nearest path of {reference} in the same task. 1 is the median "
            "distance from one of those paths to its nearest neighbour.",
        )
