"""PhAIL's completion, units per hour and time between failures, with 95% intervals.

Every function scores many groups (policies) at once, and takes the design effect of each.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.clusters import DesignEffect
from robotally.stats.groups import sum_by_group
from robotally.stats.proportions import compute_wilson_limits
from robotally.stats.stratified import RatioTerms, Scale, StratifiedEstimate, combine_strata


class Interval(NamedTuple):
    """An estimate and its limits for each group; NaN where they cannot be computed."""

    value: Floats
    low: Floats
    high: Floats


def subtract_intervals(a: Interval, b: Interval) -> Interval:
    """Return A - B by Newcombe's method. A side whose value is NaN is unbounded above."""
    difference = a.value - b.value
    low = difference - np.hypot(a.value - a.low, b.high - b.value)
    high = difference + np.hypot(a.high - a.value, b.value - b.low)
    is_unbounded = np.isnan(difference)
    low = np.where(is_unbounded, a.low - np.where(np.isnan(b.value), np.inf, b.high), low)
    high = np.where(is_unbounded, np.where(np.isnan(a.value), np.inf, a.high) - b.low, high)
    return Interval(difference, low, high)


class CellMix(NamedTuple):
    """The cells that each group consists of. All arrays have one element for each of `cells`."""

    cells: Ints
    group: Ints  # dense codes
    weight: Floats  # the weights of a group add up to 1

    @classmethod
    def create_equal(cls, cells: Ints, group: Ints) -> Self:
        """Give every cell of a group the same weight."""
        return cls(cells, group, 1 / sum_by_group(group)[group])


class Moments(NamedTuple):
    """Each group's number of values, their sum, and their sum of squared deviations."""

    size: Floats
    total: Floats
    squares: Floats

    @classmethod
    def from_values(cls, group: Ints, values: Floats, mask: Bools) -> Self:
        """Summarize the finite `values` where `mask` is true."""
        count, total = sum_by_group(group, mask), sum_by_group(group, values * mask)
        deviations = (total / np.maximum(count, 1))[group]
        deviations -= values
        deviations *= mask
        return cls(count, total, sum_by_group(group, np.square(deviations, out=deviations)))

    def pool_groups(self, mask: Bools, parent: Ints) -> Moments:
        """Merge the groups where `mask` is true; `parent` is the new group of each of those."""
        counts, totals, squares = (values[mask] for values in self)
        count, total = sum_by_group(parent, counts), sum_by_group(parent, totals)
        deviations = totals / np.maximum(counts, 1) - (total / np.maximum(count, 1))[parent]
        return Moments(count, total, sum_by_group(parent, squares + counts * deviations**2))

    @property
    def variance(self) -> Floats:
        """The sample variance; 0 for fewer than two values."""
        return self.squares / np.maximum(self.size - 1, 1)


class RatioCells:
    """A ratio of sums in each cell: items moved over items loaded, or over time."""

    def __init__(self, terms: RatioTerms, cell: Ints, scale: Scale) -> None:
        self._terms, self._cell, self._scale = terms, cell, scale
        self.cells = terms.estimate_cells(cell, scale)[0]

    def compute_pseudo_values(self) -> Floats:
        """Return each run's score, for a design effect."""
        return self._terms.compute_pseudo_values(self._cell, self._scale)

    def combine_cells(self, mix: CellMix) -> StratifiedEstimate:
        """Average the cells. One with a single run takes the variance of its group's run ratios."""
        cells, single_run_variance = self.cells[mix.cells], None
        if (cells.run_count == 1).any():
            group = np.full(len(self.cells.run_count), -1)
            group[mix.cells] = mix.group
            group, y, x = group[self._cell], self._terms.y, self._terms.x
            ratios, is_used = np.where(x > 0, y / x, 0), (group >= 0) & (x > 0)
            moments = Moments.from_values(np.maximum(group, 0), ratios, is_used)
            single_run_variance = moments.variance
        return combine_strata(
            cells,
            mix.group,
            self._scale,
            weight=mix.weight,
            favour_small_strata=False,
            single_run_variance=single_run_variance,
        )


