"""One metric's values in each arm, and the contrasts between the two arms of each pair."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robotally.analyses.robustness.arms import Study
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.clusters import DesignEffect
from robotally.stats.ranks import compute_centred_ranks
from robotally.stats.ratios import WelchEstimates, compute_log_ratio_bias, estimate_means
from robotally.stats.samples import Samples, expand_ranges
from robotally.stats.selection import compute_lee_bounds

_MANTISSA_BITS = 40
# For integer values, each side of a difference gets the variance of this many more deviations of 1,
# so that the interval of a rare count does not collapse if no event was observed.
_PSEUDO_EVENT_COUNT = 3


@dataclass(frozen=True)
class Contrasts:
    """Statistics of one metric. Unless stated otherwise, arrays have shape (pairs,).

    Attributes:
        study: The arms and pairs.
        values: Shape (episodes,), times the metric's sign; NaN for a failure or a missing value.
        is_comparable: Whether both arms of a pair have the same unit.
    """

    study: Study
    values: Floats
    is_comparable: Bools

    @cached_property
    def samples(self) -> Samples:
        """The values of each arm."""
        return Samples.from_values(self.values, self.study.episode_arm, self.study.arms.height)

    @cached_property
    def cluster_means(self) -> Samples:
        """The means of each arm's clusters, which are the units of the rank tests."""
        cluster, is_valid = self.study.episode_cluster, ~np.isnan(self.values)
        means = np.bincount(cluster, np.where(is_valid, self.values, 0)) / np.bincount(
            cluster, is_valid
        )
        # Values that differ only by rounding error must be ties.
        mantissa, exponent = np.frexp(means)
        means = np.ldexp(np.round(mantissa * 2.0**_MANTISSA_BITS), exponent - _MANTISSA_BITS)
        arm = self.study.episode_arm[np.flatnonzero(np.diff(cluster, prepend=-1))]
        return Samples.from_values(means, arm, self.study.arms.height)

    @cached_property
    def min_sizes(self) -> Ints:
        """The number of values in the smaller arm."""
        sizes = self.samples.sizes
        return np.minimum(sizes[self.study.perturbed_arm], sizes[self.study.baseline_arm])

    @cached_property
    def is_testable(self) -> Bools:
        """Whether both arms have comparable values."""
        return (self.min_sizes > 0) & self.is_comparable

    @cached_property
    def task_counts(self) -> Floats:
        """The number of testable pairs of each cell."""
        return self.sum_cells(self.is_testable)

    @cached_property
    def log_ratios(self) -> WelchEstimates:
        """log(perturbed mean / baseline mean)."""
        return self._subtract_arms(self._arm_means.take_logs())

    @cached_property
    def log_ratio_bias(self) -> Floats:
        """The amount by which `log_ratios` is too low."""
        variance = self._arm_means.take_logs().variance
        return compute_log_ratio_bias(
            variance[self.study.perturbed_arm], variance[self.study.baseline_arm]
        )

    def compute_differences(self, averaged_count: Floats | int) -> WelchEstimates:
        """Return perturbed mean - baseline mean, for an average over `averaged_count` pairs."""
        differences = self._subtract_arms(self._arm_means)
        if (self.samples.values % 1).any():
            return differences
        sizes, study = self._count_clusters(), self.study
        extra = sizes[study.perturbed_arm] ** -2 + sizes[study.baseline_arm] ** -2
        variance = differences.variance + _PSEUDO_EVENT_COUNT * extra / averaged_count
        min_df = np.minimum(sizes[study.perturbed_arm], sizes[study.baseline_arm]) - 1
        return WelchEstimates(
            differences.value, variance, variance**2 / np.fmax(differences.df, min_df)
        )

    @cached_property
    def cell_effect(self) -> DesignEffect:
        """The design effect of each cell, beyond that of the clusters within its arms."""
        return self._estimate_effect(self.study.pair_cell, self.study.cells.height)

    @cached_property
    def pair_effect(self) -> DesignEffect:
        """The design effect of each pair, beyond that of the clusters within its arms."""
        pair_count = len(self.study.pair_cell)
        if all(factor.is_repeat for factor in self.study.design.factors):
            return DesignEffect.create_neutral(pair_count)
        return self._estimate_effect(np.arange(pair_count), pair_count)

    def sum_cells(self, pair_values: Floats | Bools) -> Floats:
        """Sum over the pairs of each cell."""
        return np.bincount(self.study.pair_cell, pair_values, self.study.cells.height).astype(float)

    def compute_cell_medians(self, pair_values: Floats) -> Floats:
        """Return the median over the pairs of each cell, omitting NaN."""
        return Samples.from_values(
            pair_values, self.study.pair_cell, self.study.cells.height
        ).median

    def compute_percent_changes(self, arm_values: Floats, mask: Bools) -> Floats:
        """Return the change of `arm_values` in percent; NaN outside `mask` or from 0."""
        perturbed, baseline = (
            arm_values[self.study.perturbed_arm],
            arm_values[self.study.baseline_arm],
        )
        return np.where(mask & (baseline > 0), 100 * (perturbed / baseline - 1), np.nan)

    def average_cells(self, estimates: WelchEstimates) -> WelchEstimates:
        """Average over each cell's pairs, and apply the design effect.

        A pair that is too small to have a variance is omitted, unless all of its cell's are.
        """
        has_variance = np.isfinite(estimates.value + estimates.variance)
        is_used = has_variance | (self.sum_cells(has_variance) == 0)[self.study.pair_cell]
        estimates = estimates.replace_values(np.where(is_used, estimates.value, np.nan))
        means = estimates.average_groups(self.study.pair_cell, self.study.cells.height)
        return means.inflate_variance(self.cell_effect.ratio, self.cell_effect.df)

    def compute_selection_limits(self, *, relative: bool) -> tuple[Floats, Floats]:
        """Return each cell's 95% limits on the Lee bounds of the log ratio or the difference."""
        study = self.study
        rows = ~study.is_success | ~np.isnan(self.values)
        lower, upper = compute_lee_bounds(
            self.values[rows],
            study.episode_arm[rows],
            study.episode_cluster[rows],
            self.samples,
            study.perturbed_arm,
            study.baseline_arm,
            relative=relative,
        )
        is_used = self.is_testable & np.isfinite(lower.value + upper.value)
        lower, upper = (
            self.average_cells(bound.replace_values(np.where(is_used, bound.value, np.nan)))
            for bound in (lower, upper)
        )
        return lower.compute_limits()[0], upper.compute_limits()[1]

    @cached_property
    def _arm_means(self) -> WelchEstimates:
        study = self.study
        return estimate_means(
            self.values, study.episode_arm, study.episode_cluster, study.arms.height
        )

    def _count_clusters(self) -> Floats:
        return self.cluster_means.sizes.astype(np.float64)

    def _subtract_arms(self, means: WelchEstimates) -> WelchEstimates:
        contrast = means.take(self.study.perturbed_arm).subtract(
            means.take(self.study.baseline_arm)
        )
        return contrast.replace_values(np.where(self.is_testable, contrast.value, np.nan))

    def _estimate_effect(self, pair_group: Ints, group_count: int) -> DesignEffect:
        """Estimate the effect on ranks, which is robust to outliers and serves every statistic."""
        study, sizes = self.study, self.samples.sizes
        if not study.design.factors:
            return DesignEffect.create_neutral(group_count)
        valid_rows = np.flatnonzero(~np.isnan(self.values))
        arm = study.episode_arm[valid_rows]
        scores = compute_centred_ranks(self.values[valid_rows], arm) / sizes[arm]
        sides = np.concatenate(
            [study.perturbed_arm[self.is_testable], study.baseline_arm[self.is_testable]]
        )
        indices, side = expand_ranges(self.samples.offsets[sides], sizes[sides])
        is_baseline, pair = np.divmod(side, max(len(sides) // 2, 1))
        rows = valid_rows[indices]
        return study.design.estimate_effect(
            scores[indices],
            (1 - 2 * is_baseline) / sizes[arm[indices]],
            pair_group[self.is_testable][pair],
            rows=rows,
            unit=study.episode_cluster[rows],
            group_count=group_count,
        )
