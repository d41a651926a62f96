"""The presenter of `robustness`."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from robotally.analyses.requirements import (
    require_outcomes,
    require_perturbations,
    require_trajectories_or_durations,
)
from robotally.analyses.robustness.estimation import RobustnessEstimate, estimate_robustness
from robotally.document.model import NextStep
from robotally.presenters.design import build_design_record
from robotally.presenters.motion.tables import build_episode_columns
from robotally.presenters.robustness import text
from robotally.presenters.robustness.tables import build_task_view, build_views
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: RobustnessEstimate) -> Presentation:
    return Presentation(
        findings=text.build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(text.build_diagnostics(estimate)),
        method={
            **estimate.measurement.method,
            "baseline": estimate.study.baseline,
            "by": estimate.by_keys,
            "as_published": estimate.as_published,
            "test": text.TASK_TEST,
            "significance": text.CELL_TEST,
            "intervals": "95% Welch-t on the log ratio; Lee bounds for selection",
            "absolute_metrics": estimate.absolute_metrics,
            "design": build_design_record(
                estimate.design, tests=estimate.shifts.frame["p"].count()
            ),
        },
        methods_text=text.format_methods(estimate),
        next_steps=[NextStep("report", {"output": "report.html"})],
        build_task_view=partial(build_task_view, estimate),
        build_episode_columns=partial(
            build_episode_columns, estimate.measurement, estimate.episodes.sources
        ),
    )


def _build_figures(estimate: RobustnessEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.robustness.charts import build_figures

    return build_figures(estimate, context)


SPEC = AnalysisSpec(
    name="robustness",
    title="Under perturbation",
    question="Does a success still look the same when the scene changes?",
    requirements=[require_perturbations, require_outcomes, require_trajectories_or_durations],
    compute=estimate_robustness,
    present=_present_estimate,
    build_figures=_build_figures,
    headline_count=4,
)
