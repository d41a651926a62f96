"""Design effects: how much clustering widens an interval that assumes independent units.

An interval allows for clusters by using `DesignEffect.compute_critical_value` in place of its own
critical value. For Wilson's interval that equals dividing the sample size by the variance ratio.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, stdtr

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.critical_values import compute_critical_value
from robotally.stats.groups import (
    ArrayRecord,
    count_groups,
    encode_keys,
    get_group_values,
    sum_by_group,
)

# With fewer values, a factor has too few degrees of freedom to be a cluster across strata.
MIN_CLUSTER_COUNT = 4
_MIN_NESTED_SESSION_COUNT = 20
# The weight, in informative runs, of the assumption that the repeats of a start are identical.
_REPEAT_PRIOR_WEIGHT = 0.1


class ClusterFactor(NamedTuple):
    """A field on which runs may be dependent."""

    name: str
    codes: Ints  # equal for runs of one cluster, also across strata and arms; -1 where unknown
    is_repeat: bool  # its runs repeat one initial state, and so can be identical

    def select_runs(self, runs: Ints | Bools) -> Self:
        """Return the factor for a selection of the runs."""
        return self._replace(codes=self.codes[runs])


@dataclass(frozen=True)
class DesignEffect(ArrayRecord):
    """The effect of clustering on the estimate of each group."""

    ratio: Floats  # cluster-robust variance over the variance under independence; at least 1
    df: Floats  # infinite without clusters
    # Bit i of these masks refers to factor i.
    clustered: Ints  # the interval allows for the factor
    conditional: Ints  # it has too few values, and the interval is conditional on them

    @classmethod
    def create_neutral(cls, group_count: int) -> Self:
        """Return the design effect of independent runs."""
        no_factors = np.zeros(group_count, np.int64)
        return cls(np.ones(group_count), np.full(group_count, np.inf), no_factors, no_factors)

    def compute_critical_value(
        self, df: ArrayLike = np.inf, alpha: float | Floats = 0.05
    ) -> Floats:
        """Return the two-sided critical value for a statistic with `df` under independence."""
        return compute_critical_value(np.minimum(df, self.df), alpha) * np.sqrt(self.ratio)

    def compute_p_value(self, statistic: Floats, df: ArrayLike = np.inf) -> Floats:
        """Return the two-sided p-value of a statistic with `df` under independence."""
        adjusted = np.abs(statistic) / np.sqrt(self.ratio)
        return np.asarray(2 * stdtr(np.minimum(df, self.df), -adjusted))


@np.errstate(divide="ignore", invalid="ignore")
def estimate_design_effect(
    scores: Floats,
    weight: Floats,
    group: Ints,
    stratum: Ints,
    factors: Sequence[ClusterFactor],
    *,
    arm: Ints | None = None,
    unit: Ints | None = None,
    group_count: int = 0,
) -> DesignEffect:
    """Return the design effect of each group's estimate, sum(weight * scores).

    The variance is the bias-reduced sandwich estimate (CR2) with fixed strata. Several factors
    combine by inclusion-exclusion, and none may lower the variance. All arrays have shape (runs,).

    Args:
        scores: Each run's value, or its pseudo-value if the estimate is not a mean. Finite.
        weight: Each run's signed, non-zero weight; its scale within a group is irrelevant.
        group: The estimate that each run contributes to. A run may be listed in several groups.
        stratum: Each run's stratum.
        factors: The fields on which runs may be dependent.
        arm: For a contrast, the side that each run is on. By default the sign of `weight`.
        unit: Equal for runs whose dependence the interval already allows for, such as a pair.
        group_count: The minimum length of the result.
    """
    effect = DesignEffect.create_neutral(count_groups(group, group_count))
    if not factors or not len(group):
        return effect
    residuals = _Residuals(scores, weight, group, stratum, arm, unit, len(effect.ratio))
    base = residuals.estimate_variance(residuals.unit)
    variance, df = base.variance, effect.df
    clustered, conditional = effect.clustered, effect.conditional
    counted: list[Ints] = []
    for index, factor in enumerate(factors):
        cluster, is_clustered, is_conditional = residuals.choose_clusters(factor)
        clustered = clustered | is_clustered << index
        conditional = conditional | is_conditional << index
        if not is_clustered.any():
            continue
        own = residuals.estimate_variance(cluster)
        overlap = residuals.estimate_intersection_variance(cluster, base.variance)
        for other in counted:
            shared = residuals.estimate_variance(encode_keys(cluster, other))
            overlap = np.maximum(overlap, shared.variance)
        counted.append(cluster)
        variance = variance + np.where(is_clustered, np.maximum(own.variance - overlap, 0), 0)
        df = np.where(is_clustered, np.minimum(df, own.df), df)
        if factor.is_repeat:
            effect.ratio[:] = np.fmax(effect.ratio, own.max_variance / base.max_variance)
    # Where (almost) all runs agree, nothing shows that repeats add information.
    prior = _REPEAT_PRIOR_WEIGHT / (_REPEAT_PRIOR_WEIGHT + residuals.count_informative_runs())
    observed = np.where(
        base.variance > 1e-12 * residuals.sum_squares(), variance / base.variance, 1
    )
    ratio = observed + prior * np.maximum(effect.ratio - observed, 0)
    return DesignEffect(ratio, df, clustered, conditional)


@np.errstate(divide="ignore", invalid="ignore")
def compute_cluster_p_values(scores: Floats, group: Ints, stratum: Ints, codes: Ints) -> Floats:
    """Test in each group whether clusters differ in mean score, within strata.

    `codes` are non-negative. The p-value is NaN where no stratum has two clusters.
    """
    group_count = count_groups(group)
    residuals = _Residuals(scores, np.ones(len(scores)), group, stratum, None, None, group_count)
    independent = residuals.estimate_variance(residuals.unit)
    robust = residuals.estimate_variance(encode_keys(group, codes))
    statistic = robust.df * robust.variance / independent.variance
    return np.where(robust.df > 1e-9, chdtrc(robust.df, statistic), np.nan)


class _Variance(NamedTuple):
    variance: Floats
    df: Floats
    max_variance: Floats  # if each cluster's runs within a cell were identical, with variance 1


class _Residuals:
    """Weighted residuals from the mean of each cell: one arm's runs in one stratum of a group."""

    def __init__(
        self,
        scores: Floats,
        weight: Floats,
        group: Ints,
        stratum: Ints,
        arm: Ints | None,
        unit: Ints | None,
        group_count: int,
    ) -> None:
        self._group, self._stratum, self._group_count = group, stratum, group_count
        self._has_units = unit is not None
        self.unit = np.arange(len(group)) if unit is None else encode_keys(group, unit)
        arm = (weight < 0).astype(np.int64) if arm is None else arm
        cell = encode_keys(group, arm, stratum)
        # A cell with one unit has no residual, so such cells are pooled within their arm.
        if (is_single := _is_constant(cell, self.unit)).any():
            cell = encode_keys(group, arm, np.where(is_single, 0, stratum + 1))
        self._cell, self._weight = cell, np.abs(weight)
        self._cell_weight = np.bincount(cell, self._weight)
        offsets = scores - (np.bincount(cell, self._weight * scores) / self._cell_weight)[cell]
        self._values = np.where(np.abs(offsets) > 1e-12 * np.abs(scores), weight * offsets, 0)

    def choose_clusters(self, factor: ClusterFactor) -> tuple[Ints, Bools, Bools]:
        """Return each run's cluster, and which groups are clustered on or conditional on `factor`.

        Clusters span strata if there are enough of them, and are nested in strata otherwise. A run
        is clustered by its unit if `factor` is unknown for it or constant in its cell.
        """
        group, codes, is_known = self._group, factor.codes + 1, factor.codes >= 0
        is_used = is_known & ~_is_constant(self._cell, codes)
        cluster = encode_keys(group, codes)
        is_few = self._count_clusters(cluster, is_used) < MIN_CLUSTER_COUNT
        if is_few[group[is_used]].any():
            cluster = encode_keys(cluster, self._stratum * is_few[group])
            min_count = 2 if factor.is_repeat else _MIN_NESTED_SESSION_COUNT
            is_used &= (~is_few | (self._count_clusters(cluster, is_used) >= min_count))[group]
        is_clustered = self._sum_runs(is_used & ~_is_constant(cluster, self.unit)) > 0
        is_fixed = ~is_used if factor.is_repeat else ~is_used | is_few[group]
        is_conditional = self._sum_runs(is_known & is_fixed)
        if not (is_used := is_used & is_clustered[group]).all():
            cluster = encode_keys(np.where(is_used, cluster, len(group) + self.unit))
        return cluster, is_clustered, is_conditional > 0

    def estimate_variance(self, cluster: Ints) -> _Variance:
        """Return the CR2 variance of each group. `cluster` is dense, and nested in groups."""
        block = encode_keys(cluster, self._cell)
        block_weight, block_cluster = (
            np.bincount(block, self._weight),
            get_group_values(block, cluster),
        )
        leverage = block_weight / self._cell_weight[get_group_values(block, self._cell)]
        remainder = np.where(leverage < 1 - 1e-9, 1 - leverage, 0)
        block_total = np.bincount(block, self._values) / np.sqrt(np.where(remainder, remainder, 1))
        cluster_group = get_group_values(cluster, self._group)

        def sum_clusters(values: Floats) -> Floats:
            return np.bincount(cluster_group, values, self._group_count).astype(float)

        # Satterthwaite's effective number of clusters, less the share used to fit cell means.
        cluster_weight = np.bincount(block_cluster, block_weight)
        effective_count = sum_clusters(cluster_weight**2) ** 2 / sum_clusters(cluster_weight**4)
        free_weight = sum_clusters(np.bincount(block_cluster, block_weight * remainder))
        df = effective_count * free_weight / sum_clusters(cluster_weight)
        return _Variance(
            sum_clusters(np.bincount(block_cluster, block_total) ** 2),
            np.where(df > 0, np.maximum(df, 1), 0),
            sum_clusters(np.bincount(block_cluster, block_weight**2)),
        )

    def estimate_intersection_variance(self, cluster: Ints, unit_variance: Floats) -> Floats:
        """Return the variance from runs that share both `cluster` and a unit."""
        if not self._has_units or _is_constant(self.unit, cluster).all():
            return unit_variance
        return self.estimate_variance(encode_keys(self.unit, cluster)).variance

    def sum_squares(self) -> Floats:
        """Return each group's sum of squared residuals."""
        return self._sum_runs(self._values**2)

    def count_informative_runs(self) -> Floats:
        """Return the effective number of runs that each group's variance comes from."""
        return np.nan_to_num(self.sum_squares() ** 2 / self._sum_runs(np.square(self._values**2)))

    def _sum_runs(self, values: Floats | Bools) -> Floats:
        return sum_by_group(self._group, values, self._group_count)

    def _count_clusters(self, cluster: Ints, is_used: Bools) -> Floats:
        has_runs = np.bincount(cluster, is_used) > 0
        return sum_by_group(get_group_values(cluster, self._group), has_runs, self._group_count)


def _is_constant(group: Ints, values: Ints) -> Bools:
    """Return for each element whether `values` is constant within its group."""
    differs = values != get_group_values(group, values)[group]
    return np.asarray(np.bincount(group, differs) == 0)[group]
