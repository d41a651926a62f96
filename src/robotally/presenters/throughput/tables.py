"""The table views of `throughput`, and the data of the page's mix calculator."""

from collections.abc import Mapping, Sequence

import polars as pl

from robotally.analyses.throughput.estimation import ThroughputEstimate
from robotally.core.text import format_list
from robotally.document.formatting import format_share
from robotally.document.model import MixCalculator
from robotally.document.tables import Column, TableView
from robotally.episodes.fields import OUTCOMES
from robotally.presenters.labels import build_label_columns, format_heading

ENTRANT_KEYS = ("policy", "serving")
UPH_COLUMN = Column("uph", "Units/hour", "number", interval=True)
COMPLETION_COLUMN = Column("completion", "Completion", "share", interval=True)
MTBF_COLUMN = Column("mtbf_s", "MTBF/A (s)", "number", 0, interval=True, missing="none")
MIX_UPH_COLUMN = Column("mix_uph", "Flow (units/hour)", "number", interval=True)
DIFFERENCE_COLUMN = Column("difference", "Difference", "signed", interval=True)

_MAX_CALCULATOR_CLASS_COUNT = 24
_MAX_CALCULATOR_ROW_COUNT = 30


def build_views(estimate: ThroughputEstimate) -> list[TableView]:
    """Return the views, the leaderboard first."""
    (leaderboard, keys), by_keys = estimate.leaderboard, estimate.by_keys
    serving = ["serving"] if leaderboard["serving"].count() else []
    labels = build_label_columns(leaderboard, keys, *by_keys, "policy", *serving)
    scores = [Column("runs", "Runs", "count"), Column("failed_runs", "Failed", "count")]
    scores += [UPH_COLUMN, COMPLETION_COLUMN, MTBF_COLUMN]
    if leaderboard["assists"].count():
        scores.append(Column("assists", "Assists", "count"))
    columns = [Column("rank", "#", "count"), *labels, *scores]
    if leaderboard["assists"].count():
        columns.append(Column("assists_per_hour", "Assists/hour", "number", interval=True))
    weighting = "by the stated mix" if estimate.class_weights else "equally"
    caption = (
        f"95% intervals in brackets. Classes count {weighting} in units/hour and completion. "
        "MTBF/A is all run time over the runs that did not succeed."
    )
    views = [TableView("Leaderboard (PhAIL v1.0)", leaderboard, columns, caption)]
    if shared := estimate.shared_leaderboard:
        title = "Over the classes that all share"
        columns = [column for column in columns if column.name in shared.frame.columns]
        views.append(TableView(title, shared.frame, columns, always_expanded=True))
    if estimate.class_weights:
        views.append(_build_mix_view(leaderboard, labels, estimate.class_weights))
    if estimate.effects:
        views.append(_build_effects_view(estimate.effects.frame))
    views.append(_build_outcomes_view(estimate, labels))
    class_labels = labels if "task" in by_keys else [*labels, Column("task", "Class")]
    views.append(TableView("By class", estimate.classes.frame, class_labels + scores, detail=True))
    return views


def format_class_weights(class_weights: Mapping[str, float], digits: int, max_count: int) -> str:
    """List the classes with their shares: "spoons 25% and towels 75%"."""
    entries = (f"{name} {format_share(share, digits)}" for name, share in class_weights.items())
    return format_list(entries, max_count)


def build_mix_calculator(estimate: ThroughputEstimate) -> MixCalculator | None:
    """Collect the class scores, unless there is only one class or there are too many."""
    (leaderboard, keys), classes = estimate.leaderboard, estimate.classes.frame
    names = classes["task"].unique().sort().to_list()
    if not 1 < len(names) <= _MAX_CALCULATOR_CLASS_COUNT or "task" in keys:
        return None
    score_columns = [
        name + suffix for name in ("uph", "mtbf_s") for suffix in ("", "_low", "_high")
    ]
    rows = leaderboard.head(_MAX_CALCULATOR_ROW_COUNT).select(keys).to_dicts()
    labels, scores = [], []
    for row in rows:
        cells = classes.filter(pl.col(key).eq_missing(value) for key, value in row.items())
        by_class = {name: values for name, *values in cells.select("task", *score_columns).rows()}
        scores.append([by_class.get(name) for name in names])
        qualifiers = (str(row[key]) for key in keys if key != "policy" and row[key] is not None)
        labels.append(" · ".join([row["policy"], *qualifiers]))
    weights = estimate.class_weights or dict.fromkeys(names, 1 / len(names))
    shares = [weights.get(name, 0.0) for name in names]
    policies = [row["policy"] for row in rows]
    return MixCalculator(names, shares, policies, labels, scores, leaderboard.height)


def _build_mix_view(
    leaderboard: pl.DataFrame, labels: Sequence[Column], class_weights: Mapping[str, float]
) -> TableView:
    mtbf = Column("mix_mtbf_s", "Time between failures (s)", "number", 0, interval=True)
    caption = (
        f"Items: {format_class_weights(class_weights, 0, 10)}. Slow classes take up more of the "
        "time, so the flow is below the weighted mean."
    )
    return TableView("Your mix of items", leaderboard, [*labels, MIX_UPH_COLUMN, mtbf], caption)


def _build_effects_view(effects: pl.DataFrame) -> TableView:
    columns = build_label_columns(effects, ENTRANT_KEYS, "policy")
    for extreme in ("best", "worst"):
        columns.append(Column(f"{extreme}_setup", extreme.capitalize()))
        columns.append(Column(f"{extreme}_uph", "Units/hour", "number"))
    caption = "The interval allows for selecting the best and the worst."
    return TableView("Effect of the set-up", effects, [*columns, DIFFERENCE_COLUMN], caption)


def _build_outcomes_view(estimate: ThroughputEstimate, labels: Sequence[Column]) -> TableView:
    (leaderboard, keys), outcomes = estimate.leaderboard, estimate.outcomes.frame
    names = [name for name in OUTCOMES if name in outcomes["outcome"]]
    counts = outcomes.group_by(keys).agg(
        pl.col("runs").filter(pl.col("outcome") == name).sum().alias(name) for name in names
    )
    frame = leaderboard.select(*keys, "pooled_uph", "pooled_completion").join(
        counts, on=keys, nulls_equal=True, maintain_order="left"
    )
    columns = [
        *labels,
        *(Column(name, format_heading(name), "count") for name in names),
        Column("pooled_uph", "Pooled units/hour", "number"),
        Column("pooled_completion", "Pooled completion", "share"),
    ]
    return TableView("Outcomes, and all runs pooled", frame, columns, detail=bool(estimate.by_keys))


def build_task_view(estimate: ThroughputEstimate) -> TableView:
    """Return each policy's scores on each class, the slowest first."""
    frame, keys = estimate.classes
    columns = [*build_label_columns(frame, keys, "policy", "task"), Column("runs", "Runs", "count")]
    frame = frame.sort("uph", nulls_last=True, maintain_order=True)
    return TableView("Throughput by class", frame, [*columns, UPH_COLUMN, COMPLETION_COLUMN])
