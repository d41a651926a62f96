"""`robotally.report`."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from robotally.analyses.report.estimation import ReportOptions, estimate_report
from robotally.api.analysis import accept_reading_options, build_result
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE
from robotally.kinematics.metrics import MetricSelection
from robotally.presenters.registry import load_specs
from robotally.presenters.report import build_report_document, present_parts
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def report(
    *inputs: Episodes | Readable,
    by: str | Sequence[str] = (),
    baseline: str = BASELINE,
    reference: str | None = None,
    weights: Mapping[str, float] | str | Sequence[str] | None = None,
    metrics: MetricSelection = None,
    analysis_rate: float | None = None,
    as_published: bool = False,
    over: str | None = None,
    target_uph: float | None = None,
    reset_seconds: float = 0.0,
    recovery_seconds: float = 0.0,
    **options: Unpack[ReadOptions],
) -> Result:
    """Run every analysis that the data supports; `.save("report.html")` writes the page.

    Each option goes to the analyses that take it. By default, `reference` is a policy named
    "human" or "teleop".

    Args:
        by: Fields that split the result; commas may separate them.
        baseline: The name of the unperturbed condition.
        reference: The policy, usually a person, to which the others are related.
        weights: A production mix, as in {"towels": 3, "spoons": 1}; by default equal weights.
        metrics: Motion metrics by name, or "published" or "all".
        analysis_rate: The rate in Hz at which to measure motion, if lower than the recorded one.
        as_published: Whether to use the paper's statistics where robotally's differ.
        over: The axis of `trend`; by default a training step, strength, date or run order.
        target_uph: The units per hour for which `capacity` runs.
        reset_seconds: The operator's time after every run, for `capacity`.
        recovery_seconds: The operator's further time after a failed run, for `capacity`.

    Returns:
        A result whose `parts` are the results of the analyses, and whose tables are theirs,
        named as in "throughput.leaderboard".
    """
    specs = load_specs()
    report_options = ReportOptions(
        by=by,
        baseline=baseline,
        reference=reference,
        weights=weights,
        metrics=metrics,
        analysis_rate=analysis_rate,
        as_published=as_published,
        over=over,
        target_uph=target_uph,
        reset_seconds=reset_seconds,
        recovery_seconds=recovery_seconds,
    )
    estimate = estimate_report(read(*inputs, **options), specs, report_options)
    parts = present_parts(estimate, specs)
    return Result(
        build_report_document(estimate, parts, specs), parts=[build_result(part) for part in parts]
    )
