"""The presenter of `motion`."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from robotally.analyses.motion.estimation import MotionEstimate, estimate_motion
from robotally.analyses.requirements import require_trajectories
from robotally.document.model import NextStep
from robotally.presenters.design import build_design_record
from robotally.presenters.motion.tables import build_episode_columns, build_task_view, build_views
from robotally.presenters.motion.text import build_diagnostics, build_findings, format_methods
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: MotionEstimate) -> Presentation:
    method = {**estimate.measurement.method, "units": estimate.units}
    method["design"] = build_design_record(estimate.design)
    if estimate.reference_policy is not None:
        method["reference"] = estimate.reference_policy
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method=method,
        methods_text=format_methods(estimate),
        next_steps=[_choose_next_step(estimate)],
        build_task_view=partial(build_task_view, estimate),
        build_episode_columns=partial(
            build_episode_columns, estimate.measurement, estimate.episodes.sources
        ),
    )


def _choose_next_step(estimate: MotionEstimate) -> NextStep:
    table = estimate.episodes.table
    if table["condition"].n_unique() > 1:
        return NextStep("robustness")
    metrics = [name for name in ("jerk_mean", *estimate.units) if name in estimate.units]
    if table["policy"].n_unique() > 1 and estimate.all_episodes is None:
        return NextStep("compare", {"metric": metrics[0]})
    return NextStep("report", {"output": "report.html"})


def _build_figures(estimate: MotionEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.motion.charts import build_figures

    return build_figures(estimate, context)


SPEC = AnalysisSpec(
    name="motion",
    title="Motion",
    question="How smoothly does each policy move?",
    requirements=[require_trajectories],
    compute=estimate_motion,
    present=_present_estimate,
    build_figures=_build_figures,
)
