"""Split a normalized opening into closings, and classify each by what the gripper held."""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.events.tracks import (
    RATE_HZ,
    Tracks,
    count_rows,
    find_first_rows,
    find_last_rows,
    find_run_starts,
)
from robotally.kinematics.regrasps import find_strokes

MIN_CARRY_DISTANCE_M = 0.05
MIN_MISS_DURATION_S = 0.6
MIN_TRUNCATED_MISS_DURATION_S = 1.5  # for a closing that the episode's end cuts off

_QUANTIZATION_LEVELS = 64  # of the opening, when strokes are searched
_MAX_STEADY_SPEED = 0.15  # ranges per second
_MIN_ATTEMPT_OPENING = 0.25  # fingers that opened less only twitched
_SLOPE_ROWS = 4  # over which the speed of the opening is measured
_MAX_ONSET_ROWS = count_rows(0.4)  # from the start of a stroke to its detection
_MIN_EMPTY_ROWS = count_rows(0.25)  # a shorter dip below the threshold is not a loss
_MIN_CARRY_ROWS = count_rows(1.0)  # replaces the carry distance if the hand is not recorded


class Closings(NamedTuple):
    """Closings in order of time, as rows of their tracks. Each attribute has shape (closings,).

    Attributes:
        episode: The index of the episode.
        start: The row at which the gripper starts to close.
        stop: The row at which it starts to open, or the episode's last row.
        opened: The row at which it has opened, or the episode's last row.
        is_truncated: Whether the episode ends before the gripper opens.
        initial_level: The opening before the closing.
        level: The minimum of the opening.
    """

    episode: Ints
    start: Ints
    stop: Ints
    opened: Ints
    is_truncated: Bools
    initial_level: Floats
    level: Floats


def find_closings(opening: Floats, segments: Segments, min_stroke: float) -> Closings:
    """Find the intervals between a decrease and an increase of over `min_stroke`.

    `opening` has shape (rows,), and is about 0 when closed and 1 when open.
    """
    # The stroke search needs only the extrema of a coarse version of the signal.
    coarse = np.rint(opening * _QUANTIZATION_LEVELS).astype(np.int32)
    is_change = np.append(True, coarse[1:] != coarse[:-1])
    is_change[segments.first_rows] = True
    rows = np.flatnonzero(is_change)
    offsets = np.searchsorted(rows, segments.offsets)
    is_rising = np.diff(coarse[rows], append=0) > 0
    is_extremum = np.append(True, is_rising[1:] != is_rising[:-1])
    is_extremum[offsets[:-1]] = is_extremum[offsets[1:] - 1] = True
    rows = rows[is_extremum]
    extrema = Segments(np.searchsorted(rows, segments.offsets))
    strokes = find_strokes(coarse[rows] / _QUANTIZATION_LEVELS, extrema, min_stroke)

    end_rows, index = rows[strokes.end_rows], np.flatnonzero(strokes.is_closing)
    stroke_episode = segments.find_episodes(end_rows)
    episode, trough = stroke_episode[index], end_rows[index]
    has_previous = np.append(-1, stroke_episode)[index] == episode
    is_truncated = np.append(stroke_episode, -1)[index + 1] != episode
    first_row = np.where(has_previous, end_rows[index - 1], segments.first_rows[episode])
    last_row = np.where(
        is_truncated, segments.last_rows[episode], np.append(end_rows, 0)[index + 1]
    )

    # Each row is compared with the levels of the closing whose strokes contain it.
    spread = partial(broadcast_closings, row_count=len(opening))
    tolerance = 1 / _QUANTIZATION_LEVELS
    is_open = opening >= spread(strokes.start_openings[index] - min_stroke + tolerance, first_row)
    start = find_last_rows(is_open, first_row, trough)
    is_closed = opening <= spread(opening[trough] + min_stroke - tolerance, trough)
    stop = np.where(is_truncated, last_row, find_last_rows(is_closed, trough, last_row))
    is_opened = opening >= spread(opening[last_row] - min_stroke / 2, trough)
    opened = find_first_rows(is_opened, stop, last_row)

    step, min_step = np.diff(opening, prepend=opening[0]), _MAX_STEADY_SPEED / RATE_HZ
    earliest = np.maximum(start - _MAX_ONSET_ROWS, first_row)
    start = find_last_rows(step > -min_step, earliest, start + 1)
    onset = find_last_rows(step < min_step, np.maximum(stop - _MAX_ONSET_ROWS, trough), stop + 1)
    stop = np.where(is_truncated, stop, onset)
    level = np.minimum.reduceat(np.append(opening, 0), np.ravel([start, stop + 1], "F"))[::2]
    return Closings(
        episode, start, stop, opened, is_truncated, strokes.start_openings[index], level
    )


