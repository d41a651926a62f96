"""The table views of `items`."""

from dataclasses import replace

import polars as pl

from robotally.analyses.items.estimation import ItemsEstimate
from robotally.document.tables import Column, TableView
from robotally.presenters.labels import build_label_columns

RELIABILITY_COLUMN = Column("reliability", "Reliability", "share", 0, interval=True)
HRT_COLUMN = Column("hrt", "HRT", "share", 0, interval=True)

_POLICY_COLUMN = Column("name", "Policy")
_SPEED_COLUMN = Column("speed_per_min", "Speed, items/min", "number", 1, interval=True)


def format_item_limit(estimate: ItemsEstimate) -> str:
    """Return " within 120 s", or nothing if no episode reached the limit."""
    return f" within {estimate.item_limit:g} s" if estimate.is_limit_reached else ""


def build_views(estimate: ItemsEstimate) -> list[TableView]:
    """Return the scores of the policies, then those of the classes, then the tests."""
    runs, limit, digits = estimate.runs, format_item_limit(estimate), int(estimate.horizon < 100)
    rmst = Column("rmst_s", "RMST, s", "number", digits, interval=True)
    median = replace(rmst, name="median_s", label="Median, s")
    scores = [Column("runs", "Runs", "count"), RELIABILITY_COLUMN, _SPEED_COLUMN, rmst]
    hrt = [HRT_COLUMN] if estimate.reference else []
    split_columns = build_label_columns(runs.systems, runs.by, *runs.by)

    def build_system_view(title: str, frame: pl.DataFrame, caption: str = "") -> TableView:
        frame = frame.sort(*runs.by, "rmst_s", nulls_last=True, maintain_order=True)
        columns = [*split_columns, _POLICY_COLUMN, *scores, median, *hrt]
        return TableView(title, frame, columns, caption, always_expanded=not caption)

    counted = f"items placed{limit} of the one before"
    if estimate.is_single_goal:
        counted = f"episodes that succeed{limit}"
    caption = (
        f"Reliability: {counted}. RMST: mean time to success, in which a failure or a slower "
        f"success counts as {estimate.horizon:g} s. "
        + f"HRT: throughput relative to {estimate.reference}. " * bool(estimate.reference)
        + "Brackets are 95% intervals."
    )
    title = "Per item (PhAIL's per-item protocol, not v1.0)"
    views = [build_system_view(title, estimate.items.frame, caption)]
    if estimate.shared:
        views.append(build_system_view("On the classes that all share", estimate.shared.frame))
    is_partial = bool(estimate.shared or estimate.items.frame["rmst_s"].null_count())
    if runs.cells.height > runs.systems.height or is_partial:
        classes = estimate.classes.frame
        labels = [*split_columns, _POLICY_COLUMN, *build_label_columns(classes, runs.class_keys)]
        views.append(
            TableView("By class", classes, [*labels, *scores, *hrt], detail=not is_partial)
        )
    test_columns = [
        *split_columns,
        Column("a", "A"),
        Column("b", "B"),
        Column("largest_gap", "Largest gap", "share", 0),
        Column("rmst_difference_s", "RMST A − B, s", "signed", digits),
        Column("p_adjusted", "p", "p"),
        Column("crosses", "Cross"),
    ]
    tests = estimate.tests.frame
    caption = "p is corrected for the number of pairs." if tests.height > 1 else ""
    return [*views, TableView("Do the curves differ?", tests, test_columns, caption)]


def build_task_view(estimate: ItemsEstimate) -> TableView:
    """Return each policy's scores on each class, the slowest first."""
    frame, keys = estimate.classes
    rmst = Column("rmst_s", "RMST, s", "number", interval=True)
    columns = [*build_label_columns(frame, keys, "policy", "task"), RELIABILITY_COLUMN, rmst]
    frame = frame.sort("rmst_s", descending=True, nulls_last=True, maintain_order=True)
    return TableView("Time to success by class", frame, columns)
