"""The presenter of `items`."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from robotally.analyses.items.estimation import ItemsEstimate, estimate_items
from robotally.analyses.requirements import require_durations, require_item_events, require_outcomes
from robotally.document.model import NextStep
from robotally.presenters.design import build_design_record, format_design_sentence
from robotally.presenters.items.diagnostics import build_diagnostics
from robotally.presenters.items.tables import build_task_view, build_views
from robotally.presenters.items.text import build_findings
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: ItemsEstimate) -> Presentation:
    curve = "Aalen-Johansen, with a drop or safety stop as a competing failure"
    if estimate.as_published:
        curve = "Kaplan-Meier, with a drop or safety stop as an event at infinite time"
    test = (
        "mean over classes of the largest gap between curves, against runs "
        f"{'pooled and redrawn' if estimate.as_published else 'permuted'} within each class; "
        "Bonferroni across all pairs"
    )
    has_rivals = len(set(estimate.runs.names)) > 1
    ranked = estimate.items.frame.sort("rmst_s", nulls_last=True, maintain_order=True)
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method={
            "protocol": "PhAIL per item (not v1.0)",
            "single_goal": estimate.is_single_goal,
            "item_limit_s": estimate.item_limit,
            "horizon_s": estimate.horizon,
            "reference": estimate.reference,
            "as_published": estimate.as_published,
            "curve": curve,
            "weights": "equal for each class",
            "intervals": "95%, clustered by run within each class",
            "test": test,
            "design": build_design_record(estimate.design),
        },
        methods_text=(
            f"Time to success was estimated by {curve}, up to {estimate.horizon:g} s, with classes "
            "weighted equally and 95% intervals clustered by run. Reliability and Speed count "
            f"items placed within {estimate.item_limit:g} s. Curves were tested by the {test}. "
            + format_design_sentence(estimate.design)
        ),
        next_steps=[NextStep("compare", {"metric": "time_to_success"})] if has_rivals else [],
        build_task_view=partial(build_task_view, estimate),
        ranked_policies=ranked["policy"].to_list(),
    )


def _build_figures(estimate: ItemsEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.items.charts import build_figures

    return build_figures(estimate, context.palette)


SPEC = AnalysisSpec(
    name="items",
    title="Time to success",
    question="How long does a success take?",
    requirements=[require_item_events, require_outcomes, require_durations],
    compute=estimate_items,
    present=_present_estimate,
    build_figures=_build_figures,
)
