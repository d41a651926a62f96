"""The presenter of `trend`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from robotally.analyses.trend.estimation import ALPHA, TrendEstimate, estimate_trend, require_axis
from robotally.presenters.design import build_design_record
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation
from robotally.presenters.trend.tables import build_views
from robotally.presenters.trend.text import build_diagnostics, build_findings, build_methods_text

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: TrendEstimate) -> Presentation:
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method={
            **estimate.measurement_method,
            "over": estimate.axis.field,
            "metric": estimate.metric.name,
            "alpha": ALPHA,
            "correction": "Bonferroni, over the slopes and all candidate change points",
            "design": build_design_record(estimate.design),
        },
        methods_text=build_methods_text(estimate),
    )


def _build_figures(estimate: TrendEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.trend.charts import build_figures

    return build_figures(estimate, context)


SPEC = AnalysisSpec(
    name="trend",
    title="Trend",
    question="Does the score change over training, strength or time?",
    requirements=[require_axis],
    compute=estimate_trend,
    present=_present_estimate,
    build_figures=_build_figures,
)
