"""The presenter of `capacity`."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING

from robotally.analyses.capacity import CapacityEstimate, estimate_capacity
from robotally.analyses.requirements import require_durations, require_item_counts
from robotally.presenters.capacity.tables import build_views
from robotally.presenters.capacity.text import build_diagnostics, build_findings, build_methods_text
from robotally.presenters.design import build_design_record
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: CapacityEstimate) -> Presentation:
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method={
            **asdict(estimate.demand),
            "class_weights": estimate.class_weights,
            "queue": "closed, first come first served; waiting simulated from the runs, seeded",
            "design": build_design_record(estimate.design),
        },
        methods_text=build_methods_text(estimate),
        ranked_policies=estimate.capacity.frame["policy"].to_list(),
    )


def _build_figures(estimate: CapacityEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.capacity.charts import build_figures

    return build_figures(estimate, context)


SPEC = AnalysisSpec(
    name="capacity",
    title="Capacity",
    question="How many stations and operators does the target take?",
    requirements=[require_item_counts, require_durations],
    compute=estimate_capacity,
    present=_present_estimate,
    build_figures=_build_figures,
    headline_count=1,
)
