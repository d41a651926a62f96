"""The number of pairs that a test needs, found by simulating the test on a pilot's runs."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from robotally.episodes.batch import Floats, Ints
from robotally.stats.differences import Difference
from robotally.stats.group_sequential import PairedGateRule, RepeatedIntervalRule
from robotally.stats.noninferiority import Margin, compute_gate_limit
from robotally.stats.pilot import Pilot
from robotally.stats.sequential import ScoreKind
from robotally.stats.stopping import (
    A_WINS,
    B_WINS,
    CONTINUE,
    MartingaleRule,
    SignTestRule,
    StoppingRule,
    simulate_rule,
)
from robotally.stats.stratified import RatioTerms, Scale

MAX_SIMULATED_PAIRS = 2000

_TRIAL_COUNT = 4000
# Each trial of the interval rule estimates a difference at every look, so it gets fewer.
_INTERVAL_RULE_TRIAL_COUNTS = 200, 1000
_TIE_PATTERN_COUNT, _TRIALS_PER_PATTERN = 200, 50
_RUN_BATCH_SIZE = 200_000
_MIN_EFFECT = 1e-12


class Target(NamedTuple):
    """A study must name the better policy or, with `margin`, pass A, with probability `power`."""

    alpha: float
    power: float
    margin: Margin | None = None


class SampleSize(NamedTuple):
    """`pairs` is the budget. Unless `simulated`, it comes from the normal approximation."""

    pairs: int
    power: float
    mean_pairs: float
    simulated: bool = True


class PilotTerms(NamedTuple):
    """The terms of a pilot's runs on one metric, on which higher is better."""

    pilot: Pilot
    a: RatioTerms
    b: RatioTerms
    scale: Scale
    is_binary: bool = False
    horizon: float | None = None  # see `Margin.resolve_size`

    def compute_moments(self) -> tuple[float, float, float]:
        """Return A's estimate, B's estimate, and the variance of the difference of one pair."""
        pilot, estimates, residuals = self.pilot, [], []
        for terms, group in [(self.a, pilot.group_of_a), (self.b, pilot.group_of_b)]:
            x, stratum = pilot.average_by_stratum(terms.x, group), pilot.stratum_of_group[group]
            ratio = pilot.average_by_stratum(terms.y, group) / x
            estimates.append(float(ratio.mean()))
            residuals.append((terms.y - ratio[stratum] * terms.x) / x[stratum])
        return estimates[0], estimates[1], pilot.compute_moments(*residuals)[1]

    def estimate_differences(self, runs_a: Ints, runs_b: Ints, is_paired: bool) -> Difference:
        """Return A - B in each study. The runs have shape (studies, pairs)."""
        study_count, pair_count = runs_a.shape
        stratum_count = min(self.pilot.cycle_length, pair_count)
        strata = np.arange(pair_count) % stratum_count
        cell = (np.arange(study_count)[:, None] * stratum_count + strata).ravel()
        study = np.repeat(np.arange(study_count), stratum_count)
        a, b, scale = self.a[runs_a.ravel()], self.b[runs_b.ravel()], self.scale
        if is_paired:
            return Difference.from_pairs(a, b, cell, study, scale, is_binary=self.is_binary)
        cells = a.estimate_cells(cell, scale)[0], b.estimate_cells(cell, scale)[0]
        return Difference.from_cells(*cells, study, scale)

    def draw_studies(self, pair_count: int, study_count: int) -> Iterator[tuple[Ints, Ints]]:
        """Yield seeded batches of each policy's runs, of shape (studies, `pair_count`)."""
        rng = np.random.default_rng(0)
        batch_size = min(max(_RUN_BATCH_SIZE // pair_count, 1), study_count)
        pair_indices = np.tile(np.arange(pair_count), (batch_size, 1))
        for _ in range(math.ceil(study_count / batch_size)):
            yield self.pilot.draw_pairs(rng, pair_indices)

    def compute_distance(self, margin: Margin | None) -> tuple[float, float]:
        """Return A - B, and its distance from the null hypothesis; 0 if that is true."""
        a, b, _ = self.compute_moments()
        effect = a - b if abs(a - b) > _MIN_EFFECT else 0.0
        if margin is None:
            return effect, abs(effect)
        distance = effect + margin.resolve_size(np.array([b]), self.horizon).item()
        return effect, distance if distance > _MIN_EFFECT else 0.0


def find_fixed_size(terms: PilotTerms, target: Target) -> tuple[float, SampleSize | None]:
    """Return the pilot's A - B, and the smallest fixed study that meets `target`, if any does."""
    (effect, distance), (alpha, power, margin) = terms.compute_distance(target.margin), target
    if not distance:
        return effect, None

    def simulate_size(pair_count: int) -> SampleSize:
        hits = []
        for runs in terms.draw_studies(pair_count, _TRIAL_COUNT):
            difference = terms.estimate_differences(*runs, terms.pilot.is_paired)
            if margin is None:
                low, high = difference.compute_limits(alpha)
                hits.append(low > 0 if effect > 0 else high < 0)
            else:
                size = margin.resolve_size(difference.b.estimate, terms.horizon)
                factor = margin.get_error_factor(terms.horizon)
                critical = difference.compute_critical_value(alpha) * factor
                hits.append(compute_gate_limit(difference, critical) > -size)
        return SampleSize(pair_count, float(np.mean(hits)), pair_count)

    step = terms.pilot.cycle_length
    guess = _approximate_size(distance, terms.compute_moments()[2], alpha, power)
    size = _search_size(simulate_size, guess, alpha, power, step, 2 * step)
    pair_count = max(math.ceil(guess), MAX_SIMULATED_PAIRS + 1)
    return effect, size or SampleSize(pair_count, power, pair_count, simulated=False)


def find_detectable_difference(terms: PilotTerms, pair_count: int, target: Target) -> float:
    """Return the advantage that a fixed study of `pair_count` pairs detects with `target.power`.

    The pilot's sampling distribution is shifted, and scaled above `MAX_SIMULATED_PAIRS`.
    """
    effect, size = terms.compute_distance(None)[0], min(pair_count, MAX_SIMULATED_PAIRS)
    shortfalls = []
    for runs in terms.draw_studies(size, _TRIAL_COUNT):
        difference = terms.estimate_differences(*runs, terms.pilot.is_paired)
        low, high = difference.compute_limits(target.alpha)
        shortfalls.append(effect - low if effect >= 0 else high - effect)
    shortfall = np.nan_to_num(shortfalls, nan=np.inf)
    return float(np.quantile(shortfall, target.power, method="higher")) * math.sqrt(
        size / pair_count
    )


def find_interval_budget(terms: PilotTerms, target: Target) -> tuple[float, SampleSize | None]:
    """Like `find_fixed_size`, for `RepeatedIntervalRule`; None above `MAX_SIMULATED_PAIRS`."""
    (effect, distance), (alpha, power, margin) = terms.compute_distance(target.margin), target
    if not distance:
        return effect, None

    guess = 1.2 * _approximate_size(distance, terms.compute_moments()[2], alpha, power)

    def simulate_size(budget: int) -> SampleSize:
        trial_count = int(np.clip(_RUN_BATCH_SIZE / 2 / budget, *_INTERVAL_RULE_TRIAL_COUNTS))
        rule, states, pair_counts = RepeatedIntervalRule(budget, alpha, margin), [], []
        for runs_a, runs_b in terms.draw_studies(budget, trial_count):
            for look in rule.boundary.looks:
                difference = terms.estimate_differences(runs_a[:, :look], runs_b[:, :look], True)
                state = rule.decide_look(difference, look, terms.horizon)
                is_running = state == CONTINUE
                states += state[~is_running].tolist()
                pair_counts += [look] * int(np.sum(~is_running))
                if not is_running.any():
                    break
                runs_a, runs_b = runs_a[is_running], runs_b[is_running]
        is_correct = np.array(states) == (A_WINS if effect > 0 or margin else B_WINS)
        return SampleSize(budget, float(is_correct.mean()), float(np.mean(pair_counts)))

    return effect, _search_size(simulate_size, guess, alpha, power, 1, 2, min_ratio=1.06)


def find_exact_budget(
    pilot: Pilot, a: Floats, b: Floats, kind: ScoreKind, target: Target
) -> tuple[float, SampleSize | None]:
    """Like `find_interval_budget`, for `SequentialTest` on the run scores `a` and `b`."""
    alpha, power, margin = target
    wins, losses = pilot.compute_win_probabilities(a, b)
    effect, mean_square = float(np.mean(wins - losses)), float(np.mean(wins + losses))
    if kind == "graded":
        effect, mean_square = pilot.compute_moments(a, b)
    effect = effect if abs(effect) > _MIN_EFFECT else 0.0
    if (distance := effect + margin.size if margin else abs(effect)) < _MIN_EFFECT:
        return effect, None

    def simulate_size(budget: int) -> SampleSize:
        rng = np.random.default_rng(0)

        def draw_differences(pair_index: int) -> Floats:
            if kind == "graded" or margin:
                runs_a, runs_b = pilot.draw_pairs(rng, np.full(_TRIAL_COUNT, pair_index))
                return a[runs_a] - b[runs_b]
            win, loss = wins[pair_index % len(wins)], losses[pair_index % len(wins)]
            is_untied = rng.random((_TIE_PATTERN_COUNT, 1)) < win + loss
            is_won = rng.random((_TIE_PATTERN_COUNT, _TRIALS_PER_PATTERN)) * (win + loss) < win
            return np.where(is_untied, np.where(is_won, 1.0, -1.0), 0.0)

        rule: StoppingRule = SignTestRule(budget, alpha, _TIE_PATTERN_COUNT)
        if margin:
            rule = PairedGateRule(budget, alpha, margin.size)
        elif kind == "graded":
            rule = MartingaleRule(budget, alpha)
        states, pair_counts = simulate_rule(rule, draw_differences)
        is_correct = states == (A_WINS if effect > 0 or margin else B_WINS)
        return SampleSize(budget, float(is_correct.mean()), float(pair_counts.mean()))

    guess = 1.15 * _approximate_size(distance, mean_square, alpha, power)
    return effect, _search_size(simulate_size, guess, alpha, power, 1, 1)


def _approximate_size(effect: float, variance: float, alpha: float, power: float) -> float:
    return float((ndtri(power) - ndtri(alpha / 2)) ** 2 * variance / effect**2)


def _search_size(
    simulate_size: Callable[[int], SampleSize],
    guess: float,
    alpha: float,
    power: float,
    step: int,
    min_size: int,
    min_ratio: float = 1,
) -> SampleSize | None:
    """Search multiples of `step`, choosing each next size by the normal approximation.

    Sizes that differ by less than the factor `min_ratio` are not distinguished.
    """
    max_insufficient, sufficient = min_size - step, None
    while guess <= 1.05 * MAX_SIMULATED_PAIRS or sufficient is not None:
        max_size = sufficient.pairs - step if sufficient else MAX_SIMULATED_PAIRS // step * step
        min_next = max(max_insufficient + step, math.ceil(max_insufficient * min_ratio))
        if sufficient:
            max_size = min(max_size, int(sufficient.pairs / min_ratio))
        if max_size < min_next:
            break
        rounded = math.ceil(guess / step) * step
        size = simulate_size(min(max(rounded, min_next), max_size))
        if size.power >= power:
            sufficient = size
            if size.power < power + 0.012:
                break
        else:
            max_insufficient = size.pairs
        achieved = max(min(max(size.power, 0.1), 0.9995), alpha)
        target = power + min(0.006, (1 - power) / 4)
        guess = (
            size.pairs
            * _approximate_size(1, 1, alpha, target)
            / _approximate_size(1, 1, alpha, achieved)
        )
        guess = min(guess, 4 * size.pairs)
    return sufficient
