"""Resample uneven or fast logs onto an even grid by cubic spline, many episodes at a time."""

from collections.abc import Mapping

import numpy as np

from robotally.episodes.batch import Bools, Floats, Ints, Signal
from robotally.episodes.trajectories.segments import Segments, compute_differences

MAX_GAP_PERIODS = 1.5  # a grid point between samples that are further apart is in a gap
_COINCIDENCE_TOLERANCE = 1e-4  # grid periods


def resample_signals(
    t: Floats, signals: Mapping[Signal, Floats], segments: Segments, rate: float
) -> tuple[dict[Signal, Floats], Segments, Bools]:
    """Resample each episode at `rate` Hz, from its first timestamp.

    Args:
        t: Seconds, of shape (rows,); non-decreasing within an episode.
        signals: Arrays of shape (coordinates, rows). Within an episode, a signal is either finite
            throughout or NaN throughout.
        segments: The episodes in `t` and `signals`.
        rate: The rate of the grid, in Hz.

    Returns:
        The resampled signals, their segments, and whether each grid point is in a gap.
    """
    is_distinct = np.append(True, t[1:] > t[:-1])
    is_distinct[segments.first_rows] = True
    if not is_distinct.all():
        t = t[is_distinct]
        signals = {name: values[:, is_distinct] for name, values in signals.items()}
        segments = Segments.from_row_counts(segments.count_rows(is_distinct))
    t = t - segments.repeat_values(t[segments.first_rows])
    durations = t[segments.last_rows]
    grid = Segments.from_row_counts((durations * rate + 1e-3).astype(np.int64) + 1)
    episode = np.repeat(np.arange(len(durations)), grid.row_counts)
    grid_t = grid.compute_local_rows() / rate

    # Offset the episodes onto one increasing clock, so that a single search covers all of them.
    time_offsets = np.cumsum(durations + 2 / rate) - durations
    tolerance = _COINCIDENCE_TOLERANCE / rate
    right = np.searchsorted(
        t + segments.repeat_values(time_offsets), grid_t + time_offsets[episode] - tolerance
    )
    right = np.minimum(right, segments.last_rows[episode])
    left = np.maximum(right - 1, segments.first_rows[episode])
    is_between = (np.abs(t[right] - grid_t) > tolerance) & (right > left)
    is_in_gap = is_between & (t[right] - t[left] > MAX_GAP_PERIODS / rate)

    resampled = {name: values.take(right, axis=1) for name, values in signals.items()}
    if is_between.any():
        stacked = np.concatenate(list(signals.values()))
        remaining = _evaluate_spline(t, stacked, segments, left[is_between], grid_t[is_between])
        for name, values in resampled.items():
            interpolated, remaining = remaining[: len(values)], remaining[len(values) :]
            if name == "gripper":
                # A spline overshoots at the step of a closing gripper, which would add travel.
                neighbours = signals[name][0, [left[is_between], right[is_between]]]
                interpolated = np.clip(interpolated, neighbours.min(axis=0), neighbours.max(axis=0))
            values[:, is_between] = interpolated
    return resampled, grid, is_in_gap


def _evaluate_spline(
    t: Floats, values: Floats, segments: Segments, left: Ints, query_t: Floats
) -> Floats:
    """Evaluate the not-a-knot spline at `query_t`, each between rows `left` and `left + 1`.

    The result equals that of SciPy's `CubicSpline`, which takes one episode a call and builds every
    piece. Here one tridiagonal system gives the slopes of all episodes, and only the pieces that
    contain a query are built.
    """
    from scipy.linalg import solve_banded

    period = segments.fill_tails(compute_differences(t), 1, 1.0)
    secant = compute_differences(values) / period
    secant[np.isnan(secant)] = 0  # the NaN of an unrecorded signal must not reach other episodes
    previous_period = np.roll(period, 1)
    lower, diagonal, upper = period.copy(), 2 * (previous_period + period), previous_period
    right_side = secant * (3 * previous_period)
    right_side[:, 1:] += secant[:, :-1] * (3 * period[1:])

    row_counts, first, last = segments.row_counts, segments.first_rows, segments.last_rows
    for end, end_piece, inward, inner_band, outer_band in [
        (first, first, 1, upper, lower),
        (last, np.maximum(last - 1, first), -1, lower, upper),
    ]:
        next_piece = np.clip(end_piece + inward, first, last)
        h0, h1 = period[end_piece], period[next_piece]
        s0, s1 = secant[:, end_piece], secant[:, next_piece]
        # Under four rows there is no knot to remove: three give a parabola, and two a line.
        not_a_knot = ((3 * h0 + 2 * h1) * h1 * s0 + h0 * h0 * s1) / (h0 + h1)
        low_order = np.where(row_counts == 3, 2, 1) * s0
        right_side[:, end] = np.where(row_counts > 3, not_a_knot, low_order)
        diagonal[end], outer_band[end] = np.where(row_counts > 3, h1, 1), 0
        inner_band[end] = np.where(row_counts > 3, h0 + h1, row_counts == 3)
    bands = np.array([np.roll(upper, 1), diagonal, np.roll(lower, -1)])
    slopes = solve_banded((1, 1), bands, right_side.T, overwrite_b=True, check_finite=False).T

    x, width = query_t - t[left], period[left]
    left_slope, right_slope, mean_slope = slopes[:, left], slopes[:, left + 1], secant[:, left]
    excess = (left_slope + right_slope - 2 * mean_slope) / width
    quadratic = (mean_slope - left_slope) / width - excess
    increments = ((excess / width * x + quadratic) * x + left_slope) * x
    return np.asarray(values[:, left] + increments, np.float64)
