"""The figure of `capacity`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.capacity import CapacityEstimate
from robotally.document.figure import Figure
from robotally.document.tables import Column
from robotally.presenters.charts.labels import MAX_ROW_COUNT, describe_truncation, join_labels
from robotally.presenters.charts.panels import build_interval_panel
from robotally.presenters.labels import find_varying_keys, format_heading
from robotally.presenters.spec import ChartContext


def build_figures(estimate: CapacityEstimate, context: ChartContext) -> Iterator[Figure]:
    """Yield the stations and operators of each policy, with a line to the cautious limit."""
    frame, keys = estimate.capacity
    reachable = frame.drop_nulls("stations")
    rows = reachable.head(MAX_ROW_COUNT)
    label = join_labels(find_varying_keys(rows, keys, "policy"))
    legend = context.palette.get_legend(rows["policy"].to_list())
    panels = [
        build_interval_panel(
            format_heading(name),
            rows.with_columns(pl.col(name).alias(f"{name}_low")),
            Column(name, format_heading(name), "count", interval=True),
            label,
            legend,
        )
        for name in ("stations", "operators")
        if rows[name].count()
    ]
    caption = "Lines extend to the count at the cautious limit."
    caption += describe_truncation(reachable.height, MAX_ROW_COUNT, "rows")
    yield Figure(
        "capacity", f"For {estimate.demand.target_uph:,g} units an hour", caption, panels, 2
    )
