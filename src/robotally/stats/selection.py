"""Lee bounds: the range of changes among successes that survivorship bias could produce."""

import numpy as np

from robotally.episodes.batch import Floats, Ints
from robotally.stats.ratios import WelchEstimates, compute_log_ratio_bias
from robotally.stats.samples import Samples, expand_ranges


@np.errstate(divide="ignore", invalid="ignore")
def compute_lee_bounds(
    values: Floats,
    arm: Ints,
    cluster: Ints,
    successes: Samples,
    first: Ints,
    second: Ints,
    *,
    relative: bool = True,
) -> tuple[WelchEstimates, WelchEstimates]:
    """Bound log(mean of arm `first[i]` / mean of arm `second[i]`) over always-successful episodes.

    The arm with the higher success rate is trimmed to the other's rate, once from above and once
    from below. The variances come from each cluster's influence function, its failures included,
    so they account for the trimmed share being an estimate.

    Args:
        values: Shape (episodes,), sorted by `arm` and `cluster`; NaN for a failure.
        arm: The arm of each episode.
        cluster: The cluster of each episode.
        successes: `values`, with one sample for each arm.
        first: Arm indices, of shape (pairs,).
        second: Arm indices, of shape (pairs,).
        relative: If false, bound the difference of the means instead of their log ratio.

    Returns:
        The lower and the upper bound of each pair.
    """
    episode_counts = np.bincount(arm, minlength=len(successes.sizes))
    rate = successes.sizes / episode_counts
    is_first_trimmed = rate[first] > rate[second]
    trimmed = np.where(is_first_trimmed, first, second)
    untrimmed = np.where(is_first_trimmed, second, first)
    sizes = successes.sizes[trimmed]
    kept = np.nan_to_num(np.minimum(rate[untrimmed] * episode_counts[trimmed], sizes))
    # A small sample's tails are less extreme than its population's. Trimming up to half an
    # episode more removes that bias, which averaging over tasks does not.
    kept = np.maximum(kept - np.minimum(sizes - kept, 0.5), np.minimum(kept, 1))
    offsets = np.cumsum(episode_counts) - episode_counts
    trimmed_arms, untrimmed_arms = (
        _ConcatenatedArms(values, cluster, offsets[side], episode_counts[side])
        for side in (trimmed, untrimmed)
    )
    untrimmed_mean = successes.mean[untrimmed]
    residuals = untrimmed_arms.values - untrimmed_mean[untrimmed_arms.pair]
    residuals = np.nan_to_num(
        residuals / untrimmed_mean[untrimmed_arms.pair] if relative else residuals
    )
    is_success = ~np.isnan(untrimmed_arms.values)

    def compare_with_tail(tail: int) -> WelchEstimates:
        """Compare the untrimmed mean with that of the upper (+1) or lower (-1) `kept` values."""
        depth = np.maximum(np.ceil(kept - 1e-9).astype(np.int64) - 1, 0)
        cutoff = successes.get_order_statistics(depth if tail < 0 else sizes - 1 - depth, trimmed)
        excess = tail * np.fmax(tail * (trimmed_arms.values - cutoff[trimmed_arms.pair]), 0)
        tail_mean = cutoff + np.bincount(trimmed_arms.pair, excess, len(kept)) / kept
        divisor = tail_mean if relative else 1
        rate_sensitivity = np.nan_to_num((tail_mean - cutoff) / divisor)
        influence = residuals + is_success * rate_sensitivity[untrimmed_arms.pair]
        tail_variance = trimmed_arms.compute_variance(excess) / (kept * divisor) ** 2
        variance = untrimmed_arms.compute_variance(influence) / successes.sizes[untrimmed] ** 2
        log_ratio = np.log(untrimmed_mean / tail_mean) + compute_log_ratio_bias(
            variance, tail_variance
        )
        return WelchEstimates(
            log_ratio if relative else untrimmed_mean - tail_mean,
            tail_variance + variance,
            tail_variance**2 / trimmed_arms.df + variance**2 / untrimmed_arms.df,
        )

    def orient_bound(if_second_trimmed: WelchEstimates, inverse: WelchEstimates) -> WelchEstimates:
        if_first_trimmed = inverse._replace(value=-inverse.value)
        fields = zip(if_first_trimmed, if_second_trimmed, strict=True)
        return WelchEstimates(*(np.where(is_first_trimmed, a, b) for a, b in fields))

    lower, upper = compare_with_tail(+1), compare_with_tail(-1)
    return orient_bound(lower, upper), orient_bound(upper, lower)


class _ConcatenatedArms:
    """The episodes of one arm of each pair, concatenated."""

    def __init__(self, values: Floats, cluster: Ints, offsets: Ints, sizes: Ints) -> None:
        indices, self.pair = expand_ranges(offsets, sizes)
        self.values, self._sizes = values[indices], sizes
        starts_cluster = np.diff(cluster[indices], prepend=-1) != 0
        starts_cluster |= np.diff(self.pair, prepend=-1) != 0
        self._cluster, self._cluster_pair = np.cumsum(starts_cluster) - 1, self.pair[starts_cluster]
        self._cluster_sizes = np.bincount(self._cluster)
        has_success = np.bincount(self._cluster, ~np.isnan(self.values)) > 0
        cluster_counts = np.bincount(self._cluster_pair, has_success, len(sizes))
        self.df = np.where(cluster_counts > 1, cluster_counts - 1, np.nan)

    def compute_variance(self, influence: Floats) -> Floats:
        """Return the cluster-robust variance of each pair's sum of `influence`."""
        sums = np.bincount(self._cluster, influence)
        mean = np.bincount(self._cluster_pair, sums, len(self._sizes)) / self._sizes
        residuals = sums - self._cluster_sizes * mean[self._cluster_pair]
        sum_of_squares = np.bincount(self._cluster_pair, residuals**2, len(mean))
        return np.asarray(sum_of_squares * (self.df + 1) / self.df, np.float64)
