"""The figures of `throughput`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.throughput.estimation import ThroughputEstimate
from robotally.document.figure import Figure
from robotally.document.style import Palette
from robotally.presenters.charts.figures import (
    INTERVAL_CAPTION,
    build_grouped_figure,
    build_outcome_figure,
)
from robotally.presenters.charts.labels import MAX_ROW_COUNT, describe_truncation, join_labels
from robotally.presenters.charts.panels import build_interval_panel
from robotally.presenters.labels import find_varying_keys
from robotally.presenters.spec import ChartContext
from robotally.presenters.throughput.tables import COMPLETION_COLUMN, MTBF_COLUMN, UPH_COLUMN

_COLUMN_BY_PANEL_TITLE = {
    "Work done": UPH_COLUMN,
    "Items completed": COMPLETION_COLUMN,
    "Time between failures": MTBF_COLUMN,
}


def build_figures(estimate: ThroughputEstimate, context: ChartContext) -> Iterator[Figure]:
    """Yield the leaderboards, the classes and, unless `success` draws them, the outcomes."""
    (leaderboard, keys), palette = estimate.leaderboard, context.palette
    label = join_labels(find_varying_keys(leaderboard, keys, "policy"))
    # A leaderboard with one ranked policy says less than the one over the shared classes.
    if leaderboard["uph"].count() >= (2 if estimate.shared_leaderboard else 1):
        yield _build_leaderboard_figure("leaderboard", "Leaderboard", leaderboard, label, palette)
    if shared := estimate.shared_leaderboard:
        title = "Leaderboard over the classes that all share"
        yield _build_leaderboard_figure("shared_leaderboard", title, shared.frame, label, palette)
    if estimate.classes.frame["task"].n_unique() > 1:
        title = "Units per hour by class"
        yield build_grouped_figure("classes", title, estimate.classes, UPH_COLUMN, "task", palette)
    if "success" not in context.estimates:
        rows = leaderboard.head(MAX_ROW_COUNT).select(_row=label)
        counts = estimate.outcomes.frame.with_columns(_row=label)
        counts = rows.join(counts, on="_row", maintain_order="left")
        yield build_outcome_figure(counts, leaderboard.height)


def _build_leaderboard_figure(
    name: str, title: str, leaderboard: pl.DataFrame, label: pl.Expr, palette: Palette
) -> Figure:
    best = leaderboard.head(MAX_ROW_COUNT)
    legend = palette.get_legend(best["policy"].to_list())
    reference = leaderboard.filter(pl.col("policy").eq_missing(palette.reference))["uph"]
    reference_uph = reference.drop_nulls()[0] if reference.count() == 1 else None
    panels = [
        build_interval_panel(
            panel_title,
            best,
            column,
            label,
            legend,
            reference_value=reference_uph if column is UPH_COLUMN else None,
        )
        for panel_title, column in _COLUMN_BY_PANEL_TITLE.items()
    ]
    caption = f"Further right is better. {INTERVAL_CAPTION}"
    if reference_uph is not None:
        caption += f" The dashed line is the reference, {palette.reference}."
    if best["uph"].null_count():
        caption += " A policy that lacks a class has no score."
    caption += describe_truncation(leaderboard.height, MAX_ROW_COUNT, "rows")
    return Figure(name, title, caption, panels, 3)
