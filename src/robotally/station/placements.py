"""Placements that the robot's trajectory shows, and that the operator has not tapped."""

from collections.abc import Sequence

import numpy as np

from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.signals import convert_signals
from robotally.storage.station.history import Run
from robotally.storage.station.trajectories import decode_signals
from robotally_client.fields import Signal
from robotally_client.station_protocol import TrajectoryUpload

_MAX_SPAN_S = 2 * 3600  # bounds the size of the detector's resampled grid
_DROP_TOLERANCE_S = 2.0


def detect_placements(upload: TrajectoryUpload, elapsed_s: float, tap_count: int) -> list[float]:
    """Return the times of the placements in a valid `upload`, in seconds from the run's start.

    Args:
        upload: Without `ee` and a gripper signal, no placement is detected.
        elapsed_s: The run's timer when the upload arrived.
        tap_count: The number of placements tapped so far, which helps to calibrate the gripper.
    """
    from robotally.kinematics.events.single import detect_episode_events  # slow to import

    signals = {}
    for name, (times, values) in decode_signals(upload).items():
        if (is_finite := np.isfinite(values).all(axis=1)).any():
            signals[name] = times[is_finite], values[is_finite]
    gripper_name: Signal = "fingers" if "fingers" in signals else "gripper"
    if gripper_name not in signals or "ee" not in signals:
        return []
    (times, ee), (gripper_times, gripper) = signals["ee"], signals[gripper_name]
    first_time = min(times[0], gripper_times[0])
    if (span_s := times[-1] - first_time) > _MAX_SPAN_S:
        return []
    segments = Segments(np.array([0, len(gripper)]))
    (opening,) = convert_signals({gripper_name: gripper.T}, segments, {})["gripper"]
    # Samples that were buffered and recorded in one go began before `first_sample_s`.
    start_s = min(upload.first_sample_s, max(elapsed_s - span_s, 0))
    detection = detect_episode_events(
        times - first_time + start_s,
        np.interp(times, gripper_times, opening),
        ee,
        delivered_count=tap_count,
    )
    return [round(event.time_s, 3) for event in detection.events if event.kind == "place"]


def find_untapped_placements(run: Run, detected_times: Sequence[float]) -> list[float]:
    """Return those of `detected_times` that no tap of the ended `run` accounts for.

    Each placement tap accounts for the nearest free detection however far away it is, so that a
    late tap is never counted twice. A drop tap accounts for a detection close to it.
    """
    tap_times = run.progress_times
    if run.end is None or len(tap_times) >= run.max_count:
        return []
    untapped = {time_s for time_s in detected_times if time_s <= run.end.time_s}
    unmatched_taps = set(range(len(tap_times)))
    pairs = ((abs(tap_times[i] - time_s), i, time_s) for i in unmatched_taps for time_s in untapped)
    for _, index, time_s in sorted(pairs):
        if index in unmatched_taps and time_s in untapped:
            unmatched_taps.remove(index)
            untapped.remove(time_s)
    drop_times = [tap.time_s for tap in run.valid_taps if tap.kind == "drop"]
    return sorted(t for t in untapped if all(abs(t - d) > _DROP_TOLERANCE_S for d in drop_times))
