"""Rank tests across strata: van Elteren's test, and a block permutation test of Spearman's rho."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincc, ndtr, stdtr

from robotally.episodes.batch import Floats, Ints
from robotally.stats.ranks import compute_centred_ranks
from robotally.stats.samples import Samples, expand_ranges

PERMUTATION_COUNT = 3999
_MAX_CHUNK_VALUES = 500_000
_MIN_SKEWNESS = 1e-3


class RankStatistics(NamedTuple):
    """Stratified rank sums and their permutation distributions. Each has shape (groups,)."""

    statistic: Floats  # positive if the first samples are higher; its null mean is 0
    variance: Floats
    third_cumulant: Floats
    continuity_correction: Floats

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_p_values(self, variance_ratio: Floats, df: Floats) -> Floats:
        """Return two-sided p-values, under a design effect of `variance_ratio` with `df`.

        A rare count in arms of unequal size has a skewed null distribution, whose tail the normal
        one understates. The p-value is therefore at least that of a Pearson type III distribution.
        """
        excess = np.maximum(np.abs(self.statistic) - self.continuity_correction, 0)
        z = np.where(self.variance > 0, excess / np.sqrt(self.variance * variance_ratio), 0)
        skewness = np.sign(self.statistic) * self.third_cumulant / self.variance**1.5
        shape = 4 / np.fmax(skewness, _MIN_SKEWNESS) ** 2
        skewed_tail = gammaincc(shape, shape + z * np.sqrt(shape))
        return np.asarray(2 * np.maximum(stdtr(df, -z), np.maximum(skewed_tail, ndtr(-z))))


def compute_van_elteren_statistics(
    samples: Samples, first: Ints, second: Ints, group: Ints, group_count: int
) -> RankStatistics:
    """Sum the rank sums of the strata in each group, each divided by its stratum's size plus 1.

    Args:
        samples: The values.
        first: One sample of each stratum; shape (strata,). It must not be empty.
        second: The other sample of each stratum. It must not be empty.
        group: The test that each stratum belongs to.
        group_count: The number of tests.
    """
    m, n = samples.sizes[first].astype(np.float64), samples.sizes[second].astype(np.float64)
    size, stride = m + n, len(samples.values) + 1
    # One sort merges the two samples of every stratum. The lowest bit marks the first sample.
    sides = []
    for bit, side in enumerate([second, first]):
        indices, stratum = expand_ranges(samples.offsets[side], samples.sizes[side])
        sides.append((stratum * stride + samples.dense_rank[indices]) * 2 + bit)
    keys = np.sort(np.concatenate(sides), kind="stable")
    # The arrays below have one element for each distinct value of a stratum.
    starts = np.flatnonzero(np.diff(keys >> 1, prepend=-1))
    counts, first_counts = np.diff(starts, append=len(keys)), np.add.reduceat(keys & 1, starts)
    stratum = keys[starts] // (2 * stride)
    scores = (starts + counts / 2 - (np.cumsum(size) - size / 2)[stratum]) / (size + 1)[stratum]
    squares, value_group = counts * scores * scores, group[stratum]

    def sum_groups(terms: Floats) -> Floats:
        return np.bincount(value_group, terms, group_count).astype(np.float64)

    # The statistic moves in steps of the gap between adjacent scores, which ties make wide.
    max_gap = np.zeros(group_count)
    np.maximum.at(max_gap, value_group[1:], np.diff(scores) * (np.diff(stratum) == 0))
    weight = m * n / (size * (size - 1))
    return RankStatistics(
        sum_groups(scores * first_counts),
        sum_groups(weight[stratum] * squares),
        sum_groups((weight * (n - m) / np.maximum(size - 2, 1))[stratum] * squares * scores),
        max_gap / 2,
    )


def compute_block_spearman_p_values(x: Floats, ys: Floats, block: Ints) -> Floats:
    """Test Spearman's rho of `x` with each row of `ys`, where values of a block are dependent.

    `x` is permuted within blocks, and blocks of equal size are exchanged as wholes. The p-value is
    twice the share of seeded permutations that are as extreme in the direction of rho.

    Args:
        x: Shape (n,).
        ys: Shape (tests, n).
        block: The block of each value, as dense codes; shape (n,).
    """
    order = np.argsort(block, kind="stable")
    x_ranks = compute_centred_ranks(x)[order]
    y_ranks = np.array([compute_centred_ranks(y)[order] for y in ys])
    observed = y_ranks @ x_ranks
    y_ranks *= np.where(observed < 0, -1, 1)[:, None]
    block_size = np.bincount(block)[block[order]]
    rng, extreme_counts = np.random.default_rng(0), np.zeros(len(ys))
    chunk_size = max(_MAX_CHUNK_VALUES // len(x), 1)
    for start in range(0, PERMUTATION_COUNT, chunk_size):
        count = min(chunk_size, PERMUTATION_COUNT - start)
        statistics = np.zeros((count, len(ys)))
        for size in np.unique(block_size):
            blocks = x_ranks[block_size == size].reshape(-1, size)
            block_order = rng.permuted(np.tile(np.arange(len(blocks)), (count, 1)), axis=1)
            permuted = rng.permuted(blocks[block_order], axis=2).reshape(count, -1)
            statistics += np.einsum("ij,kj->ik", permuted, y_ranks[:, block_size == size])
        extreme_counts += (statistics >= np.abs(observed)).sum(axis=0)
    return np.minimum(2 * (extreme_counts + 1) / (PERMUTATION_COUNT + 1), 1)
