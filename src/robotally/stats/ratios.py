"""Means and their ratios, with Welch intervals and cluster-robust variances."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from robotally.episodes.batch import Floats, Ints
from robotally.stats.critical_values import compute_critical_value, compute_welch_df


class WelchEstimates(NamedTuple):
    """Independent estimates, such as means or their logs. The three arrays have the same shape.

    Attributes:
        value: The estimates.
        variance: Their variances; NaN if a component has fewer than two clusters.
        satterthwaite_term: The sum over the components of variance² / degrees of freedom.
    """

    value: Floats
    variance: Floats
    satterthwaite_term: Floats

    def take(self, indices: Ints) -> WelchEstimates:
        """Select estimates."""
        return WelchEstimates(*(values[indices] for values in self))

    @np.errstate(divide="ignore", invalid="ignore")
    def subtract(self, other: WelchEstimates) -> WelchEstimates:
        """Return the difference; of two logs, that is the log of a ratio."""
        variance = self.variance + other.variance
        df_a, df_b = (side.variance**2 / side.satterthwaite_term for side in (self, other))
        # Cap the degrees of freedom at those for equal variances. Otherwise a small sample whose
        # values agree by chance would take on the degrees of freedom of the larger sample.
        max_df = compute_welch_df(1 / (df_a + 1), df_a, 1 / (df_b + 1), df_b)
        term = np.fmax(self.satterthwaite_term + other.satterthwaite_term, variance**2 / max_df)
        return WelchEstimates(self.value - other.value, variance, term)

    def average_groups(self, group_index: Ints, group_count: int) -> WelchEstimates:
        """Return the unweighted mean of the finite estimates in each group."""
        is_finite = np.isfinite(self.value)
        group_index = group_index[is_finite]
        counts = np.bincount(group_index, minlength=group_count)
        counts = np.where(counts > 0, counts, np.nan)
        value, variance, term = (np.bincount(group_index, a[is_finite], group_count) for a in self)
        return WelchEstimates(value / counts, variance / counts**2, term / counts**4)

    def replace_values(self, value: Floats) -> WelchEstimates:
        """Return other values with the same variances."""
        return self._replace(value=value)

    def inflate_variance(self, ratio: Floats, max_df: Floats) -> WelchEstimates:
        """Apply a design effect: multiply the variance by `ratio`, and cap the df at `max_df`."""
        variance = self.variance * ratio
        term = np.maximum(self.satterthwaite_term * ratio**2, variance**2 / max_df)
        return WelchEstimates(self.value, variance, term)

    @np.errstate(divide="ignore", invalid="ignore")
    def take_logs(self) -> WelchEstimates:
        """Return the logs of the estimates, with variances by the delta method."""
        square = self.value**2
        return WelchEstimates(
            np.log(self.value), self.variance / square, self.satterthwaite_term / square**2
        )

    @property
    @np.errstate(divide="ignore", invalid="ignore")
    def df(self) -> Floats:
        """The Welch-Satterthwaite degrees of freedom."""
        return np.where(
            self.satterthwaite_term > 0, self.variance**2 / self.satterthwaite_term, 1.0
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_p_values(self) -> Floats:
        """Return the two-sided p-values against 0. A value within rounding error of 0 has 1."""
        p = 2 * stdtr(self.df, -np.abs(self.value) / np.sqrt(self.variance))
        return np.where(np.abs(self.value) <= 1e-12, 1.0, p)

    def compute_limits(self) -> tuple[Floats, Floats]:
        """Return the lower and upper limits of the 95% Welch t interval."""
        half_width = compute_critical_value(self.df) * np.sqrt(self.variance)
        return self.value - half_width, self.value + half_width


@np.errstate(divide="ignore", invalid="ignore")
def estimate_means(
    values: Floats, sample_index: Ints, cluster_index: Ints, sample_count: int
) -> WelchEstimates:
    """Estimate each sample's mean.

    Args:
        values: Shape (values,). NaN is omitted.
        sample_index: The sample of each value.
        cluster_index: The cluster of each value, such as the variant that it repeats. Clusters are
            numbered from 0 across all samples, and none spans two samples. Use `arange` for
            independent values.
        sample_count: The number of samples.
    """
    is_valid = ~np.isnan(values)
    values, sample, cluster = values[is_valid], sample_index[is_valid], cluster_index[is_valid]
    sizes = np.bincount(sample, minlength=sample_count)
    # Subtracting one of a sample's own values makes the mean of equal values exact.
    origin = np.zeros(sample_count)
    origin[sample] = values
    mean = origin + np.bincount(sample, values - origin[sample], sample_count) / sizes
    cluster_sizes = np.bincount(cluster)
    cluster_sample = np.zeros(len(cluster_sizes), np.int64)
    cluster_sample[cluster] = sample
    cluster_counts = np.bincount(cluster_sample, cluster_sizes > 0, sample_count)
    residuals = np.bincount(cluster, values - mean[sample])
    sum_of_squares = np.bincount(cluster_sample, residuals**2, sample_count)
    df = np.where(cluster_counts > 1, cluster_counts - 1, np.nan)
    variance = cluster_counts / df * sum_of_squares / sizes**2
    return WelchEstimates(mean, variance, variance**2 / df)


def estimate_log_means(
    values: Floats, sample_index: Ints, cluster_index: Ints, sample_count: int
) -> WelchEstimates:
    """Estimate the log of each sample's mean. The parameters are those of `estimate_means`."""
    return estimate_means(values, sample_index, cluster_index, sample_count).take_logs()


def compute_log_ratio_bias(numerator_variance: Floats, denominator_variance: Floats) -> Floats:
    """Return how far a log ratio of means is biased downwards, given the variances of the logs.

    Averaging over tasks does not reduce this bias.
    """
    return np.nan_to_num(numerator_variance - denominator_variance) / 2


def convert_to_percent_change(log_ratio: Floats) -> Floats:
    """Convert a log ratio to a change in percent."""
    with np.errstate(over="ignore"):
        return 100 * np.expm1(log_ratio)
