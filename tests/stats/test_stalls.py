import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq

from robotally.stats.proportions import Z95
from robotally.stats.stratified import RatioTerms, combine_strata

TIME_LIMIT = 240


def compute_reference_limit(classes):
    """Solve the equations of docs/methods/throughput.md on the raw runs."""

    def evaluate_score_test(multiplier):
        scores, variances, rates = [], [], []
        for items, seconds in classes:
            n, y, x = len(items), items.mean(), seconds.mean()
            odds = multiplier * y * TIME_LIMIT / (n * x**2)
            time = x + odds * TIME_LIMIT
            rates.append(rate := y / time)
            scores.append(odds * (1 + odds) * rate * TIME_LIMIT / time)
            squares = np.mean((items - rate * seconds) ** 2) + odds * (rate * TIME_LIMIT) ** 2
            variances.append((1 + odds) * squares / (n * time**2 * len(classes) ** 2))
        return np.mean(scores) ** 2 - Z95**2 * sum(variances), np.mean(rates)

    return evaluate_score_test(
        brentq(lambda multiplier: evaluate_score_test(multiplier)[0], 1e-9, 1e6)
    )[1]


@given(st.integers(0, 10_000), st.sampled_from([0, 0.1, 0.5]), st.sampled_from([0, 0.3]))
def test_profile_matches_root_of_score_test(seed, stall_share, spread):
    rng, classes = np.random.default_rng(seed), []
    for size in rng.integers(3, 40, rng.integers(1, 5)):
        is_stalled = (rng.random(size) < stall_share) & (np.arange(size) > 0)
        seconds = rng.uniform(20, 100) * rng.lognormal(0, spread, size)
        classes.append((8.0 * ~is_stalled, np.where(is_stalled, TIME_LIMIT, seconds)))
    terms = RatioTerms.from_arrays(*map(np.concatenate, zip(*classes, strict=True)), 8, TIME_LIMIT)
    cell = np.repeat(np.arange(len(classes)), [len(items) for items, _ in classes])
    mean = combine_strata(
        terms.estimate_cells(cell, "rate")[0], np.zeros(len(classes), int), "rate"
    )
    width = mean.estimate - mean.stall_profile.compute_lower_limit(np.array(Z95))
    assert width == pytest.approx(mean.estimate - compute_reference_limit(classes), rel=0.02)
