"""Stratified estimates and their confidence limits, for many groups at once.

A cell is one group's runs in one stratum. The limits of any estimate are computed from each run's
influence on the estimate of its cell.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.critical_values import compute_critical_value
from robotally.stats.groups import ArrayRecord, sum_by_group
from robotally.stats.proportions import Z95, compute_wilson_limits
from robotally.stats.stalls import StallProfile

# A "share" lies in [0, 1] and a "rate" in [0, inf). "plain" and "log" estimates are unbounded.
type Scale = Literal["share", "rate", "plain", "log"]


@dataclass(frozen=True)
class CellEstimates(ArrayRecord):
    """An estimate for each cell. Every field has shape (cells,)."""

    estimate: Floats
    squares: Floats  # the sum of the squared influences of the cell's runs
    run_count: Floats
    failure_influence: Floats  # the fall in `estimate` from one more run that achieves nothing
    ceiling: Floats  # the estimate if every run were perfect
    # For a rate, with h a run's share of the cell's time: the sums of influence * h and of h^2.
    cross_products: Floats
    leverage_squares: Floats

    def apply_jackknife_factor(self, mask: Bools | bool = True) -> Self:
        """Multiply `squares` by n / (n - 1) where `mask`, for estimates that are not linear."""
        factor = np.where(mask, self.run_count / np.maximum(self.run_count - 1, 1), 1)
        return replace(self, squares=self.squares * factor)


@dataclass(frozen=True)
class RatioTerms(ArrayRecord):
    """Each run's terms in a ratio of sums, sum(y) / sum(x). Every field has shape (runs,)."""

    y: Floats
    x: Floats
    best_y: Floats  # y of a perfect run
    worst_x: Floats  # x of a run that achieves nothing

    @classmethod
    def from_arrays(
        cls, y: ArrayLike, x: ArrayLike = 1, best_y: ArrayLike = 1, worst_x: ArrayLike = 1
    ) -> Self:
        """Broadcast the arguments to one shape. The defaults give the mean of `y`."""
        return cls(*np.broadcast_arrays(*(np.asarray(v, float) for v in (y, x, best_y, worst_x))))

    def average_by(self, group: Ints) -> Self:
        """Return the mean terms of each group. `group` holds dense codes."""
        count = sum_by_group(group)
        return type(self)(
            *(sum_by_group(group, getattr(self, field.name)) / count for field in fields(self))
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def estimate_cells(self, cell: Ints, scale: Scale) -> tuple[CellEstimates, Floats]:
        """Return the ratio of each cell, and each run's influence on it. `cell` is dense."""
        run_count, mean = sum_by_group(cell), self.average_by(cell)
        ratio, total_x = mean.y / mean.x, mean.x * run_count
        influence = ratio[cell]
        influence *= self.x
        np.subtract(self.y, influence, out=influence)
        influence /= total_x[cell]
        cross_products = leverage_squares = np.zeros(len(ratio))
        if scale == "rate":
            cross_products = sum_by_group(cell, influence * self.x) / total_x
            leverage_squares = sum_by_group(cell, self.x * self.x) / total_x**2
        cells = CellEstimates(
            estimate=ratio,
            squares=sum_by_group(cell, influence * influence),
            run_count=run_count,
            failure_influence=ratio * mean.worst_x / total_x,
            ceiling=mean.best_y / mean.x,
            cross_products=cross_products,
            leverage_squares=leverage_squares,
        )
        return cells, influence

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_pseudo_values(self, cell: Ints, scale: Scale) -> Floats:
        """Return run scores whose mean and variance in each cell are those of its estimate."""
        cells, influence = self.estimate_cells(cell, "plain")
        estimate, deviation = cells.estimate[cell], cells.run_count[cell] * influence
        scores = np.log(estimate) + deviation / estimate if scale == "log" else estimate + deviation
        return np.where(np.isfinite(scores), scores, 0)


@dataclass(frozen=True)
class StratifiedEstimate(ArrayRecord):
    """The weighted mean of each group's cells; NaN for a group without cells."""

    estimate: Floats
    variance: Floats
    lower_variance: Floats  # with a pseudo-observation of weight 0.5 that achieves nothing
    upper_variance: Floats  # with a perfect pseudo-observation of weight 0.5
    stall_profile: StallProfile
    resolution: Floats  # the largest weight of a single run
    ceiling: Floats
    effective_size: Floats  # the run count of an equally precise design with equal strata
    df: Floats
    stratum_count: Floats
    run_count: Floats

    @cached_property
    def _critical_value(self) -> Floats:
        return compute_critical_value(self.df)

    def compute_limits(
        self, scale: Scale, critical: ArrayLike | None = None
    ) -> tuple[Floats, Floats]:
        """Return the 95% limits, or those for the critical value `critical`."""
        q = self._critical_value if critical is None else np.asarray(critical, float)
        if scale == "share":
            share = np.clip(self.estimate, 0, 1)
            low = self._compute_wilson_limits(share, 1, self.lower_variance, q)[0]
            return low, self._compute_wilson_limits(share, 1, self.upper_variance, q)[1]
        if scale == "rate":
            return self._compute_rate_limits(q)
        half_width = q * np.sqrt(self.variance)
        return self.estimate - half_width, self.estimate + half_width

    @np.errstate(divide="ignore", invalid="ignore")
    def _compute_rate_limits(self, q: Floats) -> tuple[Floats, Floats]:
        # With few successes, a rate is as skewed as the share of its ceiling that it represents.
        share = np.minimum(self.estimate / self.ceiling, 1)
        share_high = self._compute_wilson_limits(share, self.ceiling, self.upper_variance, q)[1]
        # The score test of the stalls has no estimated variance, so it takes a normal value.
        stall_limit = self.stall_profile.compute_lower_limit(q * Z95 / self._critical_value)
        t_limit = np.maximum(self.estimate - q * np.sqrt(self.lower_variance), 0)
        # The pseudo-observation is linear, and overshoots if one stall would outlast all the runs.
        observed_limit = self.estimate - q * np.sqrt(self.variance)
        t_limit = np.maximum(t_limit, np.fmin(observed_limit, stall_limit / 2))
        error = q * np.sqrt(self.upper_variance)
        high = self.estimate + error + np.fmin(error, error**2 / (4 * self.estimate))
        low = np.where(np.isnan(t_limit), np.nan, np.fmin(t_limit, stall_limit))
        return low, np.maximum(high, share_high * self.ceiling)

    @np.errstate(divide="ignore", invalid="ignore")
    def _compute_wilson_limits(
        self, share: Floats, ceiling: Floats | float, variance: Floats, q: Floats
    ) -> tuple[Floats, Floats]:
        binomial_variance = share * (1 - share) * ceiling**2
        # The pseudo-observation must not make graded runs less informative than binary ones.
        # Observed variance may, when the smallest stratum is also the most variable.
        min_size = np.where(
            binomial_variance > 0,
            np.fmin(self.effective_size, binomial_variance / self.variance + 1),
            self.effective_size,
        )
        size = np.fmax(binomial_variance / variance, min_size)
        low, high = compute_wilson_limits(share, size, q)
        return np.where(np.isnan(q), np.nan, low), np.where(np.isnan(q), np.nan, high)


@np.errstate(divide="ignore", invalid="ignore")
def combine_strata(
    cells: CellEstimates,
    group: Ints,
    scale: Scale,
    group_count: int = 0,
    *,
    weight: Floats | None = None,
    favour_small_strata: bool = True,
    single_run_variance: Floats | None = None,
) -> StratifiedEstimate:
    """Return the weighted mean of each group's cells.

    Args:
        cells: The estimates to combine.
        group: The group index of each cell.
        scale: The scale of the estimates.
        group_count: The minimum number of groups in the result.
        weight: The weight of each cell; equal by default.
        favour_small_strata: Assign most of the pseudo-observation to the smallest strata, whose
            variance is the most likely to be underestimated. Otherwise it follows `weight`, as it
            always does for a rate, whose pseudo-observation lasts the whole time limit.
        single_run_variance: For each group, the variance of a cell with one run. By default it
            is the variance of all the group's runs, whose degrees of freedom the cell takes.
    """

    def sum_cells(values: Floats | None) -> Floats:
        return sum_by_group(group, values, group_count)

    n, is_single = cells.run_count, cells.run_count == 1
    run_count = sum_cells(n)
    # The total weight is divided out last, so that the mean of equal estimates is exact.
    w = np.ones(len(n)) if weight is None else weight
    total_weight = sum_cells(w)
    cell_variance, cell_df = cells.squares * n / (n - 1), n - 1
    if is_single.any():
        if single_run_variance is None:
            offset = cells.estimate - (sum_cells(n * cells.estimate) / run_count)[group]
            single_run_variance = sum_cells(n * n * cells.squares + n * offset**2) / (run_count - 1)
        cell_variance = np.where(is_single, single_run_variance[group], cell_variance)
        cell_df = np.where(is_single, run_count[group] - 1, cell_df)
    variance, variance_share = sum_cells(w * w * cell_variance) / total_weight**2, w * w / n
    df = sum_cells(variance_share) ** 2 / sum_cells(variance_share**2 / cell_df)
    success_influence = (cells.ceiling - cells.estimate) / n
    pseudo_weight = w / (n * n) if favour_small_strata and scale != "rate" else w
    pseudo_weight = w * w * pseudo_weight / (2 * sum_cells(pseudo_weight) * total_weight**2)[group]
    lower_variance = variance + sum_cells(pseudo_weight * cells.failure_influence**2)
    share = w / total_weight[group]
    stall_profile = StallProfile.create_empty(len(variance))
    if scale == "rate":
        moments = cells.squares, cells.cross_products, cells.leverage_squares
        stall_profile = StallProfile.from_cells(
            cells.estimate, n, cells.failure_influence, moments, share, group, lower_variance**0.5
        )
    resolution = np.zeros(len(variance))
    np.maximum.at(resolution, group, share / n)
    return StratifiedEstimate(
        estimate=sum_cells(w * cells.estimate) / total_weight,
        variance=variance,
        lower_variance=lower_variance,
        upper_variance=variance + sum_cells(pseudo_weight * success_influence**2),
        stall_profile=stall_profile,
        resolution=resolution,
        ceiling=sum_cells(w * cells.ceiling) / total_weight,
        effective_size=total_weight**2 / sum_cells(variance_share),
        df=np.where(run_count > 1, np.minimum(run_count - 1, df), np.nan),
        stratum_count=sum_cells(None),
        run_count=run_count,
    )
