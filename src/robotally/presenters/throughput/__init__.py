"""The presenter of `throughput`."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

import polars as pl

from robotally.analyses.requirements import require_durations, require_item_counts
from robotally.analyses.throughput.estimation import ThroughputEstimate, estimate_throughput
from robotally.document.model import NextStep
from robotally.presenters.design import build_design_record
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation
from robotally.presenters.throughput.diagnostics import build_diagnostics
from robotally.presenters.throughput.tables import (
    build_mix_calculator,
    build_task_view,
    build_views,
)
from robotally.presenters.throughput.text import build_findings, build_methods_text

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: ThroughputEstimate) -> Presentation:
    leaderboard = estimate.leaderboard.frame
    ranked = leaderboard.sort("uph", descending=True, nulls_last=True, maintain_order=True)
    next_step = NextStep("report", {"output": "report.html"})
    if leaderboard.filter(pl.col("rank") <= 2)["policy"].n_unique() > 1:
        next_step = NextStep("compare", {"metric": "uph"})
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method={
            "protocol": "PhAIL v1.0",
            "class_weights": estimate.class_weights or "equal",
            "by": estimate.by_keys,
            "intervals": "95%, closed form with a pseudo-observation of weight 0.5",
            "design": build_design_record(estimate.design),
        },
        methods_text=build_methods_text(estimate),
        next_steps=[next_step],
        build_task_view=partial(build_task_view, estimate),
        ranked_policies=ranked["policy"].to_list(),
        build_mix_calculator=partial(build_mix_calculator, estimate),
    )


def _build_figures(estimate: ThroughputEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.throughput.charts import build_figures

    return build_figures(estimate, context)


SPEC = AnalysisSpec(
    name="throughput",
    title="Throughput",
    question="How much work gets done?",
    requirements=[require_item_counts, require_durations],
    compute=estimate_throughput,
    present=_present_estimate,
    build_figures=_build_figures,
    headline_count=4,
)
