"""Count a gripper's closings in one pass, although the threshold is known only at the end."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robotally.episodes.batch import Bools, Coordinates, Floats, Ints, Signal
from robotally.episodes.source import Source
from robotally.episodes.trajectories.segments import Segments, compute_differences
from robotally.kinematics.block import Block
from robotally.kinematics.spec import ReducerOutput, SourceReducer

_MIN_DISPLACEMENT_SHARE = 0.25  # of the range of the opening in a source


class TurningPoints(NamedTuple):
    """The opening at the start of each episode's first stroke, and at the end of every stroke."""

    counts: Ints  # for each episode
    openings: Floats  # concatenated


class RegraspCounter(SourceReducer[TurningPoints]):
    """Counts the closings after the first.

    A stroke (a closing or an opening) is a displacement of over a quarter of the source's range.
    That range can only grow, so a displacement that is below the current threshold is discarded.
    """

    calibration_signals = ("gripper",)
    needs_calibration_pass = False

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._min_opening = self._max_opening = self._min_displacement = np.nan

    def calibrate_thresholds(
        self, signals: Mapping[Signal, Coordinates], segments: Segments
    ) -> None:
        opening = np.asarray(signals["gripper"][0], np.float64)
        if (finite := opening[np.isfinite(opening)]).size:
            self._min_opening = np.fmin(self._min_opening, finite.min())
            self._max_opening = np.fmax(self._max_opening, finite.max())
            opening_range = self._max_opening - self._min_opening
            self._min_displacement = _MIN_DISPLACEMENT_SHARE * opening_range

    def reduce_block(self, block: Block) -> TurningPoints:
        is_rising = compute_differences(block.opening) > 0
        is_extremum = np.append(True, is_rising[1:] != is_rising[:-1])
        is_extremum[block.segments.first_rows] = is_extremum[block.segments.last_rows] = True
        opening = block.opening[is_extremum]
        segments = Segments.from_row_counts(block.segments.count_rows(is_extremum))

        strokes = find_strokes(opening, segments, self._min_displacement)
        episode = segments.find_episodes(strokes.end_rows)
        stroke_counts = np.bincount(episode, minlength=len(segments.row_counts))
        first_stroke, has_strokes = np.cumsum(stroke_counts) - stroke_counts, stroke_counts > 0
        initial = opening[segments.first_rows]
        initial[has_strokes] = strokes.start_openings[first_stroke[has_strokes]]
        openings = np.insert(opening[strokes.end_rows], first_stroke, initial)
        return TurningPoints(stroke_counts + 1, openings)

    def finalize(self, states: Sequence[tuple[Ints, TurningPoints]]) -> ReducerOutput:
        parts = ((rows, *points) for rows, points in states)
        rows, point_counts, openings = map(np.concatenate, zip(*parts, strict=True))
        segments = Segments.from_row_counts(point_counts)
        strokes = find_strokes(openings, segments, self._min_displacement)
        episode = segments.find_episodes(strokes.end_rows[strokes.is_closing])
        regrasps = np.maximum(np.bincount(episode, minlength=len(rows)) - 1.0, 0)
        is_recorded = ~np.isnan(openings[segments.first_rows])
        return ReducerOutput(rows, {"regrasps": np.where(is_recorded, regrasps, np.nan)})


class Strokes(NamedTuple):
    """Closings and openings, in order of time. Each attribute has shape (strokes,)."""

    end_rows: Ints
    is_closing: Bools
    start_openings: Floats


def find_strokes(opening: Floats, segments: Segments, min_displacement: float) -> Strokes:
    """Find the displacements of `opening`, of shape (rows,), that exceed `min_displacement`.

    This applies a backlash filter of width `min_displacement`, whose output reverses only at the
    end of a stroke. Each row clamps the output to an interval, and clamps compose, so a parallel
    prefix scan gives the output at every row without a loop over the rows.
    """
    half_width = min_displacement / 2
    low, high = opening - half_width, opening + half_width
    local_row = segments.compute_local_rows()
    stride = 1
    while stride < segments.row_counts.max():
        limits = low[stride:], high[stride:]
        composed = [np.minimum(np.maximum(b[:-stride], limits[0]), limits[1]) for b in (low, high)]
        for limit, composed_limit in zip(limits, composed, strict=True):
            np.copyto(limit, composed_limit, where=local_row[stride:] >= stride)
        stride *= 2
    is_falling, is_rising = high[1:] < low[:-1], low[1:] > high[:-1]
    moving_rows = np.flatnonzero((is_falling | is_rising) & (local_row[1:] > 0)) + 1
    is_closing = is_falling[moving_rows - 1]
    stroke_key = 2 * (moving_rows - local_row[moving_rows]) + is_closing
    first = np.flatnonzero(np.diff(stroke_key, prepend=-1))
    last = np.flatnonzero(np.diff(stroke_key, append=-1))
    start_rows = moving_rows[first] - 1
    start_openings = np.where(
        is_closing[first], low[start_rows] + half_width, high[start_rows] - half_width
    )
    return Strokes(moving_rows[last], is_closing[last], start_openings)