def broadcast_closings(values: Floats, starts: Ints, row_count: int) -> Floats:
    """Repeat each of `values` from its row in `starts` to the next, giving shape (row_count,)."""
    return np.repeat(np.append(0, values), np.diff(starts, prepend=0, append=row_count))


def classify_closings(
    tracks: Tracks,
    opening: Floats,
    closings: Closings,
    empty_threshold: float,
    is_commanded: Bools | None,
) -> pl.DataFrame:
    """Decide whether each closing carried an object, and whether it lost it.

    Args:
        tracks: The episodes.
        opening: Their normalized opening.
        closings: The result of `find_closings`.
        empty_threshold: The normalized opening below which the gripper holds nothing.
        is_commanded: The rows in which the gripper is told to close, if that is known.

    Returns:
        One row for each pick or missed grasp: `episode`; the rows `start`, `held`, `stop` (where
        the object is released or lost) and `opened`; `ending`, which is "missed_grasp", "slip",
        "release" or "held"; and the hand's position at the pick and at the stop.
    """
    start, stop, row_count = closings.start, closings.stop, len(opening)
    if is_commanded is not None:
        # Fingers that a contact pushes together before the command are not closing yet.
        start = find_first_rows(is_commanded, start, stop)
    future = np.append(opening[_SLOPE_ROWS:], np.full(min(_SLOPE_ROWS, row_count), np.inf))
    is_steady = np.abs(future - opening) < _MAX_STEADY_SPEED * _SLOPE_ROWS / RATE_HZ
    is_below = opening < empty_threshold
    is_empty = find_run_starts(is_below, _MIN_EMPTY_ROWS)
    is_empty[stop] = is_below[stop]
    first_closed = np.minimum(start + _MAX_ONSET_ROWS // 2, stop)
    emptied = find_first_rows(is_empty, start, stop + 1)
    is_emptied = emptied <= stop
    held = find_first_rows(is_steady, first_closed, np.minimum(emptied, stop))
    # Fingers that overshoot hold the object before they are steady.
    is_lowest = opening <= broadcast_closings(closings.level + 0.01, closings.start, row_count)
    held = np.where(is_emptied, held, find_first_rows(is_lowest, start, held))
    lost = find_last_rows(is_steady, held, emptied - _SLOPE_ROWS) + _SLOPE_ROWS
    end = np.where(is_emptied, np.minimum(lost, emptied), stop)

    if tracks.hand is None:
        is_pick = end - held >= _MIN_CARRY_ROWS
    else:
        is_pick = _compute_max_distances(tracks.hand, held, end) >= MIN_CARRY_DISTANCE_M
    if is_commanded is not None:
        is_sustained = find_run_starts(is_commanded, count_rows(MIN_MISS_DURATION_S) - 2)
        start = np.where(is_pick, start, find_first_rows(is_sustained, start, stop))
    min_duration = np.where(
        closings.is_truncated, MIN_TRUNCATED_MISS_DURATION_S, MIN_MISS_DURATION_S
    )
    is_miss = ~is_pick & (stop - start >= min_duration * RATE_HZ)
    is_miss &= closings.initial_level >= _MIN_ATTEMPT_OPENING
    # A simulated gripper may oscillate after the reset.
    is_initial = start - tracks.segments.first_rows[closings.episode] < _SLOPE_ROWS
    is_pick &= ~is_initial | (stop - start >= _MIN_CARRY_ROWS)
    ending = np.select(
        [is_miss, is_emptied, closings.is_truncated], ["missed_grasp", "slip", "held"], "release"
    )
    positions = {
        f"{name}_{axis}": tracks.hand[index, rows]
        if tracks.hand is not None and tracks.is_cartesian
        else np.full(len(rows), np.nan)
        for name, rows in [("pick", held), ("stop", end)]
        for index, axis in enumerate("xyz")
    }
    columns = {"episode": closings.episode, "start": start, "held": held, "stop": end}
    frame = pl.DataFrame(columns | {"opened": closings.opened} | positions)
    return frame.with_columns(ending=pl.Series(ending, dtype=pl.String)).filter(is_pick | is_miss)


def _compute_max_distances(hand: Floats, starts: Ints, stops: Ints) -> Floats:
    """Return the hand's largest distance from its position at `starts`, up to the rows `stops`."""
    fractions = np.linspace(0, 1, 9)[1:, None]
    rows = starts + np.rint(fractions * (stops - starts)).astype(np.int64)
    squares = sum((coordinate[rows] - coordinate[starts]) ** 2 for coordinate in hand)
    return np.asarray(np.sqrt(np.max(squares, axis=0)))
