"""The presenter of `check`."""

from robotally.analyses.check import CheckEstimate, estimate_check
from robotally.core.options import list_arguments
from robotally.document.model import NextStep
from robotally.presenters.check.tables import build_views
from robotally.presenters.check.text import build_diagnostics, build_findings, suggest_options
from robotally.presenters.spec import AnalysisSpec, Presentation

_PREFERRED_ANALYSES = ("robustness", "throughput", "motion", "success")


def _present_estimate(estimate: CheckEstimate) -> Presentation:
    ready = estimate.analyses.frame.filter("ready")["analysis"].to_list()
    options, advice = suggest_options(estimate)
    next_steps = [NextStep("check", options)] if options else []
    next_steps += [NextStep(name) for name in _PREFERRED_ANALYSES if name in ready][:1]
    return Presentation(
        findings=build_findings(estimate, ready),
        views=build_views(estimate),
        diagnostics=[*advice, *build_diagnostics(estimate)],
        method={**estimate.trajectory_check.method, "suggested_options": list_arguments(options)},
        next_steps=next_steps,
    )


SPEC = AnalysisSpec(name="check", title="Check", compute=estimate_check, present=_present_estimate)
