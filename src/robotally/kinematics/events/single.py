"""Detect the events of one episode from plain arrays."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.events.detection import assemble_detection
from robotally.kinematics.events.detector import analyze_tracks
from robotally.kinematics.events.gripper import Evidence, GripperCalibration, calibrate_gripper
from robotally.kinematics.events.phases import PHASES
from robotally.kinematics.events.targets import TargetRegion
from robotally.kinematics.events.tracks import Resampler, Tracks, build_grid


class Event(NamedTuple):
    """One detected event. `kind` is one of `detector.EVENT_KINDS`; only a stall has a duration."""

    time_s: float
    kind: str
    duration_s: float | None


class Phase(NamedTuple):
    """An interval of one of `phases.PHASES`."""

    start_s: float
    stop_s: float
    name: str


@dataclass(frozen=True)
class EpisodeEvents:
    """The events and phases of one episode, in order of time.

    Attributes:
        grasp_problem: None, or the code of the reason why only stalls could be detected.
    """

    events: list[Event]
    phases: list[Phase]
    grasp_problem: str | None


def detect_episode_events(
    t: ArrayLike,
    gripper: ArrayLike | None,
    ee: ArrayLike | None = None,
    *,
    delivered_count: int = 0,
    calibration: GripperCalibration | None = None,
    target: TargetRegion | None = None,
) -> EpisodeEvents:
    """Detect the events of one episode. `detect_events` is more accurate, given more episodes.

    Args:
        t: Non-decreasing seconds, of shape (rows,). The times of events are on this clock.
        gripper: The measured opening or closure in any unit, of shape (rows,); finite.
        ee: The end effector's position in m, of shape (rows, 3); finite. Without it there are no
            placements or stalls.
        delivered_count: The number of objects known to have been delivered, which aids calibration.
        calibration: That of other episodes of this gripper. By default this episode's is used.
        target: Where objects must be delivered. By default it is estimated from the releases.
    """
    times = np.asarray(t, np.float64)
    if len(times) < 2:
        return EpisodeEvents([], [], "no_trajectory")
    grid = build_grid(times[-1:] - times[:1])
    resampler = Resampler(times, Segments(np.array([0, len(times)])), times[:1], grid)
    zero = np.zeros(1, np.int64)
    tracks = Tracks(
        zero,
        grid,
        None if gripper is None else resampler.resample(np.reshape(gripper, (1, -1)))[0],
        None if ee is None else resampler.resample(np.transpose(ee)),
    )
    problem = None
    if calibration is None and gripper is not None:
        outcome = calibrate_gripper(tracks, Evidence(zero + delivered_count, zero))
        calibration, problem = (None, outcome) if isinstance(outcome, str) else (outcome, None)
    base = pl.DataFrame({"success_count": 0, "task": 0, "calibration": 0}).with_columns(
        grasp_problem=pl.lit(problem, pl.String)
    )
    detection = assemble_detection(base, [analyze_tracks(tracks, calibration)], {}, target)
    events = detection.events.select(pl.col("time_s") + times[0], "kind", "duration_s")
    starts = detection.phase_starts.select(pl.col("start") + times[0], "subphase")
    return EpisodeEvents(
        [Event(*row) for row in events.rows()],
        list_phases(starts, float(times[-1])),
        detection.episodes["grasp_problem"].item(),
    )


def list_phases(phase_starts: pl.DataFrame, end_s: float) -> list[Phase]:
    """Convert one episode's rows of `Detection.phase_starts` to intervals up to `end_s`."""
    starts = phase_starts["start"].to_list()
    return [
        Phase(start, stop, PHASES[min(subphase, len(PHASES) - 1)])
        for start, stop, subphase in zip(
            starts, [*starts[1:], end_s], phase_starts["subphase"], strict=False
        )
        if stop > start
    ]
