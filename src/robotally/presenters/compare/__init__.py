"""The presenter of `compare`."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from robotally.analyses.compare.estimation import CompareEstimate, estimate_comparison
from robotally.analyses.compare.metrics import MTBF
from robotally.analyses.requirements import MissingInput, require_outcomes, require_two_policies
from robotally.document.model import NextStep
from robotally.episodes.collection import Episodes
from robotally.presenters.compare.diagnostics import build_diagnostics
from robotally.presenters.compare.summary import build_summary_views
from robotally.presenters.compare.tables import build_task_view, build_views
from robotally.presenters.compare.text import build_findings
from robotally.presenters.design import build_design_record, format_design_sentence
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: CompareEstimate) -> Presentation:
    settings, gate, method = estimate.settings, estimate.gate_outcome, _build_method(estimate)
    noun = "units per hour" if settings.test.metric.name == "uph" else settings.test.metric.noun
    subject = f"the pairs won on {noun}" if settings.test.counts_wins else noun
    sentences = [
        f"Policies were compared on {subject} at a two-sided level of {settings.test.alpha:g} "
        f"({method['test']}; {method['correction']}).",
        format_design_sentence(estimate.design),
    ]
    if rate := estimate.measurement.get("analysis_rate_hz"):
        sentences.append(
            f"Motion was measured at {rate:.4g} Hz; jerk is the Euclidean norm of the third "
            "difference over the step cubed, with no filter."
        )
    passing_statuses = ("passed", "inconclusive") if settings.fail_on == "worse" else ("passed",)
    return Presentation(
        findings=build_findings(estimate),
        views=build_views(estimate),
        diagnostics=list(build_diagnostics(estimate)),
        method=method,
        methods_text=" ".join(sentences),
        next_steps=_suggest_next_steps(estimate),
        passed=gate.status in passing_statuses if gate else None,
        build_summary_views=partial(build_summary_views, estimate),
        build_task_view=partial(build_task_view, estimate),
        ranked_policies=estimate.ranking.frame["policy"].to_list() if estimate.ranking else (),
    )


def _build_method(estimate: CompareEstimate) -> dict[str, Any]:
    settings, pairs = estimate.settings, estimate.pairs
    test, margin = settings.test, settings.margin
    method = {
        "metric": test.metric.name,
        "unit": test.reported_metric.unit,
        "better": "higher" if test.reported_metric.higher_is_better else "lower",
        "alpha": test.alpha,
        "not_worse_by": margin.size if margin else None,
        "margin_is_relative": margin.is_relative if margin else None,
        "as_published": settings.as_published,
        **estimate.measurement,
        "test": "Newcombe's interval for the difference of class-balanced scores",
        "correction": "Bonferroni, across all pairs and splits",
        "horizon_s": estimate.horizon,
        "class_weights": settings.class_weights or "equal",
        "design": build_design_record(
            estimate.design,
            paired_on=pairs["paired_on"].drop_nulls().unique().sort().to_list(),
            family_size=int(max(pairs["_family_size"], default=1)),
        ),
    }
    if test.max_pairs is not None:
        method |= {"max_pairs": test.max_pairs, "test": "sequential, in the order of running"}
    if estimate.gate_outcome:
        method |= {"gate_status": estimate.gate_outcome.status, "fail_on": settings.fail_on}
    return method


def _suggest_next_steps(estimate: CompareEstimate) -> list[NextStep]:
    metric, unresolved = estimate.settings.test.metric, estimate.pairs.filter(verdict="unresolved")
    gate = estimate.gate_outcome
    if (
        unresolved.is_empty()
        or metric.source == "motion"
        or metric.name == MTBF
        or (gate and gate.status == "passed")
    ):
        return []
    options: dict[str, object] = {"policies": list(unresolved.select("a", "b").row(0))}
    if metric.source == "column":
        options["metric"] = metric.name
    return [NextStep("plan", options)]


def _require_outcomes_or_scores(episodes: Episodes) -> MissingInput | None:
    has_scores = "score" in episodes.table.columns and episodes.table["score"].count()
    return None if has_scores else require_outcomes(episodes)


def _build_figures(estimate: CompareEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.compare.charts import build_figures

    return build_figures(estimate)


SPEC = AnalysisSpec(
    name="compare",
    title="Comparison",
    question="Is one policy really better?",
    requirements=[require_two_policies, _require_outcomes_or_scores],
    compute=estimate_comparison,
    present=_present_estimate,
    build_figures=_build_figures,
)
