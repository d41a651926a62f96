"""The presenter of `plan`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from robotally.analyses.plan.estimation import PlanEstimate, estimate_plan
from robotally.analyses.plan.power_study import PowerStudyEstimate
from robotally.presenters.plan.power_study import present_power_study
from robotally.presenters.plan.tables import build_views
from robotally.presenters.plan.text import build_diagnostics, build_findings
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: PlanEstimate | PowerStudyEstimate) -> Presentation:
    if isinstance(estimate, PowerStudyEstimate):
        return present_power_study(estimate)
    target = estimate.target
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method={
            "power": target.power,
            "alpha": target.alpha,
            "family_size": estimate.family_size,
            "not_worse_by": target.margin.size if target.margin else None,
            "hours": estimate.hours,
            "run_seconds": estimate.time.run_seconds,
            "reset_seconds": estimate.time.reset_seconds,
            "simulation": "seeded; the rules of compare and SequentialTest, classes in turn",
        },
    )


def _build_figures(
    estimate: PlanEstimate | PowerStudyEstimate, context: ChartContext
) -> Iterable[Figure]:
    from robotally.presenters.plan.charts import build_figures

    return build_figures(estimate)


SPEC = AnalysisSpec(
    name="plan",
    title="Plan",
    question="How many runs will it take?",
    compute=estimate_plan,
    present=_present_estimate,
    build_figures=_build_figures,
)
