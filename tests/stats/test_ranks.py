import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from robotally.stats.ranks import (
    adjust_benjamini_hochberg,
    compute_spearman,
    run_mann_whitney_tests,
)
from robotally.stats.samples import Samples

TIED_VALUES = st.lists(st.integers(0, 6), min_size=1, max_size=14)
DISTINCT_VALUES = st.lists(st.integers(0, 10**6), min_size=1, max_size=30)


def build_samples(lists):
    sample_index = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    return Samples.from_values(np.concatenate(lists).astype(float), sample_index, len(lists))


@given(st.lists(TIED_VALUES | DISTINCT_VALUES, min_size=2, max_size=5))
def test_mann_whitney_matches_scipy(lists):
    first, second = (side.ravel() for side in np.indices((len(lists), len(lists))))
    results = run_mann_whitney_tests(build_samples(lists), first, second)
    for a, b, p, superiority in zip(first, second, *results, strict=True):
        expected = stats.mannwhitneyu(lists[a], lists[b])
        assert p == pytest.approx(np.nan_to_num(expected.pvalue, nan=1))
        assert superiority == pytest.approx(expected.statistic / len(lists[a]) / len(lists[b]))


def test_exact_mann_whitney_matches_scipy_against_large_sample():
    rng = np.random.default_rng(0)
    lists = [rng.normal(1, 1, 8), rng.normal(0, 1, 600)]
    p, _ = run_mann_whitney_tests(build_samples(lists), np.array([0]), np.array([1]))
    assert p[0] == pytest.approx(stats.mannwhitneyu(*lists).pvalue, rel=1e-9)


@given(st.lists(st.tuples(st.integers(0, 3), st.floats(0, 1)), min_size=1, max_size=25))
def test_benjamini_hochberg_matches_scipy_in_each_family(tests):
    family, p = map(np.array, zip(*tests, strict=True))
    adjusted = adjust_benjamini_hochberg(p, family)
    for index in set(family):
        expected = stats.false_discovery_control(p[family == index])
        assert adjusted[family == index] == pytest.approx(expected)


def test_benjamini_hochberg_ignores_nan():
    adjusted = adjust_benjamini_hochberg(np.array([0.01, 0.04, np.nan]), np.zeros(3, int))
    assert adjusted == pytest.approx([0.02, 0.04, np.nan], nan_ok=True)


@given(st.lists(TIED_VALUES | DISTINCT_VALUES, min_size=1, max_size=5))
def test_sample_statistics_match_definitions(lists):
    samples = build_samples(lists)
    for i, values in enumerate(lists):
        assert samples.mean[i] == pytest.approx(np.mean(values))
        assert samples.median[i] == pytest.approx(np.median(values))
        assert samples.mad[i] == pytest.approx(stats.median_abs_deviation(values))
        if (size := len(values)) > 1:
            total_difference = np.abs(np.subtract.outer(values, values)).sum()
            assert samples.gini[i] == pytest.approx(total_difference / size / (size - 1))


def test_spearman_matches_scipy():
    x, y = np.random.default_rng(1).integers(0, 6, (2, 30)).astype(float)
    assert compute_spearman(x, y) == pytest.approx(tuple(stats.spearmanr(x, y)))
