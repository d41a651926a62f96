"""Add motion metrics to the episode table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.episodes.collection import Episodes
from robotally.kinematics.alignment import RELEASE_SPECS, may_end_differently, plan_alignment
from robotally.kinematics.columns import CLOCK_DURATION, SAMPLING_RATE
from robotally.kinematics.custom import compute_custom_metrics, infer_scale
from robotally.kinematics.diagnostics import build_diagnostics, summarize_rates
from robotally.kinematics.metrics import DURATION, METRICS, PUBLISHED_METRICS
from robotally.kinematics.spec import EpisodesFunction, MetricSpec, TrajectoryFunction
from robotally.kinematics.streaming import MeasurementPass


@dataclass(frozen=True)
class Measurement:
    """The metrics of some episodes.

    Attributes:
        table: The episode table, row for row, with one column for each metric and those of
            `kinematics.columns`.
        specs: The metrics, by name.
        diagnostics: The sampling rates, and what is missing or suspect in the signals.
        method: The JSON description of the measurement.
    """

    table: pl.DataFrame
    specs: Mapping[str, MetricSpec]
    diagnostics: Sequence[Diagnostic]
    method: Mapping[str, Any]

    @property
    def recorded_specs(self) -> list[MetricSpec]:
        """The metrics that at least one episode has."""
        return [spec for name, spec in self.specs.items() if self.table[name].count()]


def measure_episodes(
    episodes: Episodes,
    metrics: Iterable[str | MetricSpec] = PUBLISHED_METRICS,
    *,
    analysis_rate: float | None = None,
    align_ends: bool | None = False,
) -> Measurement:
    """Compute metrics for every episode, in one streaming pass.

    A metric is null if its signal was not recorded or the episode is too short.

    Args:
        episodes: The episodes to measure.
        metrics: Specs, or keys of `METRICS`.
        analysis_rate: The rate in Hz at which to differentiate; by default that of the slowest
            episode.
        align_ends: Whether to end each success at the gripper's final release. None does so if
            policies differ in whether they continue after it. Custom metrics get whole episodes.

    Raises:
        InputError: If a metric needs a clock and a trajectory has neither timestamps nor a rate,
            or if a trajectory fails an integrity check.
    """
    if analysis_rate is not None and not 0 < analysis_rate < np.inf:
        raise InputError(
            f"{format_option_name('analysis_rate')} must be positive, got {analysis_rate}.",
            "Give it in Hz.",
            code="invalid_analysis_rate",
        )
    specs = [METRICS[metric] if isinstance(metric, str) else metric for metric in metrics]
    checks_ends = align_ends or (align_ends is None and may_end_differently(episodes))
    measurement_pass = _run_cached_pass(
        episodes, [*specs, *RELEASE_SPECS] if checks_ends else specs, analysis_rate
    )
    tails, diagnostics = None, []
    if checks_ends and (
        alignment := plan_alignment(
            episodes.table, measurement_pass.columns, is_forced=bool(align_ends)
        )
    ):
        tails, diagnostics = alignment[0], [alignment[1]]
        measurement_pass = MeasurementPass(episodes, specs, analysis_rate, tails)
        measurement_pass.run()

    custom_columns = compute_custom_metrics(episodes, specs)
    specs = [
        infer_scale(s, custom_columns[s.name]) if s.name in custom_columns else s for s in specs
    ]
    for spec in specs:
        if isinstance(spec.compute, EpisodesFunction):
            custom_columns[spec.name], reasons = spec.compute.function(episodes)
            diagnostics += [reason for reason in reasons if reason not in diagnostics]
    columns = {spec.name: pl.lit(None, pl.Float64) for spec in specs if spec.signals}
    for name, values in (measurement_pass.columns | custom_columns).items():
        columns[name] = pl.lit(pl.Series(values, nan_to_null=True))
    expressions = {spec.name: spec.compute for spec in specs if isinstance(spec.compute, pl.Expr)}
    table = episodes.table.with_columns(**columns)
    table = table.with_columns(**{"duration_s": DURATION, **expressions})
    if tails is not None:
        # Without a rate a tail is in rows, and the duration up to the release is unknown.
        tail = pl.when(pl.col(SAMPLING_RATE).is_not_null() | pl.Series(tails == 0)).then(
            pl.Series(tails)
        )
        table = table.with_columns(pl.col("duration_s", CLOCK_DURATION) - tail)
    shared_rate = measurement_pass.analysis_rate
    method = {
        "metrics": [spec.name for spec in specs],
        "analysis_rate_hz": float(shared_rate) if np.isfinite(shared_rate) else None,
        "rates": summarize_rates(table),
        "jerk": "Euclidean norm of the third difference, over the step cubed; no filter",
        "initial_rows_left_out": int(measurement_pass.skips_initial_row.sum()),
        "ends_aligned": tails is not None,
    }
    diagnostics += build_diagnostics(table, episodes.sources, specs, method)
    diagnostics += measurement_pass.diagnostics
    return Measurement(table, {spec.name: spec for spec in specs}, diagnostics, method)


def _run_cached_pass(
    episodes: Episodes, specs: Sequence[MetricSpec], analysis_rate: float | None
) -> MeasurementPass:
    specs = [
        spec
        for spec in specs
        if not isinstance(spec.compute, TrajectoryFunction | EpisodesFunction)
    ]
    current, cached = MeasurementPass(episodes, specs, analysis_rate), episodes.cache.get(__name__)
    if specs and not (isinstance(cached, MeasurementPass) and current.reuse_results(cached)):
        current.run()
        if current.signals:
            episodes.cache[__name__] = current
    return current


def fill_durations(episodes: Episodes) -> Episodes:
    """Fill the null values of `duration_s` from the trajectories or the step counts."""
    if not episodes.table["duration_s"].null_count():
        return episodes
    durations = measure_episodes(episodes, ["duration_s"]).table["duration_s"]
    return replace(episodes, table=episodes.table.with_columns(durations))
