"""Order statistics of many small samples at once, without a loop over the samples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from robotally.episodes.batch import Floats, Ints


@dataclass(frozen=True)
class Samples:
    """Concatenated samples, each sorted. Statistics have shape (samples,), and are NaN if empty.

    Attributes:
        values: Shape (values,), sorted by sample and then by value.
        sample_index: The sample of each value.
        sizes: The number of values of each sample.
        dense_rank: Each value's rank among the distinct values of all samples.
    """

    values: Floats
    sample_index: Ints
    sizes: Ints
    dense_rank: Ints

    @classmethod
    def from_values(cls, values: Floats, sample_index: Ints, sample_count: int) -> Self:
        """Sort `values` into `sample_count` samples, omitting NaN."""
        is_valid = ~np.isnan(values)
        distinct_values, rank = np.unique(values[is_valid], return_inverse=True)
        keys = np.sort(sample_index[is_valid] * len(values) + rank)
        sample_index, rank = np.divmod(keys, max(len(values), 1))
        sizes = np.bincount(sample_index, minlength=sample_count)
        return cls(distinct_values[rank], sample_index, sizes, rank)

    @cached_property
    def offsets(self) -> Ints:
        """The index in `values` of each sample's first value."""
        return np.cumsum(self.sizes) - self.sizes

    def sum_by_sample(self, terms: Floats) -> Floats:
        """Sum `terms`, which has the shape of `values`, within each sample."""
        return np.asarray(np.bincount(self.sample_index, terms, len(self.sizes)), np.float64)

    def get_order_statistics(self, rank: Ints, samples: Ints | slice = slice(None)) -> Floats:
        """Return the value at the 0-based `rank` of each of `samples`."""
        padded = np.append(self.values, np.nan)
        return padded[np.where(self.sizes[samples] > 0, self.offsets[samples] + rank, -1)]

    @cached_property
    def mean(self) -> Floats:
        """The mean, which is exact for a sample of equal values."""
        minimum = self.get_order_statistics(np.zeros_like(self.sizes))
        excess = self.sum_by_sample(self.values - minimum[self.sample_index])
        return minimum + excess / np.maximum(self.sizes, 1)

    @cached_property
    def median(self) -> Floats:
        """The middle value, or the mean of the two middle values."""
        lower, upper = map(self.get_order_statistics, [(self.sizes - 1) // 2, self.sizes // 2])
        return (lower + upper) / 2

    @cached_property
    def mad(self) -> Floats:
        """The unscaled median absolute deviation; 0 if it is only rounding error."""
        deviations = np.abs(self.values - self.median[self.sample_index])
        mad = self.from_values(deviations, self.sample_index, len(self.sizes)).median
        return np.where(mad <= 1e-12 * np.abs(self.median), 0.0, mad)

    @cached_property
    def gini(self) -> Floats:
        """The Gini mean difference: the mean absolute difference between two values."""
        sizes = self.sizes.astype(np.float64)
        rank = np.arange(len(self.values)) - self.offsets[self.sample_index]
        centred = self.values - self.median[self.sample_index]
        pair_counts = np.where(sizes > 1, sizes * (sizes - 1) / 2, np.nan)
        return self.sum_by_sample((2 * rank - sizes[self.sample_index] + 1) * centred) / pair_counts


def expand_ranges(starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """Return every index in the ranges `starts[i]:starts[i] + lengths[i]`, and the `i` of each."""
    range_index = np.repeat(np.arange(len(lengths)), lengths)
    shifts = starts - (np.cumsum(lengths) - lengths)
    return np.arange(len(range_index)) + shifts[range_index], range_index
