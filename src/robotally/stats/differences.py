"""The difference of two stratified estimates, from the limits of each (Newcombe's method)."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from robotally.episodes.batch import Floats, Ints
from robotally.stats.clusters import DesignEffect
from robotally.stats.critical_values import compute_welch_df
from robotally.stats.groups import count_groups, sum_by_group
from robotally.stats.stratified import (
    CellEstimates,
    RatioTerms,
    Scale,
    StratifiedEstimate,
    combine_strata,
)

# The correlation is shrunk as if this many uncorrelated pairs had been added, so that pairs that
# all agree do not give an interval of zero width. Bounded scores can hide rare, large differences.
_UNCORRELATED_PAIR_COUNT = {"share": 4.0, "rate": 4.0, "plain": 0.1, "log": 0.1}


@dataclass(frozen=True)
class Difference:
    """A - B, for many comparisons at once. Every array has shape (comparisons,)."""

    a: StratifiedEstimate
    b: StratifiedEstimate
    scale: Scale
    correlation: Floats  # NaN where the runs are not paired
    bias: Floats  # the largest bias of a log ratio that unequal run counts can cause
    # The shares of pairs that A wins and loses; NaN unless the pairs are of binary outcomes.
    win_share: Floats
    loss_share: Floats
    design_effect: DesignEffect

    @classmethod
    def from_cells(
        cls,
        a: CellEstimates,
        b: CellEstimates,
        group: Ints,
        scale: Scale,
        group_count: int = 0,
        weight: Floats | None = None,
    ) -> Self:
        """Compare unpaired runs. Cell i of `a` and of `b` is a stratum of comparison `group[i]`."""
        bias = np.zeros(count_groups(group, group_count))
        if scale == "log":
            a, b = take_logarithm(a), take_logarithm(b)
            bias = _compute_log_bias(a, b, group, len(bias))
        estimate_a, estimate_b = (
            combine_strata(cells, group, scale, group_count, weight=weight) for cells in (a, b)
        )
        unknown, neutral = np.full(len(bias), np.nan), DesignEffect.create_neutral(len(bias))
        return cls(estimate_a, estimate_b, scale, unknown, bias, unknown, unknown, neutral)

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore")
    def from_pairs(
        cls,
        a: RatioTerms,
        b: RatioTerms,
        cell: Ints,
        group: Ints,
        scale: Scale,
        group_count: int = 0,
        weight: Floats | None = None,
        *,
        is_binary: bool = False,
    ) -> Self:
        """Compare paired runs. Pair i is in stratum `cell[i]` of comparison `group[cell[i]]`."""
        cells_a, influence_a = a.estimate_cells(cell, scale)
        cells_b, influence_b = b.estimate_cells(cell, scale)
        unpaired = cls.from_cells(cells_a, cells_b, group, scale, group_count, weight)
        if is_binary:
            w = np.ones(len(group)) if weight is None else weight
            cell_wins = sum_by_group(cell, np.maximum(a.y - b.y, 0)) / cells_a.run_count
            total_weight = sum_by_group(group, w, group_count)
            wins = sum_by_group(group, w * cell_wins, group_count) / total_weight
            losses = np.maximum(wins - unpaired.estimate, 0)
            unpaired = replace(unpaired, win_share=wins, loss_share=losses)
        if scale == "log":
            influence_a = influence_a / cells_a.estimate[cell]
            influence_b = influence_b / cells_b.estimate[cell]
            cells_a, cells_b = take_logarithm(cells_a), take_logarithm(cells_b)
        cell_differences = replace(
            cells_a,
            estimate=cells_a.estimate - cells_b.estimate,
            squares=sum_by_group(cell, (influence_a - influence_b) ** 2),
        )
        paired = combine_strata(cell_differences, group, "plain", group_count, weight=weight)
        variance_a, variance_b = unpaired.a.variance, unpaired.b.variance
        covariance = (variance_a + variance_b - paired.variance) / 2
        observed = np.clip(covariance / np.sqrt(variance_a * variance_b), -1, 1)
        observed = np.where(np.minimum(variance_a, variance_b) > 1e-24, observed, 0)
        size = paired.effective_size
        shrunk = observed * size / (size + _UNCORRELATED_PAIR_COUNT[scale])
        return replace(unpaired, correlation=np.minimum(observed, shrunk))

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        """Concatenate comparisons that have the same scale."""
        return cls(
            StratifiedEstimate.concatenate([part.a for part in parts]),
            StratifiedEstimate.concatenate([part.b for part in parts]),
            parts[0].scale,
            np.concatenate([part.correlation for part in parts]),
            np.concatenate([part.bias for part in parts]),
            np.concatenate([part.win_share for part in parts]),
            np.concatenate([part.loss_share for part in parts]),
            DesignEffect.concatenate([part.design_effect for part in parts]),
        )

    def __getitem__(self, index: Ints | slice) -> Self:
        arrays = {f.name: getattr(self, f.name)[index] for f in fields(self) if f.name != "scale"}
        return replace(self, **arrays)

    def orient(self, sign: int) -> Self:
        """Return A - B for a positive `sign`, and B - A otherwise."""
        if sign > 0:
            return self
        swapped = replace(self, win_share=self.loss_share, loss_share=self.win_share)
        return replace(swapped, a=self.b, b=self.a, bias=-self.bias)

    @property
    def estimate(self) -> Floats:
        """A - B. Rounding error between equal estimates is returned as 0."""
        difference = self.a.estimate - self.b.estimate
        return np.where(np.abs(difference) < 1e-12 * np.abs(self.a.estimate), 0.0, difference)

    @cached_property
    @np.errstate(divide="ignore", invalid="ignore")
    def df(self) -> Floats:
        """Welch's degrees of freedom, or those of either side for pairs."""
        a, b = self.a, self.b
        variance_a, variance_b = self._compute_variance(a), self._compute_variance(b)
        # The second term stops a small sample with a low variance by chance from raising df.
        welch_df = np.minimum(
            compute_welch_df(variance_a, a.df, variance_b, b.df),
            compute_welch_df(1 / a.effective_size, a.df, 1 / b.effective_size, b.df),
        )
        df = np.where(np.isnan(self.correlation), welch_df, a.df)
        return np.where(variance_a + variance_b > 1e-24 * a.estimate**2, df, np.nan)

    def compute_critical_value(self, alpha: float | Floats = 0.05) -> Floats:
        """Return the two-sided critical value, with the design effect."""
        return self.design_effect.compute_critical_value(self.df, alpha)

    def compute_limits(self, alpha: float | Floats = 0.05) -> tuple[Floats, Floats]:
        """Return the two-sided limits; NaN where a side has one run, or where no value varies."""
        below, above = self.compute_half_widths(self.compute_critical_value(alpha))
        return self.estimate - below, self.estimate + above

    def compute_p_value(self) -> Floats:
        """Return the alpha at which a limit is 0."""
        estimate = self.estimate
        low, high = np.zeros(len(estimate)), np.ones(len(estimate))
        for _ in range(36):  # bisect q / (1 + q), which is bounded
            middle = (low + high) / 2
            below, above = self.compute_half_widths(middle / (1 - middle))
            excludes_zero = np.where(estimate > 0, below, above) < np.abs(estimate)
            low, high = np.where(excludes_zero, middle, low), np.where(excludes_zero, high, middle)
        return self.design_effect.compute_p_value(low / (1 - low), self.df)

    def compute_half_widths(self, critical: ArrayLike) -> tuple[Floats, Floats]:
        """Return the distances from `estimate` to the lower and upper limit at `critical`."""
        a, b = self._sides
        a_low, a_high = a.compute_limits(self.scale, critical)
        b_low, b_high = b.compute_limits(self.scale, critical)
        correlation = np.nan_to_num(self.correlation)

        def combine_distances(first: Floats, second: Floats) -> Floats:
            return np.sqrt((first - second) ** 2 + 2 * (1 - correlation) * first * second)

        return (
            combine_distances(a.estimate - a_low, b_high - b.estimate) + np.maximum(self.bias, 0),
            combine_distances(a_high - a.estimate, b.estimate - b_low) + np.maximum(-self.bias, 0),
        )

    @cached_property
    def _sides(self) -> list[StratifiedEstimate]:
        df = np.minimum(self.df, self.design_effect.df)
        sides = [replace(side, df=df) for side in (self.a, self.b)]
        if self.scale in ("share", "rate"):
            return sides
        return [replace(side, variance=self._compute_variance(side)) for side in sides]

    def _compute_variance(self, side: StratifiedEstimate) -> Floats:
        if self.scale in ("share", "rate"):
            return (side.lower_variance + side.upper_variance) / 2
        # A pseudo-observation of weight 0.5 at the other side's estimate keeps the variance of a
        # few equal values positive.
        return side.variance + (self.estimate / side.effective_size) ** 2 / 2


def take_logarithm(cells: CellEstimates) -> CellEstimates:
    """Return the logarithms of the estimates, with variances by the delta method."""
    squares = cells.squares / cells.estimate**2
    return replace(cells, estimate=np.log(cells.estimate), squares=squares)


def _compute_log_bias(a: CellEstimates, b: CellEstimates, group: Ints, group_count: int) -> Floats:
    # The log of a mean of n runs is biased by about -cv^2 / 2n, in every stratum alike.
    def sum_cells(values: Floats | None) -> Floats:
        return sum_by_group(group, values, group_count)

    df = np.maximum(sum_cells(a.run_count + b.run_count - 2), 1)
    cv_squared = sum_cells(a.run_count**2 * a.squares + b.run_count**2 * b.squares) / df
    stratum_count = np.maximum(sum_cells(None), 1)
    return cv_squared / 2 * sum_cells(1 / b.run_count - 1 / a.run_count) / stratum_count
