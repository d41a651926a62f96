import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotally.stats.groups import sum_by_group
from robotally.stats.throughput import Moments


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-99, 99), st.booleans()), min_size=1))
def test_moments_pool_to_those_of_all_the_values(rows):
    labels, values, mask = map(np.array, zip(*rows, strict=True))
    names, cell = np.unique(labels, return_inverse=True)
    assert sum_by_group(cell, values * 1.0).tolist() == np.bincount(cell, values).tolist()
    kept = (names != 3) | (len(names) == 1)
    group = np.unique(names[kept] % 2, return_inverse=True)[1]
    pooled = Moments.from_values(cell, values * 1.0, mask).pool_groups(kept, group)
    for number, found in enumerate(zip(pooled.size, pooled.total, pooled.variance, strict=True)):
        own = values[mask & np.isin(labels, names[kept][group == number])]
        assert found == pytest.approx((len(own), own.sum(), own.var(ddof=1) if len(own) > 1 else 0))
