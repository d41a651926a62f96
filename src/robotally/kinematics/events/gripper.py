"""Calibrate to a gripper: its range, its polarity, its noise and the level at which it is empty."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.events.closings import (
    MIN_MISS_DURATION_S,
    Closings,
    broadcast_closings,
    find_closings,
)
from robotally.kinematics.events.commands import CommandRule, find_command_rule
from robotally.kinematics.events.tracks import RATE_HZ, Tracks, count_rows, find_first_rows

type GripperProblem = Literal["gripper_constant", "gripper_is_command", "empty_level_unknown"]

# Levels and widths are shares of the gripper's range.
_MIN_STROKE = 0.14
_MAX_RAW_NOISE = 0.003  # a standard deviation; a noisier signal is smoothed
_MAX_SMOOTHING_ROWS = 7
_MAX_EMPTY_THRESHOLD = 0.15  # above the lowest closing
_MIN_CLEARANCE = 0.003  # between a threshold and the closings on either side
_NARROW_CLEARANCE = 0.005
_WIDE_CLEARANCE = 0.05
_UNSEEN_EMPTY_MARGIN = 0.012  # below the lowest held level, if no closing was empty
_MAX_CREEP = 0.025
_MIN_OBJECT_SPREAD = 0.08
# These are shares of the open width, which requires that a signal of 0 is a width of 0.
_MAX_ZERO_WIDTH = 0.032
_MAX_EMPTY_WIDTH = 0.35
_COMMAND_LIMITS = (-1, 0, 1, 100, 255)


@dataclass(frozen=True)
class GripperCalibration:
    """How to interpret one gripper's signal. Levels are in the signal's unit.

    Attributes:
        open_level: The signal when the gripper is open.
        closed_level: The signal at the most closed state that was seen.
        noise: The standard deviation of the signal's noise, as a share of the range.
        empty_threshold: The share of the range below which the gripper holds nothing.
        is_empty_seen: Whether the gripper ever closed on nothing.
        command_rule: How to read the logged command, if there is one.
    """

    open_level: float
    closed_level: float
    noise: float
    empty_threshold: float = -_UNSEEN_EMPTY_MARGIN
    is_empty_seen: bool = False
    command_rule: CommandRule | None = None

    @property
    def is_closure(self) -> bool:
        """Whether the signal rises as the gripper closes."""
        return self.open_level < self.closed_level

    @property
    def smoothing_rows(self) -> int:
        """The odd width of the moving average."""
        return min(int((self.noise / _MAX_RAW_NOISE) ** 2 + 1) // 2 * 2 + 1, _MAX_SMOOTHING_ROWS)

    @property
    def min_stroke(self) -> float:
        """The smallest change of the normalized opening that is a closing or an opening."""
        return max(_MIN_STROKE, 8 * self.noise / float(np.sqrt(self.smoothing_rows)))

    def convert_to_signal(self, opening: float) -> float:
        """Convert a normalized opening to the signal's unit."""
        return self.closed_level + opening * (self.open_level - self.closed_level)

    def normalize(self, signal: Floats, segments: Segments) -> Floats:
        """Smooth `signal`, and scale it to 0 at `closed_level` and 1 at `open_level`."""
        opening = (signal - self.closed_level) / (self.open_level - self.closed_level)
        if self.smoothing_rows == 1:
            return opening
        rows, total = np.arange(len(opening)), np.zeros(len(opening))
        first, last = (
            np.repeat(r, segments.row_counts) for r in (segments.first_rows, segments.last_rows)
        )
        for lag in range(-(self.smoothing_rows // 2), self.smoothing_rows // 2 + 1):
            total += opening[np.clip(rows + lag, first, last)]
        return total / self.smoothing_rows


class Evidence(NamedTuple):
    """What is known of each episode of a calibration sample.

    Attributes:
        delivered_count: The number of objects that it is known to have delivered.
        task: Its task's index.
    """

    delivered_count: Ints
    task: Ints


def calibrate_gripper(tracks: Tracks, evidence: Evidence) -> GripperCalibration | GripperProblem:
    """Calibrate on the gripper signal of `tracks`, or return why it cannot show grasp events."""
    assert tracks.gripper is not None
    signal, segments = tracks.gripper, tracks.segments
    low, high = _estimate_limits(signal, segments)
    # The lower quartile of white noise's absolute second difference is 0.78 standard deviations.
    # At twice the sampling period, it is not reduced by the interpolation of a 10 Hz log.
    differences = np.abs(signal[4:] - 2 * signal[2:-2] + signal[:-4])
    noise = float(np.quantile(differences, 0.25)) / 0.78 if len(differences) else 0.0
    if high - low <= max(10 * noise, 0.05 * abs(high), 1e-9):
        return "gripper_constant"
    calibration = GripperCalibration(high, low, noise / (high - low))
    if _is_closure(calibration, signal, segments):
        calibration = replace(calibration, open_level=low, closed_level=high)
    opening = calibration.normalize(signal, segments)
    closings = find_closings(opening, segments, calibration.min_stroke)
    if _is_command(calibration, signal, closings):
        return "gripper_is_command"
    if tracks.command is not None:
        rule = find_command_rule(tracks.command, opening, closings)
        calibration = replace(calibration, command_rule=rule)
    # An episode may end at its success, soon after the grasp.
    min_duration = np.where(closings.is_truncated, 0.3, MIN_MISS_DURATION_S)
    is_long = closings.stop - closings.start >= min_duration * RATE_HZ
    if not is_long.any():
        return calibration
    # The minimum of a noisy signal is below its level.
    bias = 2 * calibration.noise / np.sqrt(calibration.smoothing_rows)
    closings = Closings._make(values[is_long] for values in closings)
    # Empty fingers may keep creeping, so a gap must also clear the level at which they arrive.
    is_near = opening <= broadcast_closings(
        closings.level + _MAX_CREEP, closings.start, len(opening)
    )
    arrival = find_first_rows(is_near, closings.start, closings.stop) + count_rows(0.3)
    arrival_levels = opening[np.minimum(arrival, closings.stop)]
    gaps = _list_gaps(
        np.append(closings.level + bias, np.minimum(arrival_levels, closings.level + _MAX_CREEP))
    )
    is_initial = closings.start - segments.first_rows[closings.episode] <= count_rows(0.1)
    return _find_empty_level(
        calibration, gaps, closings.level + bias, closings.episode, is_initial, evidence
    )


def _estimate_limits(signal: Floats, segments: Segments) -> tuple[float, float]:
    """Return the lowest and highest values that persist, so that a spike does not count."""
    lag = min(count_rows(0.15), len(signal) - 1)
    early, late = signal[: len(signal) - lag], signal[lag:]
    return float(np.maximum(early, late).min()), float(np.minimum(early, late).max())


def _is_closure(calibration: GripperCalibration, signal: Floats, segments: Segments) -> bool:
    """Return whether episodes start at the low level, and the signal returns to that level.

    A gripper that starts closed also starts low, but it does not return to that level when it
    closes on an object.
    """
    level = calibration.normalize(signal, segments)
    initial = np.median(level[segments.first_rows])
    if 0.25 < initial < 0.75:  # a simulator may reset the fingers halfway
        rows = np.minimum(segments.first_rows + count_rows(0.5), segments.last_rows)
        initial = np.median(level[rows])
    if initial > 0.5:
        return False
    dips = find_closings(level, segments, calibration.min_stroke)
    # A dip in an episode's first second is a gripper that moves to its initial state.
    is_late = dips.start - segments.first_rows[dips.episode] > count_rows(1.0)
    is_dip = is_late & (dips.stop - dips.start >= count_rows(1.0))
    is_partial = is_dip & (dips.level > initial + 0.1)
    episode_share = len(np.unique(dips.episode[is_partial])) / len(segments.row_counts)
    return bool(episode_share < 0.5 or is_partial.sum() < 0.3 * is_dip.sum())


def _is_command(calibration: GripperCalibration, signal: Floats, closings: Closings) -> bool:
    """Return whether every closing reaches one exact level, at once or at a command's limit."""
    tolerance = 1e-4 * abs(calibration.open_level - calibration.closed_level)
    is_at_limit = np.abs(signal - calibration.closed_level) <= tolerance
    is_long = closings.stop - closings.start >= count_rows(1.0)
    if not is_long.any() or np.mean(closings.level[is_long] < 1e-4) < 0.98:
        return False
    is_between = ~is_at_limit & (np.abs(signal - calibration.open_level) > tolerance)
    stroke_count = 2 * len(closings.start) - closings.is_truncated.sum()
    return bool(is_between.sum() <= stroke_count) or calibration.closed_level in _COMMAND_LIMITS


def _find_empty_level(
    calibration: GripperCalibration,
    gaps: list[tuple[float, float]],
    levels: Floats,
    episode: Ints,
    is_initial: Bools,
    evidence: Evidence,
) -> GripperCalibration | GripperProblem:
    """Choose the gap in the closings' `levels` that separates empty from held.

    A gap is rejected if episodes that delivered objects have too few closings above it. A closing
    that `is_initial` starts with its episode, before the hand can have reached an object.
    """

    def get_width(opening: float) -> float:
        """Return `opening` as a share of the open width, or NaN if the signal is not a width."""
        if calibration.is_closure or calibration.open_level <= 0:
            return np.nan
        width = calibration.convert_to_signal(opening) / calibration.open_level
        return width if width > -_MAX_ZERO_WIDTH else np.nan

    def count_closings(mask: Bools) -> Ints:
        return np.bincount(episode[mask], minlength=len(evidence.task))

    has_delivered = (evidence.delivered_count > 0) & (count_closings(levels < np.inf) > 0)
    accepted: list[tuple[int, float, float]] = []  # rank, clearance and threshold
    is_lowest_held = False
    for threshold, clearance in gaps:
        if not (is_below := levels < threshold).any():
            continue
        width = get_width(float(np.quantile(levels[is_below], 0.9)))
        has_below = count_closings(is_below) > 0
        is_unexplained = has_delivered & (count_closings(~is_below) < evidence.delivered_count)
        is_explained = has_delivered & ~is_unexplained
        # A closing below the gap is empty if its task's deliveries are all above the gap.
        explained, unexplained, visited = (
            np.bincount(evidence.task, mask) for mask in (is_explained, is_unexplained, has_below)
        )
        contradicting = (is_unexplained & has_below).sum()
        supporting = visited[explained > 4 * unexplained].sum()
        is_contradicted = contradicting > 0.25 * has_below.sum()
        is_lowest_held |= bool(is_contradicted)
        is_zero = width < _MAX_ZERO_WIDTH
        if is_initial[is_below].mean() > 0.8:
            accepted.append((3, clearance, threshold))
        elif is_contradicted:
            if is_zero:
                accepted.append((0, clearance, threshold))
        elif width > _MAX_EMPTY_WIDTH:
            is_lowest_held = True
        elif is_zero or (supporting and clearance > _WIDE_CLEARANCE):
            accepted.append((2, clearance, threshold))
        elif (supporting and clearance > _NARROW_CLEARANCE) or (
            clearance > _WIDE_CLEARANCE and not is_below.all()
        ):
            accepted.append((1, clearance, threshold))
    if accepted:
        return replace(calibration, empty_threshold=max(accepted)[2], is_empty_seen=True)
    if is_lowest_held or np.ptp(np.quantile(levels, [0.1, 0.9])) > _MIN_OBJECT_SPREAD:
        margin = _UNSEEN_EMPTY_MARGIN + 2 * calibration.noise
        return replace(calibration, empty_threshold=min(float(levels.min()), 0) - margin)
    return "empty_level_unknown"


def _list_gaps(levels: Floats) -> list[tuple[float, float]]:
    """Return each locally sparsest threshold near the lowest of `levels`, with its clearance.

    The clearance is the distance to the nearest level, ignoring a few as outliers.
    """
    levels = np.sort(levels)
    thresholds = levels[0] + np.linspace(0, _MAX_EMPTY_THRESHOLD, 151)[1:]
    below_counts = np.searchsorted(levels, thresholds)
    outlier_counts = np.minimum(below_counts, len(levels) - below_counts) // 12
    clearance = np.array(
        [
            np.partition(np.abs(levels - threshold), count)[count]
            for threshold, count in zip(thresholds, outlier_counts, strict=True)
        ]
    )
    padded = np.pad(clearance, 4)
    is_peak = clearance >= np.lib.stride_tricks.sliding_window_view(padded, 9).max(axis=1)
    is_gap = is_peak & (clearance >= _MIN_CLEARANCE)
    return list(zip(thresholds[is_gap].tolist(), clearance[is_gap].tolist(), strict=True))
