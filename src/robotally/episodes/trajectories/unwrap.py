"""Unwrap joint angles that were logged modulo one turn."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotally.episodes.batch import Coordinates
from robotally.episodes.trajectories.segments import Segments

_RADIAN_PERIOD = 2 * np.pi
_OTHER_PERIODS = (360.0, 4096.0)  # degrees, and the ticks of a 12-bit encoder
_MIN_WRAP_STEP = 0.75  # periods
_NOISE_MARGIN = 0.05  # periods by which noise may take a wrapped angle outside its range


def unwrap_joints(joints: Coordinates, segments: Segments, *, is_radians: bool) -> Coordinates:
    """Remove the jumps of one turn from `joints`, of shape (joints, rows).

    A joint has wrapped if, within an episode, it stays in [-P/2, P/2] or in [0, P], and one step
    covers over three quarters of the period P. Unless `is_radians`, P may be a turn in radians,
    degrees or encoder ticks. A joint that has not wrapped is not copied.
    """
    ranges = (float(np.fmax.reduce(angle)) - float(np.fmin.reduce(angle)) for angle in joints)
    if not any(extent > _MIN_WRAP_STEP * _RADIAN_PERIOD for extent in ranges):
        return joints
    minima = np.array([np.fmin.reduceat(angle, segments.first_rows) for angle in joints], float)
    maxima = np.array([np.fmax.reduceat(angle, segments.first_rows) for angle in joints], float)
    may_be_radians = is_radians | (np.fmax.reduce(np.fmax(maxima, -minima)) < 2 * _RADIAN_PERIOD)
    periods = np.zeros(minima.shape)
    for period in (_RADIAN_PERIOD, *(() if is_radians else _OTHER_PERIODS)):
        low, high = minima / period + _NOISE_MARGIN, maxima / period - _NOISE_MARGIN
        is_in_range = ((low >= -0.5) & (high <= 0.5)) | ((low >= 0) & (high <= 1))
        is_candidate = is_in_range & (maxima - minima > _MIN_WRAP_STEP * period)
        periods[is_candidate & (may_be_radians | (period != _RADIAN_PERIOD))] = period
    return [
        _unwrap_angle(angle, segments, joint_periods) if joint_periods.any() else angle
        for angle, joint_periods in zip(joints, periods, strict=True)
    ]


def _unwrap_angle(angle: NDArray[Any], segments: Segments, periods: NDArray[Any]) -> NDArray[Any]:
    """Unwrap one joint, given each episode's period, or 0 if it cannot have wrapped."""
    period = segments.repeat_values(periods)
    steps = np.diff(angle.astype(np.float64), prepend=0)
    steps[segments.first_rows] = 0
    wraps = (steps > _MIN_WRAP_STEP * period) * 1 - (steps < -_MIN_WRAP_STEP * period)
    turns = np.cumsum(wraps)
    return np.asarray(angle - period * (turns - segments.repeat_values(turns[segments.first_rows])))
