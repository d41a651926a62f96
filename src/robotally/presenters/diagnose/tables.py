"""The table views of `diagnose`."""

from collections.abc import Iterator, Sequence

import polars as pl

from robotally.analyses.diagnose.estimation import DiagnoseEstimate
from robotally.analyses.diagnose.failure_modes import FAILURE_MODES
from robotally.analyses.estimate import ResultTable
from robotally.document.tables import Column, TableView
from robotally.episodes.fields import IDENTITY
from robotally.kinematics.events.detection import COUNT_COLUMN_BY_KIND
from robotally.kinematics.events.phases import PHASES
from robotally.kinematics.metrics import METRICS
from robotally.kinematics.units import get_metric_unit
from robotally.presenters.labels import build_label_columns, format_heading

SHARE_COLUMN = Column("share", "Share of failures [95% CI]", "share", 0, interval=True)
CAUSE_LABELS = {
    "missed_grasp": "recovery from missed grasps",
    "slip": "recovery from slips",
    "stall": "stalls",
    "other": "other",
}
MODE_LABEL = (
    pl.when(pl.col("origin") == "detected")
    .then(pl.col("failure_mode").replace({mode: mode.replace("_", " ") for mode in FAILURE_MODES}))
    .otherwise("failure_mode")
)

_EPISODE_METRICS = ("picks", "missed_grasps", "slips", "stall_time_s")


def build_views(estimate: DiagnoseEstimate) -> list[TableView]:
    """Return the views that have rows."""
    views = [
        *_build_failure_views(estimate.failure_modes),
        _build_event_view(estimate.summary),
        *_build_attribution_views(estimate),
        _build_phase_view(estimate.phases),
        *_build_outcome_views(estimate),
    ]
    return [view for view in views if view.frame.height]


def get_unit(estimate: DiagnoseEstimate, metric: str) -> str:
    """Return the unit of a measured metric or of an event metric."""
    if metric not in estimate.measurement.specs:
        return METRICS[metric].unit
    spec = estimate.measurement.specs[metric]
    return get_metric_unit(estimate.measurement.table, estimate.episodes.sources, spec)


def build_task_view(estimate: DiagnoseEstimate) -> TableView | None:
    """Return the mean event counts of each policy in each task and condition."""
    rows = estimate.episode_events.frame
    names = [name for name in _EPISODE_METRICS if rows[name].count()]
    if not names:
        return None
    keys = [key for key in estimate.episode_events.keys if key != "episode"]
    means = rows.group_by(keys, maintain_order=True).agg(pl.col(names).mean(), _count=pl.len())
    problems = pl.sum_horizontal(0, *(n for n in ("missed_grasps", "slips") if n in names))
    means = means.sort(
        means.with_columns(_problems=problems)["_problems"], descending=True, maintain_order=True
    )
    columns = [
        *build_label_columns(means, keys, "policy", "task"),
        Column("_count", "Episodes", "count"),
    ]
    columns += [Column(name, _label_metric(estimate, name), "number", 2) for name in names]
    return TableView("Events per episode, by task", means, columns)


def build_episode_columns(estimate: DiagnoseEstimate) -> TableView | None:
    """Return each episode's event counts and failure mode."""
    rows = estimate.episode_events.frame
    columns = [
        Column(name, _label_metric(estimate, name), "number" if METRICS[name].unit else "count")
        for name in _EPISODE_METRICS
    ]
    columns = [
        c for c in [*columns, Column("failure_mode", "Failure mode")] if rows[c.name].count()
    ]
    frame = rows.select(*IDENTITY, *(column.name for column in columns))
    return TableView("Events", frame, columns) if columns else None


def _label_metric(estimate: DiagnoseEstimate, name: str) -> str:
    label = (estimate.measurement.specs.get(name) or METRICS[name]).label
    return f"{label} ({unit})" if (unit := get_unit(estimate, name)) else label


def _label_metrics(estimate: DiagnoseEstimate, frame: pl.DataFrame) -> pl.DataFrame:
    labels = {name: _label_metric(estimate, name) for name in frame["metric"].unique()}
    return frame.with_columns(_label=pl.col("metric").replace(labels))


