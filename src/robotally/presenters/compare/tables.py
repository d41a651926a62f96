"""The table views of `compare`."""

import polars as pl

from robotally.analyses.compare.estimation import CompareEstimate
from robotally.document.tables import Column, TableView
from robotally.presenters.compare.formatting import (
    build_difference_column,
    build_score_column,
    format_title,
)
from robotally.presenters.labels import build_label_columns

_MAX_TERMINAL_ROW_COUNT = 15


def build_views(estimate: CompareEstimate) -> list[TableView]:
    """Return the ranking if there are several policies, then the pairs, then the classes."""
    runs, test, pairs = estimate.runs, estimate.settings.test, estimate.pairs
    metric, has_many_policies = test.reported_metric, len(set(runs.names)) > 2
    split_columns, title = build_label_columns(pairs, runs.by, *runs.by), format_title(metric)
    scores = [
        Column("name", "Policy"),
        Column("runs", "Runs", "count"),
        build_score_column(metric, "score", title),
    ]
    views = []
    if has_many_policies and estimate.ranking and estimate.ranking.frame["score"].count():
        columns = [
            *split_columns,
            Column("rank", "Rank", "count"),
            *scores,
            Column("groups", "Group"),
        ]
        caption = "Policies that share a group do not differ significantly."
        views.append(TableView("Ranking", estimate.ranking.frame, columns, caption))

    winner = pl.when(verdict="a").then("a").when(verdict="b").then("b")
    better = winner.otherwise(pl.col("verdict").str.replace("_", " "))
    caption = f"{'Higher' if metric.higher_is_better else 'Lower'} is better. Brackets are "
    caption += f"{100 * (1 - test.alpha):g}% intervals"
    caption += ", which hold for all rows together, as p does." if pairs.height > 1 else "."
    if "depends_on_errors" in pairs.columns and pairs["depends_on_errors"].any():
        better += pl.when("depends_on_errors").then(pl.lit("*")).otherwise(pl.lit(""))
        caption += " * depends on counting harness errors as failures."
    columns = [*split_columns, Column("a", "A"), Column("b", "B")]
    if not has_many_policies:
        heading = "{} won" if metric.counts_wins else "{}'s"
        columns += [
            build_score_column(metric, f"score_{s}", heading.format(s.upper())) for s in "ab"
        ]
    columns += [build_difference_column(metric), Column("p", "p", "p"), Column("_better", "Better")]
    is_detail = has_many_policies and pairs.height > _MAX_TERMINAL_ROW_COUNT
    views.append(TableView(title, pairs.with_columns(_better=better), columns, caption, is_detail))

    if estimate.gate and estimate.gate.frame.height > 1:
        columns = [*split_columns, Column("b", "Against"), Column("status", "Status")]
        columns.append(Column("more_runs", "More runs to pass", "count"))
        views.append(TableView("Gate", estimate.gate.frame, columns))
    if estimate.classes and (classes := estimate.classes.frame).height > runs.systems.height:
        columns = [*split_columns, *build_label_columns(classes, runs.class_keys), *scores]
        is_detail = classes.height > _MAX_TERMINAL_ROW_COUNT
        views.append(TableView("By class", classes, columns, detail=is_detail))
    return views


def build_task_view(estimate: CompareEstimate) -> TableView | None:
    """Return each policy's score on each class, the worst first."""
    if estimate.classes is None:
        return None
    (frame, keys), metric = estimate.classes, estimate.settings.test.metric
    columns = [*build_label_columns(frame, keys, "policy", "task"), Column("runs", "Runs", "count")]
    frame = frame.sort(metric.sign * pl.col("score"), nulls_last=True, maintain_order=True)
    return TableView(
        "By class", frame, [*columns, build_score_column(metric, "score", format_title(metric))]
    )
