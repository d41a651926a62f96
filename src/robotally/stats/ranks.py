"""Vectorised rank tests, and the Benjamini-Hochberg correction."""

from functools import cache

import numpy as np
from scipy.special import ndtr, stdtr

from robotally.episodes.batch import Floats, Ints
from robotally.stats.samples import Samples, expand_ranges

_MAX_EXACT_SIZE = 8


@np.errstate(divide="ignore", invalid="ignore")
def run_mann_whitney_tests(samples: Samples, first: Ints, second: Ints) -> tuple[Floats, Floats]:
    """Test each pair of samples `first[i]`, `second[i]`, as SciPy does for that pair alone.

    The test is exact if a sample has at most 8 values and there are no ties. Otherwise it uses the
    normal approximation, with corrections for ties and continuity.

    Returns:
        The two-sided p-value, and the probability that a value of `first` is the higher. Both have
        shape (pairs,), and are NaN if a sample is empty.
    """
    stride = len(samples.values) + 1
    keys, counts = np.unique(samples.sample_index * stride + samples.dense_rank, return_counts=True)
    key_sample = keys // stride
    key_counts = np.bincount(key_sample, minlength=len(samples.sizes))
    # Look up each distinct value of the first sample in the second sample.
    indices, pair = expand_ranges((np.cumsum(key_counts) - key_counts)[first], key_counts[first])
    queries = second[pair] * stride + keys[indices] % stride
    matches = np.minimum(np.searchsorted(keys, queries), len(keys) - 1)
    first_counts = counts[indices].astype(np.float64)
    second_counts = np.where(keys[matches] == queries, counts[matches], 0.0)
    positions = (np.cumsum(counts) - counts)[matches] + (keys[matches] < queries) * counts[matches]
    lower_counts = positions - samples.offsets[second[pair]]
    u = np.bincount(pair, first_counts * (lower_counts + second_counts / 2), len(first))

    tie_term = np.bincount(key_sample, _compute_tie_term(counts * 1.0), len(key_counts))[second]
    added_ties = _compute_tie_term(first_counts + second_counts) - _compute_tie_term(second_counts)
    tie_term = tie_term + np.bincount(pair, added_ties, len(first))
    m, n = samples.sizes[first], samples.sizes[second]
    max_u = np.maximum(u, m * n - u)
    variance = m * n / 12 * (m + n + 1 - tie_term / ((m + n) * (m + n - 1)))
    p = 2 * ndtr(-(max_u - m * n / 2 - 0.5) / np.sqrt(np.maximum(variance, 0)))
    min_size, max_size = np.minimum(m, n), np.maximum(m, n)
    for i in np.flatnonzero((min_size > 0) & (min_size <= _MAX_EXACT_SIZE) & (tie_term == 0)):
        cdf = _compute_exact_cdf(int(min_size[i]), int(max_size[i]))
        p[i] = 2 * cdf[int(m[i] * n[i] - max_u[i])]
    return np.where(min_size > 0, np.minimum(p, 1), np.nan), u / (m * n)


def adjust_benjamini_hochberg(p: Floats, family: Ints) -> Floats:
    """Adjust the p-values `p` within each `family`. NaN stays NaN, and does not count as a test."""
    order = np.lexsort((p, family))[::-1]
    order = order[~np.isnan(p[order])]
    family = family[order]
    sizes = np.bincount(family)
    rank_from_top = np.arange(len(order)) - (len(order) - np.cumsum(sizes))[family]
    scaled = p[order] * sizes[family] / (sizes[family] - rank_from_top)
    # Offsetting the integer ranks by family restarts the running minimum in each family.
    distinct_values, rank = np.unique(np.minimum(scaled, 1), return_inverse=True)
    offset = family * len(order)
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = distinct_values[np.minimum.accumulate(rank + offset) - offset]
    return adjusted


@np.errstate(divide="ignore", invalid="ignore")
def compute_spearman(x: Floats, y: Floats) -> tuple[float, float]:
    """Return Spearman's rho and its two-sided p-value by Student's t, for independent pairs.

    Both are NaN for under three pairs, or if `x` or `y` is constant.
    """
    if len(x) < 3:
        return np.nan, np.nan
    a, b = map(compute_centred_ranks, (x, y))
    rho = np.clip((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum()), -1, 1)
    t = np.abs(rho) * np.sqrt((len(x) - 2) / (1 - rho * rho))
    return float(rho), float(2 * stdtr(len(x) - 2, -t))


def compute_centred_ranks(values: Floats, group: Ints | None = None) -> Floats:
    """Return each value's midrank within its `group`, minus the group's mean rank."""
    group = np.zeros(len(values), np.int64) if group is None else group
    dense_rank = np.unique(values, return_inverse=True)[1]
    keys = group * len(values) + dense_rank
    _, key_index, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sizes = np.bincount(group)
    midranks = (np.cumsum(counts) - counts / 2)[key_index]
    return np.asarray(midranks - (np.cumsum(sizes) - sizes / 2)[group], np.float64)


def _compute_tie_term(count: Floats) -> Floats:
    return count * count * count - count


@cache
def _compute_exact_cdf(min_size: int, max_size: int) -> Floats:
    """Return P(U <= u) up to the median, from the coefficients of the Gaussian binomial."""
    mass = np.zeros(min_size * max_size // 2 + 1)
    mass[0] = 1
    for i in range(1, min_size + 1):
        mass[max_size + i :] -= mass[: max(len(mass) - max_size - i, 0)].copy()
        for residue in range(i):
            np.cumsum(mass[residue::i], out=mass[residue::i])
        mass *= i / (max_size + i)
    return np.cumsum(mass)