def _pivot_values(
    table: ResultTable, on: str, values: str, names: Sequence[str]
) -> tuple[pl.DataFrame, list[str]]:
    """Return a frame with the column `values` under each of `names`, and its keys."""
    keys = [key for key in table.keys if key != on]
    columns = (pl.col(values).filter(pl.col(on) == name).first().alias(name) for name in names)
    return table.frame.group_by(keys, maintain_order=True).agg(*columns, pl.max("episodes")), keys


def _build_failure_views(table: ResultTable) -> Iterator[TableView]:
    captions = {
        "annotated": ("Failure modes, as tagged", "From the field failure_mode."),
        "detected": (
            "Failure modes, as detected",
            "Each failure has the first mode whose rule it meets.",
        ),
    }
    for origin, (title, caption) in captions.items():
        frame = table.frame.filter(pl.col("origin") == origin, pl.col("count") > 0).with_columns(
            _mode=MODE_LABEL, _counts=pl.format("{}/{}", "count", "failures")
        )
        columns = build_label_columns(frame, table.keys[:-2], "policy")
        columns += [Column("_mode", "Mode"), Column("_counts", "Failures"), SHARE_COLUMN]
        yield TableView(title, frame, columns, caption)


def _build_event_view(table: ResultTable) -> TableView:
    kinds = [
        kind for kind in COUNT_COLUMN_BY_KIND if table.frame.filter(kind=kind)["count"].count()
    ]
    frame, keys = _pivot_values(table, "kind", "share", kinds)
    columns = [*build_label_columns(frame, keys, "policy"), Column("episodes", "Episodes", "count")]
    columns += [
        Column(kind, format_heading(kind.removesuffix("ed_grasp")), "share", 0) for kind in kinds
    ]
    caption = "The share of episodes with at least one detected event of each kind."
    return TableView("Events", frame.filter(pl.col("episodes") > 0), columns, caption)


def _build_phase_view(table: ResultTable) -> TableView:
    frame, keys = _pivot_values(table, "phase", "duration_s", PHASES)
    columns = build_label_columns(frame, keys, "policy")
    columns += [Column(phase, format_heading(phase), "number", 2) for phase in PHASES]
    caption = "Mean seconds per success, or per episode where none succeeded."
    return TableView("Phases", frame, columns, caption)


def _build_attribution_views(estimate: DiagnoseEstimate) -> Iterator[TableView]:
    if estimate.changes is None or estimate.attribution is None:
        return
    keys, parts = estimate.changes.keys, estimate.attribution.frame
    by_phase = parts.group_by(keys).agg(
        pl.col("share").filter(pl.col("part") == phase).first().alias(phase) for phase in PHASES
    )
    changes = estimate.changes.frame.join(
        by_phase, on=keys, nulls_equal=True, maintain_order="left"
    )
    changes = _label_metrics(estimate, changes).with_columns(pl.col("cause").str.replace("_", " "))
    labels = [*build_label_columns(changes, keys[:-1], "condition"), Column("_label", "Metric")]
    change = Column("change", "Change [95% CI]", "signed", 2, interval=True)
    caption = "Significant changes of successes from the baseline, averaged over tasks."
    yield TableView(
        "Causes of changes",
        changes,
        [*labels, change, Column("cause", "Cause", missing="none")],
        caption,
    )
    columns = [Column(phase, format_heading(phase), "share", 0) for phase in PHASES]
    caption = "Each phase's share of the change. A negative share opposes it."
    yield TableView("Changes by phase", changes, [*labels, *columns], caption, detail=True)


def _build_outcome_views(estimate: DiagnoseEstimate) -> Iterator[TableView]:
    table = estimate.outcomes
    if table.frame.is_empty() or not table.frame["failures"].sum():
        return
    frame = _label_metrics(estimate, table.frame)
    columns = [*build_label_columns(frame, table.keys[:-1], "policy"), Column("_label", "Metric")]
    columns += [
        Column(f"{outcome}_mean", label, "number", None, interval=True)
        for outcome, label in [("success", "Successes"), ("failure", "Failures")]
    ]
    caption = "Means with 95% intervals. Failures often run to the time limit, which raises totals."
    yield TableView("Failures beside successes", frame, columns, caption, detail=frame.height > 30)
