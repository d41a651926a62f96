"""Stopping rules of the sequential test, vectorised over experiments.

`SequentialTest` runs one experiment with them, and `plan` simulates thousands.
"""

import math
from collections.abc import Callable, Iterable
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.proportions import compute_tango_statistic

CONTINUE, A_WINS, B_WINS, UNDECIDED = range(4)

_BET_GRID = (np.arange(20) + 0.5) / 20
_ONES = np.ones(20)  # a matrix product with this is much faster than `sum`
_MAX_BET = 0.9
_TARGET_BET_FACTOR = 1.2  # times the bet that would just reach the threshold within the budget


class StoppingRule(Protocol):
    """A rule that observes one pair of each experiment at a time."""

    def add_pairs(self, differences: Floats) -> Ints:
        """Add one score difference for each experiment, and return the state codes."""


def compute_futility_bound(fraction: float, critical: float) -> float:
    """Return the z below which conditional power at the current trend is under 5%.

    `fraction` is the share of the budget used. Testing after every pair raises the final critical
    value to about `critical` + 0.24.
    """
    if fraction >= 1:
        return math.inf
    if fraction < 0.2:
        return 0.0
    return (critical + 0.24) * math.sqrt(fraction) - 1.645 * math.sqrt(1 - fraction)


def simulate_rule(
    rule: StoppingRule, draw_differences: Callable[[int], Floats]
) -> tuple[Ints, Ints]:
    """Return the final state and the pair count of each experiment.

    `draw_differences(i)` returns the score difference of pair i in every experiment.
    """
    states = rule.add_pairs(draw_differences(0))
    pair_counts, pair_index = np.ones_like(states), 1
    while (is_running := states == CONTINUE).any():
        states = np.where(is_running, rule.add_pairs(draw_differences(pair_index)), states)
        pair_counts, pair_index = pair_counts + is_running, pair_index + 1
    return states, pair_counts


class SignTestRule:
    """An exact sequential sign test, for pairs that are won, lost or tied.

    Under the null hypothesis each untied pair is won with probability 0.5, so the distribution of
    the lead (wins - losses), given the ties, is known. After pair n the rule rejects on the largest
    leads whose probability, added to that of all earlier rejections, is at most alpha n / budget.

    Differences have shape (tie patterns, experiments); the experiments of a row share their ties.
    """

    def __init__(self, budget: int, alpha: float, pattern_count: int = 1) -> None:
        self._budget, self._alpha = budget, alpha
        self._critical = -float(ndtri(alpha / 2))
        self._pair_count = 0
        self._lead = np.zeros((pattern_count, 1), np.int64)
        self._untied_count = np.zeros((pattern_count, 1))
        self._null_mass = np.ones((pattern_count, 1))  # P(|lead| = column and not yet stopped)
        self._spent_alpha = np.zeros((pattern_count, 1))
        self._error_rate = self._null_mass  # of rejecting at |lead| >= column
        self._min_winning_lead = self._lead

    def add_pairs(self, differences: Floats) -> Ints:
        """Add one pair to each experiment, and return the state codes. Only signs are used."""
        self._pair_count += 1
        is_untied = differences[:, :1] != 0
        self._lead = self._lead + np.sign(differences).astype(np.int64)
        self._untied_count = self._untied_count + is_untied

        moved_mass = self._null_mass * (is_untied / 2)
        mass = np.zeros((len(moved_mass), moved_mass.shape[1] + 2))
        mass[:, :-2] = self._null_mass * ~is_untied
        mass[:, 1:-1] += moved_mass
        mass[:, :-3] += moved_mass[:, 1:]
        mass[:, 1] += moved_mass[:, 0]

        fraction = self._pair_count / self._budget
        lead_sd = np.sqrt(np.maximum(self._untied_count, 1))
        leads = np.arange(mass.shape[1])
        self._error_rate = self._spent_alpha + mass[:, ::-1].cumsum(axis=1)[:, ::-1]
        is_kept = (self._error_rate > self._alpha * fraction) | (leads < self._critical * lead_sd)
        threshold = self._min_winning_lead = is_kept.sum(axis=1, keepdims=True)
        futile_lead = compute_futility_bound(fraction, self._critical) * lead_sd
        self._spent_alpha = self._spent_alpha + (mass * ~is_kept).sum(axis=1, keepdims=True)
        self._null_mass = (mass * (is_kept & (leads >= futile_lead)))[:, : threshold.max()]

        lead = self._lead
        return encode_states(lead >= threshold, -lead >= threshold, np.abs(lead) < futile_lead)

    def compute_p_value(self) -> float:
        """Return the p-value of a single experiment: exact with a winner, else an upper bound."""
        lead = abs(self._lead.item())
        if self._pair_count and lead >= self._min_winning_lead.item():
            return float(self._error_rate[0, min(lead, self._error_rate.shape[1] - 1)])
        fixed_p = math.erfc(lead / math.sqrt(2 * max(self._untied_count.item(), 1)))
        return min(1.0, self._alpha + fixed_p)

    def reject_means(self, differences: Floats, means: Floats) -> Bools:
        """Return which `means` are too low, by Tango's test at the current boundary."""
        wins, losses = int(np.sum(differences > 0)), int(np.sum(differences < 0))
        boundary = (self._min_winning_lead.item() - 0.5) / math.sqrt(max(wins + losses, 1))
        statistic = compute_tango_statistic(wins, losses, len(differences), means)
        return statistic > max(boundary, self._critical)


