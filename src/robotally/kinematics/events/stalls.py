"""Find the intervals in which neither the hand nor the gripper moves."""

from typing import NamedTuple

import numpy as np

from robotally.episodes.batch import Floats, Ints
from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.events.tracks import count_rows

MIN_STALL_DURATION_S = 1.5
MAX_STALL_DISTANCE_M = 0.01
_MAX_OPENING_CHANGE = 0.14  # of the gripper's range


class Stalls(NamedTuple):
    """The first and last row of each stall, in order of time."""

    start: Ints
    stop: Ints


def find_stalls(hand: Floats, opening: Floats | None, segments: Segments) -> Stalls:
    """Merge the windows of `MIN_STALL_DURATION_S` in which the hand stays near its first position.

    Args:
        hand: Positions in m, of shape (coordinates, rows).
        opening: The normalized opening, of shape (rows,), if it is known.
        segments: The episodes.
    """
    window = count_rows(MIN_STALL_DURATION_S)
    displacement = hand[:, window:] - hand[:, :-window]
    squares = np.einsum("ij,ij->j", displacement, displacement)
    rows = np.flatnonzero(squares < MAX_STALL_DISTANCE_M**2)
    rows = rows[rows + window <= segments.last_rows[segments.find_episodes(rows)]]
    for lag in np.linspace(0, window, 7).astype(np.int64)[1:]:
        is_still = ((hand[:, rows + lag] - hand[:, rows]) ** 2).sum(
            axis=0
        ) < MAX_STALL_DISTANCE_M**2
        if opening is not None:
            is_still &= np.abs(opening[rows + lag] - opening[rows]) < _MAX_OPENING_CHANGE
        rows = rows[is_still]
    is_first = np.diff(rows, prepend=-2 * window) > window
    return Stalls(rows[is_first], rows[np.roll(is_first, -1)] + window)
