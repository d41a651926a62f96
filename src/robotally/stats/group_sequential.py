"""Group sequential rules: a fixed-size test is repeated at scheduled looks, at a stricter level."""

import math
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.differences import Difference
from robotally.stats.noninferiority import FailOn, Margin, compute_gate_limit
from robotally.stats.proportions import compute_tango_lower_limit, compute_tango_statistic
from robotally.stats.stopping import CONTINUE, compute_futility_bound, encode_states

_EXPONENT = 0.25  # the boundary is c * fraction ** -_EXPONENT (Wang and Tsiatis)
_GRID_STEP = 0.01
_GRID = np.arange(-600, 601) * _GRID_STEP


class Boundary:
    """Critical z values whose one-sided probability of ever being crossed is `alpha` / 2.

    Args:
        budget: The maximum number of pairs.
        alpha: The two-sided level.
        max_look_count: Looks are equally spaced, and the last is at `budget`.
        first_pair: Omit the looks before this pair count.
    """

    def __init__(self, budget: int, alpha: float, max_look_count: int, first_pair: int = 1) -> None:
        step = math.ceil(budget / max_look_count)
        self.budget, self.alpha = budget, alpha
        self.looks = [n for n in (*range(step, budget, step), budget) if n >= first_pair]
        self._fractions = tuple(n / budget for n in self.looks)

    def compute_critical_z(self, pair_count: int) -> float:
        """Return the critical value after `pair_count` pairs."""
        constant = _find_constant(self._fractions, self.alpha / 2, _EXPONENT)
        return float(constant * (pair_count / self.budget) ** -_EXPONENT)

    def compute_flat_critical_z(self) -> float:
        """Return Pocock's critical value, which is the same at every look and so stops earlier."""
        return _find_constant(self._fractions, self.alpha / 2, 0)

    def compute_p_value(self, z: float, pair_count: int) -> float:
        """Return the two-sided level of the boundary that passes through `z` at `pair_count`."""
        constant = max(z, 0) * (pair_count / self.budget) ** _EXPONENT
        return min(1.0, 2 * _compute_crossing_probability(self._fractions, constant, _EXPONENT))

    def decide_gate(
        self, pair_count: int, margin_z: Floats, zero_z: Floats, passes: Bools, fail_on: FailOn
    ) -> Ints:
        """Return a gate's state codes: A_WINS if it passes, B_WINS if A is worse.

        Args:
            pair_count: The current look.
            margin_z: The statistic of A's advantage against minus the margin.
            zero_z: The statistic against 0.
            passes: Where the lower limit is above minus the margin.
            fail_on: With "worse", do not stop for futility while "worse" is still probable.
        """
        fraction, flat_z = pair_count / self.budget, self.compute_flat_critical_z()

        def compute_bound(final_z: float) -> float:  # conditional power of 1% at the current trend
            return final_z * math.sqrt(fraction) - 2.326 * math.sqrt(1 - fraction)

        is_futile = margin_z < min(1, compute_bound(self.compute_critical_z(self.budget)))
        if fail_on == "worse":
            is_futile &= -zero_z < compute_bound(flat_z)
        is_worse = (zero_z < -flat_z) & ((margin_z < 0) | (fraction >= 1))
        return encode_states(passes, is_worse, is_futile & (fraction >= 0.2) | (fraction >= 1))


class PairedGateRule:
    """A sequential gate on independent score differences in [-1, 1], by Tango's statistic.

    For graded scores, the positive and negative parts are counted as wins and losses, which
    overestimates the variance.
    """

    def __init__(
        self, budget: int, alpha: float, margin: float, fail_on: FailOn = "inconclusive"
    ) -> None:
        self._boundary, self._margin, self._fail_on = Boundary(budget, alpha, 50), margin, fail_on
        # Tango's statistic is discrete, and only approximately normal.
        self._continuity_correction = 0.008 + 3 / budget
        self._pair_count = 0
        self._wins: Floats = np.zeros(1)
        self._losses: Floats = np.zeros(1)

    def add_pairs(self, differences: Floats) -> Ints:
        """Add one pair to each experiment, and return the state codes."""
        n = self._pair_count = self._pair_count + 1
        self._wins = self._wins + np.maximum(differences, 0)
        self._losses = self._losses + np.maximum(-differences, 0)
        if n not in self._boundary.looks:
            return np.full(differences.shape, CONTINUE)
        margin_z, zero_z = self._compute_statistic(-self._margin), self._compute_statistic(0)
        passes = margin_z > self._boundary.compute_critical_z(n) + self._continuity_correction
        return self._boundary.decide_gate(n, margin_z, zero_z, passes, self._fail_on)

    def compute_p_value(self) -> float:
        """Return the two-sided p-value of a single experiment, against minus the margin."""
        z = self._compute_statistic(-self._margin).item() - self._continuity_correction
        return self._boundary.compute_p_value(z, self._pair_count) if self._pair_count else 1.0

    def compute_limits(self) -> tuple[float, float]:
        """Return the repeated confidence limits of a single experiment."""
        n, wins, losses = self._pair_count, self._wins, self._losses
        lower_z = self._boundary.compute_critical_z(n) + self._continuity_correction
        upper_z = self._boundary.compute_flat_critical_z()
        low = compute_tango_lower_limit(wins, losses, n, lower_z).item()
        return low, -compute_tango_lower_limit(losses, wins, n, upper_z).item()

    def _compute_statistic(self, null_difference: float) -> Floats:
        return compute_tango_statistic(self._wins, self._losses, self._pair_count, null_difference)


