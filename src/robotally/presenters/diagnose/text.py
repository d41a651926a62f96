"""The sentences of `diagnose`."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from robotally.analyses.diagnose.attribution import METRIC_BY_CAUSE
from robotally.analyses.diagnose.estimation import DiagnoseEstimate
from robotally.analyses.diagnose.failure_modes import OTHER_TAGS, UNTAGGED
from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_count, format_list
from robotally.document.formatting import format_cell, format_number, format_share
from robotally.document.model import Finding
from robotally.episodes.fields import IS_SUCCESS
from robotally.kinematics.events.closings import MIN_CARRY_DISTANCE_M, MIN_MISS_DURATION_S
from robotally.kinematics.events.diagnostics import (
    build_detection_diagnostics,
    compare_item_counts,
    describe_calibrations,
)
from robotally.kinematics.events.stalls import MAX_STALL_DISTANCE_M, MIN_STALL_DURATION_S
from robotally.presenters.design import describe_design
from robotally.presenters.diagnose.tables import CAUSE_LABELS, SHARE_COLUMN, get_unit
from robotally.presenters.labels import find_varying_keys, format_group_label

_MAX_FINDING_COUNT = 3  # of each type
_MIN_PHASE_SHARE = 0.5  # of a change, for a finding to name one phase
_MODE_PHRASES = {
    "never_moved": "the arm never moved",
    "never_closed": "the gripper never closed",
    "missed": "it ended with a missed grasp",
    "slipped": "the object slipped and was not picked up again",
    "placed_wrongly": "it released the object in the wrong place",
    "stalled": "it ended in a stall",
}
_EVENT_NOUNS = {"missed_grasps": "missed grasps", "slips": "slips", "stall_time_s": "stalls"}
_CHANGE_PHRASES = {  # for an increase and a decrease
    "duration_s": ("take {} longer", "take {} less"),
    "path_length": ("move the hand {} further", "move the hand {} less"),
    "gripper_travel": ("move the gripper {} more", "move the gripper {} less"),
}

type _Row = Mapping[str, Any]


def build_findings(estimate: DiagnoseEstimate) -> list[str]:
    """State the causes of changes, the commonest failure modes, and the events within successes."""
    explained, unexplained = _describe_changes(estimate)
    findings = [
        *explained[:_MAX_FINDING_COUNT],
        *list(_describe_failure_modes(estimate))[:_MAX_FINDING_COUNT],
        *_describe_recoveries(estimate),
        *unexplained[: max(_MAX_FINDING_COUNT - len(explained), 0)],
    ]
    if findings:
        return findings
    episodes = estimate.episode_events.frame
    if not episodes["picks"].count():
        return ["The recorded signals cannot show grasp events."]
    picks, misses, slips = (
        format_count(int(episodes[column].sum()), noun)
        for column, noun in [
            ("picks", "pick"),
            ("missed_grasps", "missed grasp"),
            ("slips", "slip"),
        ]
    )
    count = format_count(episodes["picks"].count(), "episode")
    return [f"{picks}, {misses} and {slips} were detected in {count}."]


def _describe_failure_modes(estimate: DiagnoseEstimate) -> Iterator[str]:
    keys = estimate.failure_modes.keys[:-2]
    is_named = ~pl.col("failure_mode").is_in(["unknown", UNTAGGED, OTHER_TAGS])
    modes = estimate.failure_modes.frame.filter(is_named, pl.col("count") > 0)
    modes = modes.sort("origin", "count", descending=[False, True], maintain_order=True)
    for row in modes.unique(keys, keep="first", maintain_order=True).iter_rows(named=True):
        phrase = f"the tag is {row['failure_mode']}"
        if row["origin"] == "detected":
            phrase = _MODE_PHRASES[row["failure_mode"]]
        yield Finding(
            f"In {row['count']:,} of {format_count(row['failures'], 'failure')} of "
            f"{format_group_label(row, keys)}, {phrase}: {format_cell(SHARE_COLUMN, row)}.",
            {key: row[key] for key in keys},
        )


def _describe_recoveries(estimate: DiagnoseEstimate) -> Iterator[str]:
    successes = estimate.episode_events.frame.filter(IS_SUCCESS).drop_nulls("picks")
    counts = successes.group_by("policy", maintain_order=True).agg(
        total=pl.len(),
        count=(pl.col("missed_grasps") + pl.col("slips") > 0).sum(),
        repicked=((pl.col("slips") > 0) & (pl.col("picks") > pl.col("slips"))).sum(),
    )
    counts = counts.filter(pl.col("count") > 0)
    for row in (
        counts.sort(pl.col("count") / pl.col("total"), maintain_order=True).tail(1).to_dicts()
    ):
        detail = ""
        if row["repicked"]:
            detail = f"; in {row['repicked']:,} it dropped the object and picked it up again"
        yield Finding(
            f"{row['policy']} missed a grasp or lost the object in {row['count']:,} of "
            f"{format_count(row['total'], 'success', 'successes')}{detail}.",
            {"policy": row["policy"]},
        )


def _describe_changes(estimate: DiagnoseEstimate) -> tuple[list[str], list[str]]:
    """Return a sentence for each changed cell: those with an event behind them, and the others."""
    if estimate.changes is None or estimate.attribution is None:
        return [], []
    changes, keys = estimate.changes.frame, estimate.changes.keys[:-1]
    labels = find_varying_keys(changes, keys[:-1], "policy")
    parts_by_cell = estimate.attribution.frame.rows_by_key([*keys, "metric"], named=True)
    sentences: tuple[list[tuple[float, str]], list[tuple[float, str]]] = [], []
    for cell, rows in changes.rows_by_key(keys, named=True, include_key=True).items():
        by_metric = {row["metric"]: row for row in rows}
        significant = [row for row in rows if row["significant"]]
        if not significant:
            continue
        row = min(significant, key=lambda r: (r["cause"] is None, r["metric"] not in _EVENT_NOUNS))
        subject = f"Under {row['condition']}, "
        successes = f"successes of {format_group_label(row, labels)}"
        if row["metric"] in _EVENT_NOUNS:
            noun = _EVENT_NOUNS[row["metric"]]
            text = f"{subject}{noun} {_describe_shares(row)} of the {successes}."
        else:
            parts = parts_by_cell.get((*cell, row["metric"]), [])
            unit = get_unit(estimate, row["metric"])
            amount = _format_amount(row["change"], unit)
            phrase = _CHANGE_PHRASES[row["metric"]][row["change"] < 0].format(amount)
            text = f"{subject}{successes} {phrase}"
            text += _explain_change(parts, by_metric, unit)
        is_unexplained = row["cause"] is None and row["metric"] not in _EVENT_NOUNS
        finding = Finding(text, dict(zip(keys, cell, strict=True)))
        sentences[is_unexplained].append((row["p"], finding))
    explained, unexplained = ([text for _, text in sorted(items)] for items in sentences)
    return explained, unexplained


def _explain_change(parts: list[Any], by_metric: Mapping[str, _Row], unit: str) -> str:
    parts = sorted(parts, key=lambda part: -part["share"])
    clauses = [
        f"{_format_amount(part['change'], unit)} {'of that ' * (part['share'] <= 1)}is "
        f"{CAUSE_LABELS[part['part']]}, which "
        f"{_describe_shares(by_metric[METRIC_BY_CAUSE[part['part']]])} of successes"
        for part in parts
        if part["is_cause"]
    ]
    if clauses:
        return f"; {', and '.join(clauses)}."
    phases = [part for part in parts if part["partition"] == "phase"]
    if not phases:
        return "."
    location = "no one phase holds most of that"
    if phases[0]["share"] >= _MIN_PHASE_SHARE:
        location = f"most of that is in the {phases[0]['part']} phase"
    return f"; {location}, and no detected event accounts for it."


def _describe_shares(row: _Row) -> str:
    before, after = row["baseline_episode_share"], row["episode_share"]
    verb = "rose" if after > before else "fell" if after < before else "went"
    return f"{verb} from {format_share(before, 0)} to {format_share(after, 0)}"


def _format_amount(value: float, unit: str) -> str:
    digits = 1 if abs(value) >= 1 else 2 if abs(value) >= 0.1 else 3
    return f"{format_number(abs(value), digits)} {unit}"


def build_diagnostics(estimate: DiagnoseEstimate) -> Iterator[Diagnostic]:
    """Yield what limits the events."""
    table, detection = estimate.episodes.table, estimate.detection
    yield from build_detection_diagnostics(table, detection)
    if detection.episodes["tracked_s"].count():
        yield Diagnostic(
            "events_detected",
            "Events are inferred from the gripper and hand signals, not observed. The detector's "
            "accuracy was measured in simulation only, so check a few against video.",
        )
    yield from describe_calibrations(detection)
    yield from compare_item_counts(table, detection.episodes["placements"])
    yield from (d for d in estimate.measurement.diagnostics if d.severity == "warning")
    yield from describe_design(estimate.design)


def build_method_record(estimate: DiagnoseEstimate) -> dict[str, Any]:
    """Return the detector's constants, as JSON values."""
    return {
        "min_carry_distance_m": MIN_CARRY_DISTANCE_M,
        "min_miss_duration_s": MIN_MISS_DURATION_S,
        "min_stall_duration_s": MIN_STALL_DURATION_S,
        "max_stall_distance_m": MAX_STALL_DISTANCE_M,
        "target": estimate.target._asdict() if estimate.target else "estimated for each task",
    }


def format_methods_text(estimate: DiagnoseEstimate) -> str:
    """Return a paragraph that a paper can quote."""
    shares = "Shares of failure modes have 95% Wilson intervals."
    if not estimate.detection.episodes["tracked_s"].count():
        return f"Failure modes were tagged by annotators. {shares}"
    definitions = [
        f"a pick carries an object {100 * MIN_CARRY_DISTANCE_M:g} cm or more",
        f"a missed grasp is a closing of {MIN_MISS_DURATION_S:g} s or more that carries nothing",
        "a slip is a loss with the gripper closed",
        f"a stall keeps the hand within {100 * MAX_STALL_DISTANCE_M:g} cm for "
        f"{MIN_STALL_DURATION_S:g} s or more",
    ]
    text = (
        "Events were detected from the measured gripper opening and the hand's position, "
        f"calibrated to each gripper: {format_list(definitions)}. {shares}"
    )
    if estimate.changes is not None:
        text += (
            " Changes of successes from the baseline were tested across tasks with van Elteren's "
            "test and Bonferroni's correction, and split exactly among phases."
        )
    return text
