"""Run the analyses of a report, each on the episodes that support it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from robotally.analyses.estimate import Estimate
from robotally.analyses.reference import is_reference, resolve_reference
from robotally.analyses.report import gaps, subsets
from robotally.analyses.requirements import Analysis, MissingInput, find_missing_input
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, IS_LABELLED
from robotally.episodes.labels import find_label
from robotally.kinematics.metrics import MetricSelection, resolve_metrics

# None omits an analysis without comment.
type _Outcome = Estimate | MissingInput | None


@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    """The options of `robotally.report`."""

    by: str | Sequence[str]
    baseline: str
    reference: str | None
    weights: Mapping[str, float] | str | Sequence[str] | None
    metrics: MetricSelection
    analysis_rate: float | None
    as_published: bool
    over: str | None
    target_uph: float | None
    reset_seconds: float
    recovery_seconds: float


@dataclass(frozen=True, kw_only=True)
class ReportEstimate(Estimate):
    """The estimates of the analyses that ran, and what each of the others needs."""

    estimates: Mapping[str, Estimate]
    missing_inputs: Mapping[str, MissingInput]
    reference: str | None


@dataclass
class _Report:
    """Runs each analysis at most once, so that one may use the estimate of another."""

    episodes: Episodes
    analyses: Mapping[str, Analysis]
    options: ReportOptions
    outcomes: dict[str, _Outcome] = field(default_factory=dict)

    def get_estimate(self, name: str) -> Estimate | None:
        if name not in self.outcomes:
            self.outcomes[name] = _CUSTOM_RUNNERS.get(name, _run_with_defaults)(self, name)
        outcome = self.outcomes[name]
        return outcome if isinstance(outcome, Estimate) else None

    def find_missing_input(self, name: str) -> MissingInput | None:
        return find_missing_input(self.episodes, self.analyses[name].requirements)

    def compute_estimate(self, name: str, episodes: Episodes, **options: object) -> Estimate:
        return self.analyses[name].compute(episodes, by=self.options.by, **options)


def estimate_report(
    episodes: Episodes, analyses: Mapping[str, Analysis], options: ReportOptions
) -> ReportEstimate:
    """Run each of `analyses` that `episodes` support.

    An analysis runs in any case if an option was given for it, so that it refuses an option that
    cannot take effect.
    """
    resolve_metrics(options.metrics, ())  # rejects an unknown name, even if nothing is measured
    options = replace(options, reference=resolve_reference(episodes, options.reference))
    report = _Report(episodes, analyses, options)
    report.get_estimate("motion")  # first, since the other analyses reuse its measurements
    if not [name for name in analyses if report.get_estimate(name)]:
        # Its diagnostics list the fields that were read, and say how to name the outcome.
        report.outcomes["success"] = report.compute_estimate("success", episodes)
    outcomes = [(name, report.outcomes[name]) for name in analyses]
    return ReportEstimate(
        episodes=episodes,
        estimates={name: value for name, value in outcomes if isinstance(value, Estimate)},
        missing_inputs={name: value for name, value in outcomes if isinstance(value, MissingInput)},
        reference=options.reference,
    )


def _run_with_defaults(report: _Report, name: str) -> _Outcome:
    return report.find_missing_input(name) or report.compute_estimate(name, report.episodes)


def _run_success(report: _Report, name: str) -> _Outcome:
    return report.find_missing_input(name) or report.compute_estimate(
        name, report.episodes, reference=report.options.reference
    )


def _run_throughput(report: _Report, name: str) -> _Outcome:
    episodes, options = subsets.select_with_item_counts(report.episodes), report.options
    missing = report.find_missing_input(name) or gaps.find_untimed_files(episodes)
    if missing and not options.weights:
        return missing
    return report.compute_estimate(
        name, episodes, weights=options.weights, reference=options.reference
    )


def _run_items(report: _Report, name: str) -> _Outcome:
    episodes, options = subsets.select_with_durations(report.episodes), report.options
    motion = report.get_estimate("motion")
    motion_rows = motion.result_tables["episodes"].frame if motion else None
    missing = report.find_missing_input(name) or gaps.find_untimed_successes(episodes, motion_rows)
    has_reference = episodes.table.filter(IS_LABELLED, is_reference(options.reference)).height
    return missing or report.compute_estimate(
        name,
        episodes,
        reference=options.reference if has_reference else None,
        as_published=options.as_published,
    )


def _run_motion(report: _Report, name: str) -> _Outcome:
    options = report.options
    if options.analysis_rate is None and (missing := report.find_missing_input(name)):
        return missing
    episodes = subsets.select_with_trajectories(report.episodes)
    return report.compute_estimate(
        name, episodes, metrics=options.metrics, analysis_rate=options.analysis_rate
    )


def _run_robustness(report: _Report, name: str) -> _Outcome:
    options = report.options
    missing = report.find_missing_input(name) or gaps.find_missing_baseline_pairs(report.episodes)
    if missing and options.baseline == BASELINE:
        return missing
    return report.compute_estimate(
        name,
        report.episodes,
        baseline=options.baseline,
        metrics=options.metrics,
        analysis_rate=options.analysis_rate,
        as_published=options.as_published,
    )


def _run_diagnose(report: _Report, name: str) -> _Outcome:
    if report.find_missing_input(name):
        return None  # `motion` reports the same missing input
    options = report.options
    return report.compute_estimate(
        name,
        report.episodes,
        baseline=options.baseline,
        metrics=options.metrics,
        analysis_rate=options.analysis_rate,
    )


def _run_compare(report: _Report, name: str) -> _Outcome:
    episodes = subsets.select_with_item_counts(report.episodes)
    episodes = subsets.exclude_reference(episodes, report.options.reference)
    return (
        report.find_missing_input(name)
        or gaps.find_missing_rivals(episodes, report.options.by)
        or report.compute_estimate(name, episodes)
    )


def _run_unusual(report: _Report, name: str) -> _Outcome:
    motion = report.get_estimate("motion")
    if motion is None or report.get_estimate("success") is None:
        return None
    baseline = None
    if report.get_estimate("robustness"):
        baseline = find_label(report.options.baseline, report.episodes.table["condition"].unique())
    episodes = subsets.select_with_trajectories(report.episodes)
    return report.analyses[name].compute(episodes, motion, baseline)


def _run_trend(report: _Report, name: str) -> _Outcome:
    over, episodes = report.options.over, subsets.select_with_item_counts(report.episodes)
    if over is not None:
        return report.compute_estimate(name, episodes, over=over)
    if find_missing_input(episodes, report.analyses[name].requirements):
        return None
    try:
        return report.compute_estimate(name, episodes)
    except InputError as error:
        # Nobody asked for this axis, so a defect of it only omits the section.
        return MissingInput(error.code, f"a usable axis: {str(error).rstrip('.')}")


def _run_capacity(report: _Report, name: str) -> _Outcome:
    options = report.options
    if options.target_uph is None:
        if options.reset_seconds or options.recovery_seconds:
            cause = f"The times of the operator need {format_option_name('target_uph')}."
            raise InputError(cause, code="option_without_effect")
        return None
    return report.compute_estimate(
        name,
        subsets.select_with_item_counts(report.episodes),
        target_uph=options.target_uph,
        weights=options.weights,
        reset_seconds=options.reset_seconds,
        recovery_seconds=options.recovery_seconds,
    )


# The analyses that take a subset of the episodes, or more options than `by`.
_CUSTOM_RUNNERS: Mapping[str, Callable[[_Report, str], _Outcome]] = {
    "success": _run_success,
    "throughput": _run_throughput,
    "items": _run_items,
    "motion": _run_motion,
    "robustness": _run_robustness,
    "diagnose": _run_diagnose,
    "compare": _run_compare,
    "unusual": _run_unusual,
    "trend": _run_trend,
    "capacity": _run_capacity,
}
