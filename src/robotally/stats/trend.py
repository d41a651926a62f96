"""The slope and the change points of a series of estimates.

Each test must pass against the variance of the episodes and, in a long series, also against the
scatter between points. A random effect of the day or of the checkpoint is therefore no trend.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from robotally.episodes.batch import Floats
from robotally.stats.critical_values import compute_critical_value

MIN_POINTS_FOR_SCATTER = 8  # fewer leave too few degrees of freedom to estimate the scatter
_MAX_WINDOW = 8  # points on each side that give the size of a change
_MIN_POINTS_FOR_RAMP = 5

# From the weight of each point in a contrast, and each point's fitted value, to the contrast's
# design effect: the variance ratio and its degrees of freedom.
type EstimateEffect = Callable[[Floats, Floats], tuple[float, float]]


@dataclass(frozen=True)
class Series:
    """Estimates in increasing order of `x`. The arrays have shape (points,).

    Attributes:
        x: The position of each point.
        estimate: The estimate at each point.
        variance: Its variance if episodes are independent; NaN for a single episode.
        size: Its effective number of episodes.
        resolution: The range of one episode's score, for the continuity correction.
        has_random_levels: Whether a point may deviate by chance beyond its episodes' variance.
        estimate_effect: Gives the design effect of a contrast.
    """

    x: Floats
    estimate: Floats
    variance: Floats
    size: Floats
    resolution: float = 0.0
    has_random_levels: bool = True
    estimate_effect: EstimateEffect = lambda weights, fitted: (1.0, np.inf)

    def select_points(self, start: int, stop: int) -> Self:
        """Return the points from `start` to before `stop`."""

        def estimate_effect(weights: Floats, fitted: Floats) -> tuple[float, float]:
            padding = (start, len(self.x) - stop)
            return self.estimate_effect(np.pad(weights, padding), np.pad(fitted, padding))

        return replace(
            self,
            x=self.x[start:stop],
            estimate=self.estimate[start:stop],
            variance=self.variance[start:stop],
            size=self.size[start:stop],
            estimate_effect=estimate_effect,
        )

    @property
    def tests_scatter(self) -> bool:
        return self.has_random_levels and len(self.x) >= MIN_POINTS_FOR_SCATTER

    def center_values(self, values: Floats) -> Floats:
        """Subtract the size-weighted mean along the last axis."""
        return np.asarray(values - (values @ self.size / self.size.sum())[..., None])

    def compute_episode_variance(self, residuals: Floats) -> float:
        """Return the variance of one episode about the fit that leaves `residuals`."""
        within = np.nan_to_num(self.variance) * self.size * np.maximum(self.size - 1, 0)
        return float((within.sum() + self.size @ residuals**2) / max(self.size.sum() - 1, 1))


class Contrast(NamedTuple):
    """A weighted sum of the points, with 95% limits and an unadjusted two-sided p-value."""

    value: float
    low: float
    high: float
    p: float


class ChangePoint(NamedTuple):
    """A step in the series."""

    position: int  # the index of the first point after the step
    difference: Contrast  # between the neighboring points, at most `_MAX_WINDOW` on each side
    p: float  # adjusted for the search


def estimate_slope(series: Series) -> Contrast:
    """Return the weighted least-squares slope, in units of the estimate per unit of x."""
    return _estimate_coefficient(series, series.center_values(series.x))


def find_change_points(series: Series, alpha: float) -> list[ChangePoint]:
    """Find steps by binary segmentation. A flat series has one with probability at most `alpha`."""
    p_by_position: dict[int, float] = {}
    segments = [(0, len(series.x))]
    while segments:
        start, stop = segments.pop()
        if stop - start < 2:
            continue
        offset, p = _test_best_step(series.select_points(start, stop))
        # Bonferroni's correction for two models at each position of the whole series.
        p = min(p * 2 * (len(series.x) - 1), 1.0)
        if p <= alpha:
            p_by_position[start + offset] = p
            segments += [(start, start + offset), (start + offset, stop)]
    bounds = [0, *sorted(p_by_position), len(series.x)]
    change_points = []
    for previous, position, following in zip(bounds, bounds[1:], bounds[2:], strict=False):
        start, stop = max(previous, position - _MAX_WINDOW), min(following, position + _MAX_WINDOW)
        window = series.select_points(start, stop)
        step = window.center_values((np.arange(start, stop) >= position).astype(float))
        difference = _estimate_coefficient(window, step)
        change_points.append(ChangePoint(position, difference, p_by_position[position]))
    return change_points


def interpolate_crossing(x: Floats, y: Floats, level: float) -> float:
    """Return the first x at which the polyline `y` falls to `level`, or NaN if it never does."""
    below = np.flatnonzero(y <= level)
    if not len(below):
        return np.nan
    index = below[0]
    return float(np.interp(level, y[[index, index - 1]], x[[index, index - 1]]) if index else x[0])


@np.errstate(divide="ignore", invalid="ignore")
def _test_best_step(series: Series) -> tuple[int, float]:
    """Return the best position of a step and its p-value, alone or on top of a linear trend."""
    count, size = len(series.x), series.size
    x, y = series.center_values(series.x), series.center_values(series.estimate)

    def sum_tails(values: Floats) -> Floats:
        return np.cumsum(values[::-1])[::-1][1:]

    # The weighted products of each centered step with itself, with x and with y.
    step_squares = sum_tails(size) * (1 - sum_tails(size) / size.sum())
    step_x, step_y, x_squares = sum_tails(size * x), sum_tails(size * y), size @ x**2
    slope = size @ (x * y) / x_squares
    line_gain, step_gain = slope**2 * x_squares, step_y**2 / step_squares
    ramp_gain = np.zeros(count - 1)
    if count >= _MIN_POINTS_FOR_RAMP:
        ramp_gain = (step_y - slope * step_x) ** 2 / (step_squares - step_x**2 / x_squares)
        ramp_gain = np.nan_to_num(ramp_gain, posinf=0)
    # The model with both terms must fit better by about two standard errors.
    penalty = 4 * series.compute_episode_variance(0 * y)
    has_ramp = count >= _MIN_POINTS_FOR_RAMP and (
        line_gain > step_gain.max() or line_gain + ramp_gain.max() > step_gain.max() + penalty
    )
    position = 1 + int(np.argmax(ramp_gain if has_ramp else step_gain))
    step = series.center_values((np.arange(count) >= position).astype(float))
    trend = slope * x if has_ramp else 0 * x
    regressor = step - (step_x[position - 1] / x_squares * x if has_ramp else 0)
    return position, _estimate_coefficient(series, regressor, trend, position).p


@np.errstate(divide="ignore", invalid="ignore")
def _estimate_coefficient(
    series: Series, regressor: Floats, trend: Floats | float = 0, step_position: int | None = None
) -> Contrast:
    """Regress the points on a centered `regressor` that is orthogonal to the fitted `trend`.

    With `step_position`, the scatter comes from the differences of neighboring points other than
    that step, so that a curve or another step inflates it little.
    """
    size, y = series.size, series.center_values(series.estimate) - trend
    information = size @ regressor**2
    weights = size * regressor / information
    value = float(weights @ y)
    residuals = y - value * regressor
    ratio, df = series.estimate_effect(weights, series.estimate - residuals)
    df = min(df, max(size.sum() - 2, 1))
    # The test uses the variance under the null hypothesis, which is positive at 0% and 100% too,
    # and a continuity correction of half the effect of the most influential episode.
    null_error = np.sqrt(ratio * series.compute_episode_variance(y) / information)
    error = np.sqrt(ratio * series.compute_episode_variance(residuals) / information)
    correction = min(series.resolution * np.abs(weights / size).max() / 2, abs(value))
    p = float(2 * stdtr(df, -(abs(value) - correction) / null_error))
    half_width = float(compute_critical_value(df) * (error or null_error) + correction)
    if series.tests_scatter:
        scatter, scatter_df = float(size @ residuals**2) / (len(y) - 2), len(y) - 2.0
        if step_position is not None:
            squares = np.diff(residuals) ** 2 / (1 / size[1:] + 1 / size[:-1])
            scatter, scatter_df = np.delete(squares, step_position - 1).mean(), 2 * scatter_df / 3
        scatter_error = np.sqrt(scatter / information)
        p = float(np.fmax(p, 2 * stdtr(scatter_df, -abs(value) / scatter_error)))
        half_width = max(half_width, float(compute_critical_value(scatter_df) * scatter_error))
    half_width = half_width or np.nan
    return Contrast(value, value - half_width, value + half_width, float(np.nan_to_num(p, nan=1)))
