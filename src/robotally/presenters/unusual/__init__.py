"""The presenter of the report's section on unusual episodes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from robotally.analyses.unusual import estimation
from robotally.analyses.unusual.estimation import UnusualEstimate
from robotally.core.text import format_count
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure


def _present_estimate(estimate: UnusualEstimate) -> Presentation:
    return Presentation(
        findings=[_format_finding(estimate)],
        method={
            "baseline": estimate.baseline,
            "judged_on": estimate.screened_metrics,
            "fewest_baseline_successes": estimation.MIN_BASELINE_SUCCESSES,
            "least_ratio": estimation.MIN_RATIO,
            "least_robust_deviations": estimation.MIN_ROBUST_DEVIATIONS,
        },
        methods_text=(
            f"A success is called unusual if it lies over {estimation.MIN_ROBUST_DEVIATIONS:g} "
            "robust standard deviations above the median of its policy's "
            f"{'baseline ' if estimate.baseline else ''}successes in that task, and has one more "
            f"regrasp or {estimation.MIN_RATIO:g} times the jerk or duration; this is a screen, "
            "not a test."
        ),
    )


def _format_finding(estimate: UnusualEstimate) -> str:
    count = estimate.unusual_episodes.frame.height
    if not estimate.has_typical_episode:
        return "No task has enough measured successes to say which are unusual."
    if not count:
        return "No success stands out from its policy's others in the same task."
    finding = (
        f"{count:,} of {format_count(estimate.success_count, 'success', 'successes')} moved "
        f"unusually for {'its' if count == 1 else 'their'} policy and task."
    )
    if count > estimation.MAX_TRACED_EPISODES:
        finding += (
            f" {estimation.MAX_TRACED_EPISODES} are drawn; the table unusual.episodes in CSV, XLSX "
            "and JSON has all."
        )
    return finding


def _build_figures(estimate: UnusualEstimate, context: ChartContext) -> Iterable[Figure]:
    from robotally.presenters.unusual.charts import build_figures

    return build_figures(estimate)


SPEC = AnalysisSpec(
    name="unusual",
    title="Unusual episodes",
    question="Which successes are worth watching?",
    compute=estimation.find_unusual_episodes,
    present=_present_estimate,
    build_figures=_build_figures,
    headline_count=0,
)
