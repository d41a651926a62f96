"""The figures of `diagnose`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.diagnose.estimation import DiagnoseEstimate
from robotally.analyses.estimate import ResultTable
from robotally.document.figure import Figure
from robotally.document.tables import Column
from robotally.presenters.charts.figures import build_grouped_figure
from robotally.presenters.diagnose.tables import MODE_LABEL
from robotally.presenters.spec import ChartContext

_FAILURE_SHARE = Column("share", "Share of failures", "share", 0, interval=True)
_EPISODE_SHARE = Column("share", "Share of episodes", "share", 0, interval=True)


def build_figures(estimate: DiagnoseEstimate, context: ChartContext) -> Iterator[Figure]:
    """Yield the shares of the failure modes, and of the episodes with each adverse event."""
    modes, palette = estimate.failure_modes, context.palette
    frame = modes.frame.filter(pl.sum("count").over("origin", "failure_mode") > 0)
    if frame.filter(pl.col("failure_mode") != "unknown").height:
        table = ResultTable(frame.with_columns(failure_mode=MODE_LABEL), modes.keys)
        yield build_grouped_figure(
            "failure_modes", "How episodes fail", table, _FAILURE_SHARE, "failure_mode", palette
        )
    frame = estimate.summary.frame.filter(
        pl.col("kind").is_in(["missed_grasp", "slip", "stall"]), pl.sum("count").over("kind") > 0
    ).drop_nulls("share")
    if frame.height:
        frame = frame.with_columns(pl.col("kind").str.replace("_", " "))
        row_key = "condition" if frame["condition"].n_unique() > 1 else "kind"
        table, title = ResultTable(frame, estimate.summary.keys), "Episodes with a detected event"
        yield build_grouped_figure("events", title, table, _EPISODE_SHARE, row_key, palette)
