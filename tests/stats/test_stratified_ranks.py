from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from robotally.stats.ranks import compute_centred_ranks
from robotally.stats.samples import Samples
from robotally.stats.stratified_ranks import (
    compute_block_spearman_p_values,
    compute_van_elteren_statistics,
)

SAMPLE = st.lists(st.integers(0, 4), min_size=1, max_size=4)


def compute_statistics(lists, strata_per_group):
    sample_index = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    samples = Samples.from_values(np.concatenate(lists) * 1.0, sample_index, len(lists))
    first = np.arange(0, len(lists), 2)
    group = first // (2 * strata_per_group)
    return compute_van_elteren_statistics(samples, first, first + 1, group, group.max() + 1)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), min_size=1))
def test_centred_ranks_match_scipy_in_each_group(rows):
    group, values = map(np.array, zip(*rows, strict=True))
    ranks = compute_centred_ranks(values * 1.0, group)
    for index in set(group):
        expected = stats.rankdata(values[group == index])
        assert ranks[group == index] == pytest.approx(expected - expected.mean())


@given(st.lists(st.tuples(SAMPLE, SAMPLE), min_size=1, max_size=2))
def test_van_elteren_moments_match_enumeration(strata):
    observed, permuted = 0, []
    for first, second in strata:
        scores = stats.rankdata(first + second) / (len(first + second) + 1) - 0.5
        observed += scores[: len(first)].sum()
        permuted.append(list(map(sum, combinations(scores, len(first)))))
    sums = np.array(list(map(sum, product(*permuted))))
    actual = compute_statistics([sample for stratum in strata for sample in stratum], len(strata))
    expected = [observed, np.mean(sums**2), np.mean(sums**3)]
    assert np.ravel(actual[:3]) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("event_rate", [0.02, 0.1])
@pytest.mark.parametrize("task_count", [1, 5])
def test_rare_count_in_unequal_arms_keeps_level_in_tail(event_rate, task_count):
    rng, repeats = np.random.default_rng(0), 4000
    lists = [rng.poisson(event_rate, size) for size in [5, 50] * task_count * repeats]
    p = compute_statistics(lists, task_count).compute_p_values(np.ones(repeats), np.inf)
    for level in (0.05, 0.005):
        assert (p <= level).mean() <= level


def test_block_permutation_without_blocks_matches_scipy():
    x, noise = np.random.default_rng(0).normal(size=(2, 30))
    ys = np.array([noise + 0.4 * x, noise - 0.3 * x])
    expected = [stats.spearmanr(x, y).pvalue for y in ys]
    for block in (np.arange(30), np.zeros(30, int)):
        assert compute_block_spearman_p_values(x, ys, block) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("sizes", [[7] * 4, [2, 2, 5, 9]])
def test_block_permutation_keeps_level_with_shared_baselines(sizes):
    rng, block = np.random.default_rng(1), np.repeat(np.arange(4), sizes)
    p, naive_p = [], []
    for _ in range(40):
        x, *ys = rng.normal(size=(21, len(block))) + rng.normal(size=(21, 4))[:, block]
        p.extend(compute_block_spearman_p_values(x, np.array(ys), block))
        naive_p.extend(stats.spearmanr(x, np.transpose(ys)).pvalue[0, 1:])
    assert np.mean(np.array(p) < 0.05) < 0.066 < 0.1 < np.mean(np.array(naive_p) < 0.05)
