"""Detect each episode's events, and explain failures and changes by them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from robotally.analyses.design import DesignSummary
from robotally.analyses.diagnose.attribution import attribute_changes, split_totals
from robotally.analyses.diagnose.failure_modes import (
    IS_FAILURE,
    classify_failures,
    read_failure_tags,
    tabulate_failure_modes,
)
from robotally.analyses.diagnose.summaries import (
    compare_outcomes,
    summarize_events,
    summarize_phases,
)
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys, group_rows, sort_by_labels
from robotally.analyses.motion.means import build_design
from robotally.analyses.requirements import MissingInput, require_trajectories
from robotally.analyses.robustness.arms import Study, build_study
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_command, format_option_name, format_options
from robotally.episodes.batch import Floats
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, FILE, IDENTITY, KEY
from robotally.kinematics.events.detection import EVENT_METRICS, Detection, detect_events
from robotally.kinematics.events.phases import ADDITIVE_METRICS, PHASES
from robotally.kinematics.events.targets import TargetRegion
from robotally.kinematics.measure import Measurement, measure_episodes
from robotally.kinematics.metrics import (
    METRICS,
    PUBLISHED_METRICS,
    MetricSelection,
    resolve_metrics,
)
from robotally.kinematics.units import find_unit_conflict

_ROW = "_diagnosed_row"
_MAX_DURATION_ERROR = 0.2  # between the trajectory's span and the stated duration


@dataclass(frozen=True, kw_only=True)
class DiagnoseEstimate(Estimate):
    """The events of each episode and their summaries. docs/methods/diagnose.md has the columns."""

    events: ResultTable
    episode_events: ResultTable  # the public table `episodes`
    phases: ResultTable
    failure_modes: ResultTable
    summary: ResultTable  # by group and kind of event
    outcomes: ResultTable  # failures beside successes, by group and metric
    changes: ResultTable | None  # None without perturbed conditions
    attribution: ResultTable | None
    detection: Detection
    measurement: Measurement
    target: TargetRegion | None
    design: DesignSummary

    @property
    def result_tables(self) -> dict[str, ResultTable]:
        tables = super().result_tables
        return {"episodes" if n == "episode_events" else n: t for n, t in tables.items()}


def require_trajectories_or_tags(episodes: Episodes) -> MissingInput | None:
    """The trajectories are usable, or some failure has a `failure_mode`."""
    missing = require_trajectories(episodes)
    if missing and missing.code == "trajectories":
        has_tags = read_failure_tags(episodes.table).count()
        return (
            None if has_tags else missing._replace(description="trajectories or failure_mode tags")
        )
    return missing


def estimate_diagnosis(
    episodes: Episodes,
    *,
    baseline: str = BASELINE,
    by: str | Sequence[str] = (),
    metrics: MetricSelection = None,
    analysis_rate: float | None = None,
    target: str | Sequence[float] | None = None,
) -> DiagnoseEstimate:
    """Diagnose `episodes`; see `robotally.diagnose` for the parameters."""
    region = parse_target(target)
    if (missing := require_trajectories_or_tags(episodes)) and missing.code == "trajectories":
        raise InputError(
            "There is no trajectory from which to detect events, and no failure has a tag.",
            f"Name the signals, as in {format_options(map={'gripper': 'state[7]'})}, or the tags "
            f"with {format_options(map={'failure_mode': Placeholder('COLUMN')})}; "
            f"{format_command('check')} lists the columns.",
            episodes.table.select(pl.min(FILE)).item(),
            code="nothing_to_diagnose",
        )
    episodes, by_keys = add_group_keys(episodes, by, "policy")
    detection = detect_events(episodes, region)
    specs = [s for s in resolve_metrics(metrics, PUBLISHED_METRICS) if s.name not in EVENT_METRICS]
    specs += [METRICS[name] for name in ADDITIVE_METRICS if METRICS[name] not in specs]
    measurement = measure_episodes(episodes, specs, analysis_rate=analysis_rate)
    detected = detection.episodes
    table = measurement.table.with_columns(
        *detected.select(EVENT_METRICS),
        _tag=read_failure_tags(episodes.table),
        _detected_mode=classify_failures(episodes.table, detected),
        _has_grasps=detected["grasp_problem"].is_null(),
    )
    totals = _scale_totals(table, detection.phase_totals)
    parts = {name: split_totals(totals[:, index]) for index, name in enumerate(ADDITIVE_METRICS)}
    values_by_phase = {p: {n: parts[n]["phase", p] for n in ADDITIVE_METRICS} for p in PHASES}

    keys = ["policy", *by_keys]
    condition_keys = list(dict.fromkeys([*keys, "condition"]))
    group = group_rows(table, keys)[1]
    design = build_design(table, group)
    is_failure = table.select(IS_FAILURE.cast(pl.Float64)).to_series().to_numpy()
    effect = design.estimate_effect(is_failure, np.ones(table.height), group)
    comparable = [
        spec
        for spec in [*measurement.recorded_specs, *(METRICS[name] for name in EVENT_METRICS)]
        if not find_unit_conflict(table, episodes.sources, spec)
    ]
    attribution = None
    if detected["tracked_s"].count() and (study := _build_study(episodes, baseline, by_keys)):
        rows = study.episodes.table[_ROW].to_numpy()
        attribution = attribute_changes(study, table[rows], totals[rows])
    return DiagnoseEstimate(
        episodes=episodes,
        events=_list_events(episodes, detection, keys),
        episode_events=_list_episodes(table, detected, keys, values_by_phase),
        phases=summarize_phases(table, condition_keys, design, values_by_phase),
        failure_modes=tabulate_failure_modes(table, keys, design),
        summary=summarize_events(table, condition_keys, design),
        outcomes=compare_outcomes(table, keys, design, comparable),
        changes=attribution.changes if attribution else None,
        attribution=attribution.parts if attribution else None,
        detection=detection,
        measurement=measurement,
        target=region,
        design=design.summarize_effect(effect, is_failure, group),
    )


def parse_target(target: str | Sequence[float] | None) -> TargetRegion | None:
    """Convert x, y, z and a radius in m, as a sequence or separated by commas."""
    if target is None:
        return None
    try:
        region = TargetRegion(*map(float, target.split(",") if isinstance(target, str) else target))
    except TypeError, ValueError:
        region = None
    if region is None or not np.isfinite(region).all() or region.radius <= 0:
        raise InputError(
            f"{format_option_name('target')} must be x, y, z and a radius above 0, got {target!r}.",
            f"Give them in metres, as in {format_options(target='0.1,0.3,0.9,0.15')}.",
            code="invalid_target",
        )
    return region


@np.errstate(divide="ignore", invalid="ignore")
def _scale_totals(table: pl.DataFrame, totals: Floats) -> Floats:
    """Scale the phases of each episode so that they add up to its measured metrics."""
    measured = table.select(pl.col(ADDITIVE_METRICS).cast(pl.Float64)).to_numpy()
    tracked = totals.sum(axis=(2, 3))
    scale = np.where(tracked > 0, measured / tracked, 1 + 0 * measured)
    # A trajectory that covers only a part of the stated duration cannot split it.
    scale[np.abs(scale[:, 0] - 1) > _MAX_DURATION_ERROR, 0] = np.nan
    return np.asarray(totals * scale[:, :, None, None])


def _build_study(episodes: Episodes, baseline: str, by_keys: Sequence[str]) -> Study | None:
    """Pair the conditions with the baseline. Only an explicit `baseline` must be usable."""
    table = episodes.table.with_columns(pl.int_range(pl.len()).alias(_ROW))
    keys = [key for key in by_keys if key not in ("suite", "condition", "task")]
    try:
        return build_study(
            replace(episodes, table=table), baseline, keys, assume_independence=False
        )
    except InputError:
        if baseline != BASELINE:
            raise
        return None


def _list_events(episodes: Episodes, detection: Detection, keys: Sequence[str]) -> ResultTable:
    labels = list(dict.fromkeys([*IDENTITY, *keys]))
    table = episodes.table.select(KEY, *labels).with_columns(row=pl.int_range(pl.len()))
    annotated = episodes.events.join(table.select(KEY, "row"), on=KEY, maintain_order="left")
    parts = [
        annotated.select("row", "time_s", "kind", origin=pl.lit("annotated")),
        detection.events.with_columns(origin=pl.lit("detected")),
    ]
    events = pl.concat(parts, how="diagonal").sort("row", "time_s", maintain_order=True)
    frame = table.select(labels)[events["row"]].hstack(events.drop("row"))
    return ResultTable(frame, [*labels, "time_s", "kind", "origin"])


def _list_episodes(
    table: pl.DataFrame,
    detected: pl.DataFrame,
    keys: Sequence[str],
    values_by_phase: dict[str, dict[str, Floats]],
) -> ResultTable:
    labels = list(dict.fromkeys([*IDENTITY, *keys]))
    origin = pl.when(pl.col("_tag").is_not_null()).then(pl.lit("annotated"))
    frame = table.select(
        *labels,
        "outcome",
        "duration_s",
        *EVENT_METRICS,
        *(
            pl.when("_has_grasps")
            .then(pl.Series(v["duration_s"], nan_to_null=True))
            .alias(f"{phase}_s")
            for phase, v in values_by_phase.items()
        ),
        failure_mode=pl.coalesce("_tag", "_detected_mode"),
        failure_mode_origin=origin.when(pl.col("_detected_mode").is_not_null()).then(
            pl.lit("detected")
        ),
        detected_failure_mode="_detected_mode",
        reason=detected.select(pl.coalesce("grasp_problem", "hand_problem")).to_series(),
    )
    return ResultTable(sort_by_labels(frame, IDENTITY), labels)