@np.errstate(divide="ignore", invalid="ignore")
def estimate_completion(moved: RatioCells, mix: CellMix, effect: DesignEffect) -> Interval:
    """Return the share of items moved, with Wilson limits at the effective number of runs."""
    mean = moved.combine_cells(mix)
    share, critical = np.clip(mean.estimate.round(15), 0, 1), effect.compute_critical_value(mean.df)
    has_single_run = sum_by_group(mix.group, moved.cells.run_count[mix.cells] == 1) > 0

    def compute_limits(variance: Floats) -> Floats:
        size = np.fmax(share * (1 - share) / variance, mean.effective_size)
        size = np.where(has_single_run, 1 / sum_by_group(mix.group, mix.weight**2), size)
        return np.where(np.isnan(critical), np.nan, compute_wilson_limits(share, size, critical))

    low, high = compute_limits(mean.lower_variance)[0], compute_limits(mean.upper_variance)[1]
    return Interval(share, low, high)


@np.errstate(divide="ignore", invalid="ignore")
def estimate_uph(rate: RatioCells, mix: CellMix, effect: DesignEffect) -> Interval:
    """Return units per hour, for `rate` in items per second."""
    mean = rate.combine_cells(mix)
    mean = replace(mean, df=np.minimum(mean.df, effect.df))
    low, high = mean.compute_limits("rate", effect.compute_critical_value(mean.df))
    return Interval(3600 * mean.estimate, 3600 * low, 3600 * high)


@np.errstate(divide="ignore", invalid="ignore")
def estimate_mtbf(
    failed: Moments, succeeded: Moments, effect: DesignEffect, alpha: float | Floats = 0.05
) -> Interval:
    """Return MTBF/A = t_f + t_s S/F in seconds, from the durations of failed and successful runs.

    Without a failed run there is only a lower limit.
    """
    failures, successes = failed.size, succeeded.size
    n = failures + successes
    failure_time = failed.total / failures
    success_time = np.where(successes > 0, succeeded.total / successes, failure_time)
    value = np.where(failures > 0, (failed.total + succeeded.total) / failures, np.nan)
    z = effect.compute_critical_value(alpha=alpha)
    min_share, max_share = compute_wilson_limits(failures / n, n, z)
    q = effect.compute_critical_value(np.where(n > 1, n - 1, np.nan), alpha)
    duration_variance = failed.variance / failures + successes / failures**2 * succeeded.variance
    duration_term = (q / value) ** 2 * duration_variance
    min_success_time = success_time * (1 - max_share) / max_share
    max_success_time = success_time * (1 - min_share) / min_share
    lower_term = np.log(value / (failure_time + min_success_time)) ** 2
    upper_term = np.log((failure_time + max_success_time) / value) ** 2
    pseudo_observation = 0.5 * (q * failure_time / (failures * value)) ** 2
    low = value * np.exp(-np.sqrt(lower_term + duration_term + pseudo_observation))
    high = value * np.exp(np.sqrt(upper_term + duration_term))
    return Interval(value, np.where(failures > 0, low, min_success_time), high)


@np.errstate(divide="ignore", invalid="ignore")
def estimate_mix_flow(
    uph: Interval, mtbf: Interval, group: Ints, weight: Floats, inflation: Floats | float = 1
) -> tuple[Interval, Interval]:
    """Return the units per hour at which a mix of items would flow, and its MTBF/A.

    Hours per item add up by the weights, and failures per second by each class's share of the
    time. The limits are combined as in Newcombe's method.

    Args:
        uph: The estimate of each cell.
        mtbf: The estimate of each cell.
        group: The dense group index of each cell.
        weight: Each cell's share of its group's items.
        inflation: The factor on each group's combined error for correlation between its cells.
    """

    def combine_reciprocals(interval: Interval, share: Floats, has_few_events: bool) -> Interval:
        cost, max_cost, min_cost = (
            share * np.nan_to_num(1 / values, nan=0, posinf=np.inf) for values in interval
        )
        total = np.bincount(group, cost)
        above, below = (
            inflation * np.sqrt(np.bincount(group, (limit - cost) ** 2))
            for limit in (max_cost, min_cost)
        )
        if has_few_events:
            # The lower limit from a single failure is unreliable, so these errors add linearly.
            below = np.bincount(group, cost - min_cost)
        one = np.where(np.bincount(group, np.isnan(interval.low)) > 0, np.nan, 1.0)
        return Interval(1 / total, one / (total + above), one / np.maximum(total - below, 0))

    hours = weight / uph.value
    time_share = hours / np.bincount(group, hours)[group]
    return combine_reciprocals(uph, weight, False), combine_reciprocals(mtbf, time_share, True)
