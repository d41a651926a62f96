"""The table views of `success`."""

import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.analyses.success import SuccessEstimate
from robotally.document.tables import Column, TableView
from robotally.presenters.labels import build_label_columns
from robotally.suites.libero_plus import CATEGORIES

RATE_COLUMN = Column("rate", "Rate [95% CI]", "share", interval=True)

_CATEGORY_HEADINGS = ("Camera", "Robot", "Language", "Light", "Background", "Noise", "Layout")


def build_views(estimate: SuccessEstimate) -> list[TableView]:
    """Return the main view, and the other groupings where they differ from it."""
    row_count = estimate.success.frame.height
    views = [_build_rate_view("Success", estimate.success)]
    if estimate.totals_are_pooled:
        views.append(_build_rate_view("Totals", estimate.totals))
    if estimate.libero_plus is not None:
        views.append(_build_libero_plus_view(estimate.libero_plus))
    if estimate.tasks.frame.height > row_count:
        views.append(_build_rate_view("Success by task", estimate.tasks, detail=True))
    return views


def build_task_view(estimate: SuccessEstimate) -> TableView:
    """Return the rate of each policy on each task, the lowest first."""
    frame = estimate.tasks.frame.sort("rate", nulls_last=True, maintain_order=True)
    return _build_rate_view("Success by task", estimate.tasks._replace(frame=frame))


def _build_rate_view(title: str, table: ResultTable, detail: bool = False) -> TableView:
    frame = table.frame.with_columns(counts=pl.format("{}/{}", "successes", "episodes"))
    columns = build_label_columns(frame, table.keys, "policy")
    columns += [Column("counts", "Successes"), RATE_COLUMN]
    if frame["errors"].sum():
        ratio = ("successes", "episodes_without_errors")
        columns.append(Column("errors", "Errors", "count"))
        columns.append(Column("rate_without_errors", "Without errors", "share", ratio=ratio))
    if frame["unlabelled"].sum():
        columns.append(Column("unlabelled", "Unlabelled", "count"))
    return TableView(title, frame, columns, detail=detail)


def _build_libero_plus_view(table: ResultTable) -> TableView:
    categories = [
        Column(name, heading, "share")
        for name, heading in zip(CATEGORIES, _CATEGORY_HEADINGS, strict=True)
    ]
    return TableView(
        "LIBERO-Plus",
        table.frame,
        [Column("policy", "Policy"), *categories, Column("total", "Total", "share")],
        "The total pools episodes, as LIBERO-Plus does; it is not the mean of the columns.",
    )