class MartingaleRule:
    """A test by betting on differences of scores in [0, 1], with one test martingale for each side.

    Under the null hypothesis, Ville's inequality bounds the probability that a martingale ever
    reaches 2 / alpha by alpha / 2.
    """

    def __init__(self, budget: int, alpha: float) -> None:
        self._budget, self._alpha = budget, alpha
        self._critical = -float(ndtri(alpha / 2))
        self._martingales = _TestMartingales(budget, alpha)
        self._total: Floats = np.zeros(1)

    def add_pairs(self, differences: Floats) -> Ints:
        """Add one pair to each experiment, and return the state codes."""
        martingales = self._martingales
        a_wins, b_wins = martingales.apply_gains([np.stack([differences, -differences])])
        self._total = self._total + differences
        z = np.abs(self._total) / np.sqrt(martingales.squares[0])
        bound = compute_futility_bound(martingales.step_count / self._budget, self._critical)
        return encode_states(a_wins, b_wins, z < bound)

    def compute_p_value(self) -> float:
        """Return the anytime-valid p-value of a single experiment."""
        return min(1.0, 2 * math.exp(-self._martingales.max_log_wealth.max()))

    def reject_means(self, differences: Floats, means: Floats) -> Bools:
        """Return which `means` are too low: those whose martingale reaches the threshold."""
        gains = ((difference - means) / (1 + means) for difference in differences)
        return _TestMartingales(self._budget, self._alpha).apply_gains(gains)


class _TestMartingales:
    """Each bets the wealth-weighted mean of `_BET_GRID`, or more if the budget requires it."""

    def __init__(self, budget: int, alpha: float) -> None:
        self._budget, self._log_threshold = budget, math.log(2 / alpha)
        self.step_count = 0
        self.squares: Floats = np.full(1, 0.25)
        self.max_log_wealth: Floats = np.zeros(1)
        self._log_wealth: Floats = np.zeros(1)
        self._grid_weights: Floats = np.full((1, len(_BET_GRID)), 1 / len(_BET_GRID))

    def apply_gains(self, steps: Iterable[Floats]) -> Bools:
        """Bet on gains of at least -1, and return which martingales ever reached the threshold."""
        for gains in steps:
            self.step_count += 1
            future_squares = (self._budget - self.step_count + 1) * self.squares / self.step_count
            shortfall = np.maximum(self._log_threshold - self._log_wealth, 0)
            target_bet = _TARGET_BET_FACTOR * np.sqrt(2 * shortfall / future_squares)
            bet = np.maximum(self._grid_weights @ _BET_GRID, np.minimum(target_bet, _MAX_BET))
            self._log_wealth = self._log_wealth + np.log1p(bet * gains)
            self.max_log_wealth = np.maximum(self.max_log_wealth, self._log_wealth)
            self.squares = self.squares + gains**2
            weights = self._grid_weights * (1 + gains[..., None] * _BET_GRID)
            self._grid_weights = weights / (weights @ _ONES)[..., None]
        return self.max_log_wealth >= self._log_threshold


def encode_states(a_wins: Bools, b_wins: Bools, is_futile: Bools) -> Ints:
    """Return the state code of each experiment. A win takes precedence over futility."""
    return np.where(a_wins, A_WINS, np.where(b_wins, B_WINS, is_futile * UNDECIDED))
