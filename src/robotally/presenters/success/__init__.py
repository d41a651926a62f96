"""The presenter of `success`."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from robotally.analyses.requirements import require_outcomes
from robotally.analyses.success import SuccessEstimate, estimate_success
from robotally.document.model import NextStep
from robotally.presenters.design import build_design_record, format_design_sentence
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation
from robotally.presenters.success.tables import build_task_view, build_views
from robotally.presenters.success.text import METHODS_TEXT, build_diagnostics, build_findings

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: SuccessEstimate) -> Presentation:
    totals = estimate.totals.frame
    ranked = totals.sort("rate", descending=True, nulls_last=True, maintain_order=True)
    has_rivals = totals["policy"].n_unique() > 1
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method={
            "interval": "Wilson, 95%",
            "errors": "counted as failures",
            "totals": "pooled",
            "design": build_design_record(estimate.design),
        },
        methods_text=f"{METHODS_TEXT} {format_design_sentence(estimate.design)}",
        next_steps=[
            NextStep("compare", {"metric": "success"}) if has_rivals else NextStep("check")
        ],
        build_task_view=partial(build_task_view, estimate),
        ranked_policies=ranked["policy"].to_list(),
    )


def _build_figures(estimate: SuccessEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.success.charts import build_figures

    return build_figures(estimate, context)


SPEC = AnalysisSpec(
    name="success",
    title="Success",
    question="How often does each policy succeed?",
    requirements=[require_outcomes],
    compute=estimate_success,
    present=_present_estimate,
    build_figures=_build_figures,
)
