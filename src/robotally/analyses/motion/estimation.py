"""Measure every episode, and average over each policy's successes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from robotally.analyses.design import DesignSummary
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys, sort_by_labels
from robotally.analyses.motion.means import summarize_metrics
from robotally.analyses.motion.reference import compare_with_reference
from robotally.analyses.reference import resolve_reference
from robotally.core.errors import InputError
from robotally.core.options import format_command, format_options
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FIELDS, FILE, IDENTITY, IS_SUCCESS
from robotally.kinematics.measure import Measurement, measure_episodes
from robotally.kinematics.metrics import SINGLE_PASS_METRICS, MetricSelection, resolve_metrics
from robotally.kinematics.units import find_unit_conflict, get_metric_unit

_KEPT_FIELDS = ("variant", "start", "outcome", "video")


@dataclass(frozen=True, kw_only=True)
class MotionEstimate(Estimate):
    """The metrics of each episode, and their means by policy and the `by` fields."""

    episode_metrics: ResultTable  # the public table `episodes`
    summary: ResultTable  # means over successes
    all_episodes: ResultTable | None  # means over all episodes; only if none succeeded
    reference: ResultTable | None = None  # geometric means over tasks of `reference_tasks`
    reference_tasks: ResultTable | None = None  # ratios to the reference policy
    reference_distances: ResultTable | None = None  # distances to its nearest episode
    reference_policy: str | None
    measurement: Measurement
    units: Mapping[str, str]  # of the metrics that were recorded
    unit_conflicts: Mapping[str, str]  # by metric, why sources are not comparable
    design: DesignSummary

    @property
    def result_tables(self) -> dict[str, ResultTable]:
        tables = super().result_tables
        return {"episodes": tables.pop("episode_metrics"), **tables}


def estimate_motion(
    episodes: Episodes,
    *,
    by: str | Sequence[str] = (),
    metrics: MetricSelection = None,
    analysis_rate: float | None = None,
    reference: str | None = None,
    align_ends: bool | None = None,
) -> MotionEstimate:
    """Measure `metrics` (by default no events); see `robotally.motion` for the parameters."""
    specs = resolve_metrics(metrics, SINGLE_PASS_METRICS)
    reference = None if reference is None else resolve_reference(episodes, reference)
    episodes, by_keys = add_group_keys(episodes, by, "policy")
    keys = ["policy", *by_keys]
    measurement = measure_episodes(
        episodes, specs, analysis_rate=analysis_rate, align_ends=align_ends
    )
    require_recorded_metrics(measurement)
    table, sources, recorded = measurement.table, episodes.sources, measurement.recorded_specs
    conflicts = {s.name: text for s in recorded if (text := find_unit_conflict(table, sources, s))}

    is_success = table.select(IS_SUCCESS).to_series().to_numpy()
    summary, design = summarize_metrics(measurement, sources, keys, is_success, "successes")
    all_episodes = None
    if not is_success.any():
        every_row = np.ones(table.height, bool)
        all_episodes, design = summarize_metrics(measurement, sources, keys, every_row, "measured")

    extra_columns = [
        name for name in episodes.table.columns if name not in FIELDS and name[0] != "_"
    ]
    labels = dict.fromkeys([*IDENTITY, *keys, *_KEPT_FIELDS, *extra_columns])
    rows = table.select(
        *(name for name in labels if name not in measurement.specs), *measurement.specs
    )
    comparison = None
    if reference is not None:
        comparable = [
            spec for spec in recorded if spec.name not in conflicts and spec.scale == "ratio"
        ]
        comparison = compare_with_reference(episodes, measurement, comparable, keys, reference)
        rows = rows.with_columns(comparison.episode_distances)
    return MotionEstimate(
        episodes=episodes,
        episode_metrics=ResultTable(
            sort_by_labels(rows, IDENTITY), list(dict.fromkeys([*IDENTITY, *keys]))
        ),
        summary=summary,
        all_episodes=all_episodes,
        reference=comparison.ratios if comparison else None,
        reference_tasks=comparison.task_ratios if comparison else None,
        reference_distances=comparison.distances if comparison else None,
        reference_policy=reference,
        measurement=measurement,
        units={spec.name: get_metric_unit(table, sources, spec) for spec in recorded},
        unit_conflicts=conflicts,
        design=design,
    )


def require_recorded_metrics(measurement: Measurement) -> None:
    """Raise an `InputError` if no episode has a value of any metric."""
    if not measurement.recorded_specs:
        raise InputError(
            "There is no trajectory or duration from which these metrics can be computed.",
            f"Name the signals, as in {format_options(map={'ee': 'state[0:3]'})}; "
            f"{format_command('check')} lists the columns.",
            measurement.table.select(pl.min(FILE)).item(),
            code="nothing_to_measure",
        )