class RepeatedIntervalRule:
    """Stop when the interval of `compare`, at the level of the current look, gives a verdict.

    It applies to any `Difference`, and so to means, ratios and clustered runs. With `margin` it is
    a gate. The other arguments are those of `Boundary`.
    """

    def __init__(
        self,
        budget: int,
        alpha: float,
        margin: Margin | None = None,
        fail_on: FailOn = "inconclusive",
        first_pair: int = 1,
    ) -> None:
        self.boundary = Boundary(budget, alpha, 20, first_pair)
        self._margin, self._fail_on = margin, fail_on

    def compute_limits(
        self, advantage: Difference, pair_count: int, horizon: float | None = None
    ) -> tuple[Floats, Floats]:
        """Return the repeated confidence limits of `advantage`; see `Margin` for `horizon`."""
        level = 2 * float(ndtr(-self.boundary.compute_critical_z(pair_count)))
        if self._margin is None:
            return advantage.compute_limits(level)
        critical = advantage.compute_critical_value(level) * self._margin.get_error_factor(horizon)
        high = advantage.compute_limits(2 * float(ndtr(-self.boundary.compute_flat_critical_z())))[
            1
        ]
        return compute_gate_limit(advantage, critical), high

    @np.errstate(divide="ignore", invalid="ignore")
    def decide_look(
        self, advantage: Difference, pair_count: int, horizon: float | None = None
    ) -> Ints:
        """Return each experiment's state code at the look after `pair_count` pairs."""
        boundary, estimate = self.boundary, advantage.estimate
        low, high = self.compute_limits(advantage, pair_count, horizon)
        # The z values that the limits imply, for the futility bounds.
        lower_error = (estimate - low) / boundary.compute_critical_z(pair_count)
        if self._margin is not None:
            margin = self._margin.resolve_size(advantage.b.estimate, horizon)
            zero_z = estimate / (high - estimate) * boundary.compute_flat_critical_z()
            margin_z = (estimate + margin) / lower_error
            return boundary.decide_gate(pair_count, margin_z, zero_z, low > -margin, self._fail_on)
        upper_error = (high - estimate) / boundary.compute_critical_z(pair_count)
        z = np.abs(estimate) / np.where(estimate > 0, lower_error, upper_error)
        fraction = pair_count / boundary.budget
        bound = compute_futility_bound(fraction, -float(ndtri(boundary.alpha / 2)))
        return encode_states(low > 0, high < 0, (z < bound) | (fraction >= 1))


@lru_cache(maxsize=256)
def _find_constant(fractions: tuple[float, ...], probability: float, exponent: float) -> float:
    """Solve for the boundary's constant by the secant method, on the probit scale."""

    def compute_residual(constant: float) -> float:
        crossing = _compute_crossing_probability(fractions, constant, exponent)
        return float(ndtri(crossing) - ndtri(probability))

    previous = -float(ndtri(probability))
    current, previous_residual = previous + 0.5, compute_residual(previous)
    while abs(residual := compute_residual(current)) > 1e-5:
        step = residual * (current - previous) / (residual - previous_residual)
        previous, previous_residual, current = current, residual, current - step
    return current


def _compute_crossing_probability(
    fractions: tuple[float, ...], constant: float, exponent: float
) -> float:
    """Return P(B(f) / sqrt(f) > constant * f ** -exponent at some f), for Brownian motion B."""
    mass, previous, probability = (_GRID == 0) * 1.0, 0.0, 0.0
    for fraction in fractions:
        deviation, bound = math.sqrt(fraction - previous), constant * fraction ** (0.5 - exponent)
        probability += float(mass @ ndtr((_GRID - bound) / deviation))
        kernel = np.exp(-0.5 * (_GRID[np.abs(_GRID) <= 6 * deviation] / deviation) ** 2)
        mass = np.convolve(mass, kernel / kernel.sum(), "same")
        mass *= np.clip((bound - _GRID) / _GRID_STEP + 0.5, 0, 1)
        previous = fraction
    return probability
