"""The figures of `success`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.success import COUNT_COLUMN_BY_OUTCOME, SuccessEstimate
from robotally.document.figure import Figure
from robotally.document.tables import Column
from robotally.presenters.charts.figures import (
    INTERVAL_CAPTION,
    build_grouped_figure,
    build_outcome_figure,
)
from robotally.presenters.charts.labels import MAX_ROW_COUNT, describe_truncation, join_labels
from robotally.presenters.charts.panels import build_interval_panel
from robotally.presenters.labels import find_varying_keys
from robotally.presenters.spec import ChartContext

_RATE_COLUMN = Column("rate", "Success rate", "share", interval=True)


def build_figures(estimate: SuccessEstimate, context: ChartContext) -> Iterator[Figure]:
    """Yield the total rates, the rates by condition or task, and the outcomes."""
    totals, palette = estimate.totals.frame, context.palette
    if not totals["rate"].count():
        return
    ranked = totals.sort("rate", descending=True, nulls_last=True, maintain_order=True)
    is_pooled = estimate.totals_are_pooled
    if not is_pooled or (totals.height > 1 and estimate.totals_are_comparable):
        best = ranked.head(MAX_ROW_COUNT)
        legend = palette.get_legend(best["policy"].to_list())
        panel = build_interval_panel(
            "", best, _RATE_COLUMN, join_labels(estimate.totals.keys), legend
        )
        yield Figure(
            "success",
            "Success rate, all episodes pooled" if is_pooled else "Success rate",
            INTERVAL_CAPTION + describe_truncation(totals.height, MAX_ROW_COUNT, "rows"),
            [panel],
        )
    if is_pooled or estimate.tasks.frame.height > totals.height:
        table, key = estimate.tasks, "task"
        if is_pooled:
            table = estimate.success
            key = "condition" if table.frame["condition"].n_unique() > 1 else "suite"
        title = f"Success rate by {key}"
        yield build_grouped_figure(f"{key}s", title, table, _RATE_COLUMN, key, palette)
    yield _build_outcome_figure(estimate, ranked)


def _build_outcome_figure(estimate: SuccessEstimate, ranked_totals: pl.DataFrame) -> Figure:
    count_columns = list(COUNT_COLUMN_BY_OUTCOME.values())
    groups, keys = ranked_totals, estimate.totals.keys
    if not estimate.totals_are_comparable:
        varying = find_varying_keys(estimate.success.frame, estimate.success.keys, "policy")
        keys = [key for key in varying if key != "condition" or "suite" not in varying]
        groups = estimate.success.frame.group_by(keys, maintain_order=True).agg(
            pl.col(count_columns).sum()
        )
    counts = (
        groups.head(MAX_ROW_COUNT)
        .select(*count_columns, _row=join_labels(keys))
        .unpivot(count_columns, index="_row", variable_name="outcome", value_name="runs")
        .with_columns(pl.col("outcome").replace(count_columns, list(COUNT_COLUMN_BY_OUTCOME)))
    )
    return build_outcome_figure(counts, groups.height)
