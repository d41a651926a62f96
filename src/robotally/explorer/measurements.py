"""What the explorer computes once for all episodes: metrics, events and phases."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from robotally.analyses.diagnose.failure_modes import classify_failures
from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import KEY
from robotally.kinematics.events.detection import EVENT_METRICS, Detection, detect_events
from robotally.kinematics.events.diagnostics import describe_problem
from robotally.kinematics.events.single import list_phases
from robotally.kinematics.measure import Measurement, measure_episodes
from robotally.kinematics.spec import MetricSpec
from robotally.kinematics.units import get_metric_unit

MEASURED_ROW = "_measured_row"  # an episode's row in `Measurements.episodes`


@dataclass(frozen=True)
class Measurements:
    """The metrics and events of `episodes`. Either is None if the signals do not allow it."""

    episodes: Episodes
    motion: Measurement | None
    detection: Detection | None
    diagnostics: Sequence[Diagnostic]

    @property
    def analysis_rate(self) -> float | None:
        """The rate in Hz at which speeds are computed, if there is a shared one."""
        return self.motion.method["analysis_rate_hz"] if self.motion else None

    def get_unit(self, spec: MetricSpec) -> str:
        """Return the unit of the metric `spec`; empty if it was not measured."""
        if self.motion is None or spec not in self.motion.recorded_specs:
            return ""
        return get_metric_unit(self.motion.table, self.episodes.sources, spec)

    def classify_failures(self, table: pl.DataFrame) -> pl.Series:
        """Return the detected failure mode of each row of `table`, given its current outcome."""
        if self.detection is None:
            return pl.repeat(None, table.height, dtype=pl.String, eager=True)
        return classify_failures(table, self.detection.episodes[table[MEASURED_ROW]])

    def list_events(self, row: int) -> list[dict[str, Any]]:
        """Return time_s, kind and origin of each event of the episode `row`, in order of time."""
        annotated = self.episodes.events.filter(pl.col(KEY) == self.episodes.table[KEY][row])
        parts = [annotated.select("time_s", "kind", origin=pl.lit("annotated"))]
        if self.detection is not None:
            detected = self.detection.events.filter(row=row)
            parts.append(detected.select("time_s", "kind", origin=pl.lit("detected")))
        return pl.concat(parts, how="vertical_relaxed").sort("time_s").to_dicts()

    def describe_missing_grasps(self, row: int) -> str | None:
        """Return why no grasp could be detected in the episode `row`, if that is so."""
        problem = self.detection and self.detection.episodes["grasp_problem"][row]
        return f"No grasps or phases: {describe_problem(problem)}." if problem else None

    def list_phases(self, row: int) -> list[dict[str, Any]]:
        """Return start_s, stop_s and name of each phase of the episode `row`."""
        if self.detection is None:
            return []
        end_s = self.detection.episodes["tracked_s"][row] or 0
        phases = list_phases(self.detection.phase_starts.filter(row=row), end_s)
        return [phase._asdict() for phase in phases]


def measure_for_explorer(episodes: Episodes, specs: Sequence[MetricSpec]) -> Measurements:
    """Measure `episodes`. Faulty signals give a warning, so that they can still be inspected."""
    motion = detection = None
    try:
        motion = measure_episodes(episodes, [s for s in specs if s.name not in EVENT_METRICS])
        if any(source.trajectories for source in episodes.sources):
            detection = detect_events(episodes)
        diagnostics = motion.diagnostics
    except InputError as error:
        missing = "detected events" if motion else "motion metrics or detected events"
        message = f"There are no {missing}. {error}"
        diagnostics = [Diagnostic(error.code, message, severity="warning")]
    return Measurements(episodes, motion, detection, diagnostics)
