"""The sentences of `motion`."""

from collections.abc import Iterator, Mapping

import polars as pl

from robotally.analyses.motion.estimation import MotionEstimate
from robotally.analyses.motion.reference import PATH_POINT_COUNT
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_count, format_list
from robotally.document.formatting import format_cell, format_number
from robotally.document.model import Finding
from robotally.episodes.fields import IS_LABELLED
from robotally.kinematics.measure import Measurement
from robotally.kinematics.units import UNKNOWN_UNIT
from robotally.presenters.design import describe_design, format_design_sentence
from robotally.presenters.labels import format_group_label
from robotally.presenters.motion.tables import RATIO_COLUMN

_MAX_GROUP_COUNT = 4
_HEADLINE_METRICS = ("duration_s", "jerk_mean", "joint_jerk_mean")
_MIN_CONTRAST_RATIO = 1.2


def build_findings(estimate: MotionEstimate) -> list[str]:
    """State the ratios to the reference or the largest contrast, and each group's main means."""
    table = estimate.all_episodes or estimate.summary
    count_column = "measured" if estimate.all_episodes else "successes"
    nouns = ("episode", "episodes") if estimate.all_episodes else ("success", "successes")
    names = [n for n in dict.fromkeys([*_HEADLINE_METRICS, *estimate.units]) if n in estimate.units]
    findings = [*_describe_ratios(estimate)] or [*_describe_largest_contrast(estimate)]
    for row in table.frame.filter(pl.col(count_column) > 0).head(_MAX_GROUP_COUNT).to_dicts():
        means = format_list(
            f"{estimate.measurement.specs[name].noun} is {format_number(row[name], None)} "
            f"{estimate.units[name]}".strip()
            for name in names[:2]
            if row[name] is not None
        )
        findings.append(
            f"Over {format_group_label(row, table.keys)}'s "
            f"{format_count(row[count_column], *nouns)}, {means or 'nothing could be measured'}."
        )
    return findings


def build_diagnostics(estimate: MotionEstimate) -> Iterator[Diagnostic]:
    """Yield what limits the means."""
    table = estimate.episodes.table
    yield from estimate.measurement.diagnostics
    yield from describe_unit_conflicts(estimate.unit_conflicts)
    if estimate.all_episodes:
        cause = "succeeded"
        if not table.select(IS_LABELLED.any()).item():
            cause = f"is labelled (see {format_option_name('labels')})"
        yield Diagnostic(
            "no_successes",
            f"No episode {cause}, so the means are over all episodes, not over successes.",
        )
    if (count := table["condition"].n_unique()) > 1 and "condition" not in estimate.summary.keys:
        yield Diagnostic(
            "conditions_pooled",
            f"The means pool {count} conditions; {format_options(by='condition')} separates them.",
            values={"condition_count": count},
        )
    if names := [name for name, unit in estimate.units.items() if unit.startswith(UNKNOWN_UNIT)]:
        example = format_options(units={"ee": "m", "joints": "deg"})
        idle = " Idle share assumes metres." if "path_length" in names else ""
        yield Diagnostic(
            "unknown_units",
            f'"{UNKNOWN_UNIT}" are the file\'s own; declare them as in {example}.{idle}',
            values={"metrics": names},
        )
    yield from describe_design(estimate.design)


def describe_unit_conflicts(conflicts: Mapping[str, str]) -> Iterator[Diagnostic]:
    """Describe `conflicts`, which maps a metric to why its sources are not comparable."""
    for reason in dict.fromkeys(conflicts.values()):
        names = [name for name in conflicts if conflicts[name] == reason]
        yield Diagnostic(
            "unit_conflict",
            f"Sources cannot be compared or averaged on {format_list(names)}: {reason}",
            values={"metrics": names},
        )


def format_methods(estimate: MotionEstimate) -> str:
    """Return the methods paragraph."""
    sentences = [
        "Each episode's motion metrics were averaged over successes, where there were any.",
        format_design_sentence(estimate.design),
        format_measurement_methods(estimate.measurement),
    ]
    if estimate.reference_policy is not None:
        sentences.append(
            f"Ratios to {estimate.reference_policy} are geometric means over tasks. Path distances "
            f"are Euclidean, between {PATH_POINT_COUNT} points at equal arc length."
        )
    return " ".join(filter(None, sentences))


def format_measurement_methods(measurement: Measurement) -> str:
    """Return the sentences on how motion was measured; empty if no rate was used."""
    if not (rate := measurement.method["analysis_rate_hz"]):
        return ""
    alignment = " Successes end at the gripper's release." * measurement.method["ends_aligned"]
    return (
        f"Motion was measured at {rate:.4g} Hz; jerk is the Euclidean norm of the third difference "
        f"over the step cubed, with no filter.{alignment}"
    )


def _describe_ratios(estimate: MotionEstimate) -> Iterator[str]:
    """State each group's most extreme ratio to the reference."""
    if estimate.reference is None:
        return
    specs, keys = estimate.measurement.specs, [k for k in estimate.reference.keys if k != "metric"]
    rows = estimate.reference.frame.filter(pl.col("ratio").is_finite())
    rows = rows.sort(pl.col("ratio").log().abs(), descending=True, maintain_order=True)
    for row in (
        rows.unique(keys, keep="first", maintain_order=True)
        .head(_MAX_GROUP_COUNT)
        .fill_nan(None)
        .to_dicts()
    ):
        yield (
            f"{format_group_label(row, keys)} differs most from {estimate.reference_policy} in "
            f"{specs[row['metric']].noun}, with a ratio of {format_cell(RATIO_COLUMN, row)} over "
            f"{format_count(row['tasks'], 'task')}."
        )


def _describe_largest_contrast(estimate: MotionEstimate) -> Iterator[str]:
    """State the largest ratio between policies that ran the same tasks and conditions.

    Their intervals must be apart by `_MIN_CONTRAST_RATIO`, which chance does not produce.
    """
    if list(estimate.summary.keys) != ["policy"]:
        return
    settings = estimate.episodes.table.select("policy", "suite", "task", "condition").unique()
    settings = settings.group_by("policy").agg(_settings=pl.struct(pl.all()).hash().sort())
    summary, contrasts = estimate.summary.frame.join(settings, on="policy"), []
    for name in estimate.units.keys() - estimate.unit_conflicts.keys():
        rows = summary.filter(pl.col(f"{name}_low") > 0).sort(name, "policy")
        for group in (
            rows.partition_by("_settings")
            if estimate.measurement.specs[name].scale == "ratio"
            else ()
        ):
            low, high = group.row(0, named=True), group.row(-1, named=True)
            if high[f"{name}_low"] > _MIN_CONTRAST_RATIO * low[f"{name}_high"]:
                contrasts.append((high[name] / low[name], name, high["policy"], low["policy"]))
    if contrasts:
        ratio, name, high_policy, low_policy = max(contrasts)
        yield Finding(
            f"Among successes, {high_policy}'s {estimate.measurement.specs[name].noun} is "
            f"{format_number(ratio)} times {low_policy}'s.",
            {"policy": high_policy, "metric": name},
        )
