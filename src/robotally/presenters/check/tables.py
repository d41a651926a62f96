"""The table views of `check`."""

import polars as pl

from robotally.analyses.check import CheckEstimate
from robotally.document.tables import Column, TableView
from robotally.presenters.labels import build_label_columns, format_heading


def build_views(estimate: CheckEstimate) -> list[TableView]:
    """Return one view for each table."""
    sources, (policies, keys) = estimate.sources.frame, estimate.policies
    fields = estimate.columns.frame.unique(["field", "read_from"], maintain_order=True)
    source_columns = [Column("path", "Path"), Column("format", "Format")]
    policy_columns = build_label_columns(policies, keys, *keys)
    readiness_columns = [
        Column("analysis", "Analysis"),
        Column("ready", "Can run"),
        Column("lacks", "Lacks", missing=""),
    ]
    return [
        TableView("Sources", sources, source_columns + _build_count_columns(sources)),
        TableView("Fields", fields, [Column("field", "Field"), Column("read_from", "Read from")]),
        TableView("Episodes", policies, policy_columns + _build_count_columns(policies.drop(keys))),
        _build_unused_view(estimate),
        TableView("Analyses", estimate.analyses.frame, readiness_columns),
    ]


def _build_unused_view(estimate: CheckEstimate) -> TableView:
    descriptions = pl.Series("part", map(str, estimate.episodes.account.unused), pl.String)
    return TableView("Not used", descriptions.to_frame(), [Column("part", "Part and reason")])


def _build_count_columns(frame: pl.DataFrame) -> list[Column]:
    names = [name for name, dtype in frame.schema.items() if dtype == pl.Int64]
    return [Column(name, format_heading(name), "count") for name in names]
