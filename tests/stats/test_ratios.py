import numpy as np
import pytest
from scipy import stats

from robotally.stats.ratios import estimate_means


def test_log_ratio_interval_matches_welch_on_relative_values():
    rng = np.random.default_rng(2)
    a, b = rng.lognormal(0, 0.3, 7), rng.lognormal(0.2, 0.1, 19)
    means = estimate_means(
        np.append(a, b), np.repeat([0, 1], [7, 19]), np.arange(26), 2
    ).take_logs()
    ratio = means.take(np.array([0])).subtract(means.take(np.array([1])))
    expected = stats.ttest_ind(*(x / x.mean() + np.log(x.mean()) for x in (a, b)), equal_var=False)
    assert np.ravel(ratio.compute_limits()) == pytest.approx(tuple(expected.confidence_interval()))
    assert ratio.compute_p_values() == pytest.approx([expected.pvalue])
