"""Find resets and other discontinuities in the arm's position.

Every rule compares a step with the other steps of its own episode, so none depends on the unit.
"""

from dataclasses import dataclass

import numpy as np

from robotally.episodes.batch import Bools, Coordinates, Floats, Ints
from robotally.episodes.trajectories.integrity import TrajectoryError, format_exclusion_option
from robotally.episodes.trajectories.segments import Segments, compute_differences

_MIN_ROWS = 10
_MAX_JUMP_SHARE = 1 / 8  # of an episode's steps
# A step is a jump if it is this many times the longest regular step of its episode.
_MIN_JUMP_RATIO = 10.0
_MIN_RESET_RATIO = 3.0  # enough for a step that returns to the start position
_MAX_RESET_DISTANCE = 0.5  # from the start position after a reset, as a share of the step
_MIN_EXTENT = 0.25  # of the regular motion, as a share of the jump; less may be only noise


@dataclass(frozen=True)
class Discontinuities:
    """What `find_discontinuities` found. Each attribute has shape (episodes,).

    Attributes:
        has_stale_first_row: The first row precedes the reset, so it belongs to another episode.
        has_reset_last_row: The last row follows the next reset, as under an automatic reset.
        has_jump: The position jumps inside the episode, so no derivative or path is valid.
    """

    has_stale_first_row: Bools
    has_reset_last_row: Bools
    has_jump: Bools


def find_discontinuities(
    positions: Coordinates,
    segments: Segments,
    t: Floats | None,
    batch_rows: Ints,
    step_lengths: Floats | None = None,
) -> Discontinuities:
    """Classify the steps that are far longer than the rest of their episode.

    Args:
        positions: "ee" or "joints", of shape (coordinates, rows).
        segments: The episodes in `positions`.
        t: Seconds, of shape (rows,), or None for evenly spaced rows.
        batch_rows: The batch row of each episode's first sample.
        step_lengths: The distance from each row to the next, with 0 on each last row, if known.

    Raises:
        TrajectoryError: If the arm jumps back to its start position inside an episode.
    """
    if step_lengths is None:
        squares = sum(compute_differences(np.asarray(v, np.float64)) ** 2 for v in positions)
        step_lengths = segments.fill_tails(np.sqrt(squares), 1)
    flags = np.zeros((3, len(batch_rows)), bool)
    for index in _screen_episodes(step_lengths, segments):
        rows = slice(segments.offsets[index], segments.offsets[index + 1])
        points = np.array([values[rows] for values in positions], np.float64).T
        is_jump, is_reset = _classify_steps(points, None if t is None else t[rows])
        if len(resets := np.flatnonzero(is_reset[1:-1])):
            raise TrajectoryError(
                "The arm jumps back to its start position, so one episode holds several rollouts.",
                f"Give each rollout its own episode id, or exclude the episode with "
                f"{format_exclusion_option()}.",
                batch_rows[index] + resets[0] + 2,
                code="reset_inside_episode",
            )
        flags[:, index] = is_jump[0], is_jump[-1], is_jump[1:-1].any()
    return Discontinuities(*flags)


def _screen_episodes(step_lengths: Floats, segments: Segments) -> Ints:
    """Return the episodes whose longest steps are few, and never three in a row."""
    max_length = np.maximum.reduceat(step_lengths, segments.first_rows)
    is_long = step_lengths > segments.repeat_values(max_length / _MIN_RESET_RATIO)
    starts_run = np.append(is_long[:-2] & is_long[1:-1] & is_long[2:], [False] * 2)
    is_candidate = ~np.logical_or.reduceat(starts_run, segments.first_rows)
    is_candidate &= (segments.row_counts >= _MIN_ROWS) & (max_length > 0) & (max_length < np.inf)
    if is_candidate.any():
        max_count = np.maximum(2, _MAX_JUMP_SHARE * segments.row_counts)
        is_candidate &= segments.count_rows(is_long) <= max_count
    return np.flatnonzero(is_candidate)


def _classify_steps(points: Floats, t: Floats | None) -> tuple[Bools, Bools]:
    """Return which steps of one episode are jumps, and which of those are resets.

    `points` has shape (rows, coordinates), and both results have shape (rows - 1,).
    """
    steps = np.diff(points, axis=0)
    raw_lengths = np.linalg.norm(steps, axis=1)
    lengths = raw_lengths
    if t is not None and (period := np.median(np.diff(t))) > 0:
        lengths = raw_lengths / np.maximum(np.diff(t) / period, 1)  # the arm moves during a gap

    # Row 1 is the start position if row 0 is stale. A stale row resembles the episode's own end.
    distances = np.linalg.norm(points[1:, None] - points[:2], axis=2).min(axis=1)
    distances[0] = np.linalg.norm(points[-2:] - points[0], axis=1).min()
    is_return = distances < _MAX_RESET_DISTANCE * raw_lengths
    for end in (0, -1):  # a simulator's reset takes wall time, which is no gap
        lengths[end] = raw_lengths[end] if is_return[end] else lengths[end]

    ranked = np.sort(lengths)[::-1][: max(2, int(_MAX_JUMP_SHARE * len(points))) + 1]
    gaps = np.flatnonzero((ranked[:-1] > _MIN_JUMP_RATIO * ranked[1:]) & (ranked[1:] > 0))
    is_jump = lengths >= ranked[gaps[-1]] if len(gaps) else np.zeros(len(lengths), bool)
    max_regular_length = lengths[~is_jump & ~is_return].max(initial=0)
    is_reset = is_return & (lengths > _MIN_RESET_RATIO * max_regular_length)
    is_jump |= is_reset

    # Inside an episode, two successive jumps are an outlier, not a reset.
    is_reset[1:-1] &= ~is_jump[:-2] & ~is_jump[2:]
    # After repeated samples, a sensor that had stopped catches up with the true position.
    is_jump[1:-1] &= is_reset[1:-1] | (raw_lengths[:-2] > 0)
    regular_path = np.cumsum(np.where(is_jump[:, None], 0, steps), axis=0)
    is_jump &= np.linalg.norm(np.ptp(regular_path, axis=0)) > _MIN_EXTENT * raw_lengths
    return is_jump, is_reset & is_jump
