"""The presenter of `diagnose`."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from robotally.analyses.diagnose.estimation import (
    DiagnoseEstimate,
    estimate_diagnosis,
    require_trajectories_or_tags,
)
from robotally.document.model import NextStep
from robotally.presenters.design import build_design_record, format_design_sentence
from robotally.presenters.diagnose.tables import build_episode_columns, build_task_view, build_views
from robotally.presenters.diagnose.text import (
    build_diagnostics,
    build_findings,
    build_method_record,
    format_methods_text,
)
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: DiagnoseEstimate) -> Presentation:
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method={**build_method_record(estimate), "design": build_design_record(estimate.design)},
        methods_text=f"{format_methods_text(estimate)} {format_design_sentence(estimate.design)}",
        next_steps=[NextStep("report")],
        build_task_view=partial(build_task_view, estimate),
        build_episode_columns=partial(build_episode_columns, estimate),
    )


def _build_figures(estimate: DiagnoseEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.diagnose.charts import build_figures

    return build_figures(estimate, context)


SPEC = AnalysisSpec(
    name="diagnose",
    title="Diagnosis",
    question="How do episodes fail, and why did behaviour change?",
    requirements=[require_trajectories_or_tags],
    compute=estimate_diagnosis,
    present=_present_estimate,
    build_figures=_build_figures,
    headline_count=1,
)
