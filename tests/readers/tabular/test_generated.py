"""Random tables with known counts are read correctly or rejected, and mostly need no option."""

import pytest
from support.table_generator import run_cases


@pytest.mark.parametrize("count", [100, pytest.param(20_000, marks=pytest.mark.slow)])
def test_generated_tables_give_no_wrong_result(count):
    results = list(run_cases(range(count)))
    assert [result for result in results if result[1] == "wrong"] == []
    assert sum(status == "correct" for _, status, _ in results) >= 0.9 * count
