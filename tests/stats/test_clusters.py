import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotally.stats.clusters import ClusterFactor, estimate_design_effect


def compute_cr2_variance(scores, stratum, cluster):
    """Bell and McCaffrey's variance of the mean of the stratum means, by matrix algebra."""
    design = np.eye(stratum.max() + 1)[stratum]
    projection = np.linalg.pinv(design)
    annihilator = np.eye(len(scores)) - design @ projection
    residuals, contrast, variance = annihilator @ scores, projection.mean(axis=0), 0
    for code in np.unique(cluster):
        rows = np.flatnonzero(cluster == code)
        values, vectors = np.linalg.eigh(annihilator[np.ix_(rows, rows)])
        variance += (
            contrast[rows] @ (vectors / np.sqrt(values)) @ vectors.T @ residuals[rows]
        ) ** 2
    return variance


def estimate_effect(scores, stratum, *clusters):
    factors = [ClusterFactor(str(i), codes, False) for i, codes in enumerate(clusters)]
    weight = 1 / np.bincount(stratum)[stratum]
    return estimate_design_effect(scores, weight, 0 * stratum, stratum, factors)


@given(st.integers(0, 10_000))
def test_ratio_matches_matrix_cr2(seed):
    rng = np.random.default_rng(seed)
    stratum = np.concatenate([np.arange(18) % 3, rng.integers(3, size=40)])
    cluster = np.concatenate([np.arange(18) // 3, rng.integers(6, size=40)])
    scores = rng.normal(size=58) + rng.normal(size=6)[cluster] + 5 * stratum
    robust, independent = (
        compute_cr2_variance(scores, stratum, c) for c in (cluster, np.arange(58))
    )
    effect = estimate_effect(scores, stratum, cluster)
    assert effect.ratio.item() == pytest.approx(max(robust / independent, 1))
    assert 1 <= effect.df.item() <= 5


def test_degrees_of_freedom_of_balanced_designs():
    scores, index = np.random.default_rng(0).normal(size=48), np.arange(48)
    assert estimate_effect(scores, index % 2, index // 6).df.item() == pytest.approx(7)
    assert estimate_effect(scores, index // 24, index // 6).df.item() == pytest.approx(6)
    assert estimate_effect(scores, index % 2, index).df.item() == np.inf


def test_nested_factors_are_not_counted_twice():
    rng, index = np.random.default_rng(0), np.arange(240)
    scores = (
        rng.normal(size=240) + rng.normal(size=40)[index // 6] + rng.normal(size=10)[index // 24]
    )
    outer = estimate_effect(scores, 0 * index, index // 24)
    both = estimate_effect(scores, 0 * index, index // 6, index // 24)
    assert (both.ratio, both.df) == (pytest.approx(outer.ratio), pytest.approx(outer.df))


def test_repeats_that_all_agree_count_once():
    index = np.arange(50)
    factors = [ClusterFactor("start", index // 5, True)]
    effect = estimate_design_effect(np.ones(50), np.ones(50), 0 * index, 0 * index, factors)
    assert effect.ratio.item() == pytest.approx(5)
