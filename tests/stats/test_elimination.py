from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotally.stats.elimination import find_active_policies, find_survivors, simulate_studies
from robotally.stats.stopping import A_WINS, B_WINS, CONTINUE


@given(st.integers(3, 6), st.data())
def test_active_policies_match_the_definition(policy_count, data):
    states = {pair: data.draw(st.integers(0, 3)) for pair in combinations(range(policy_count), 2)}
    losers = {pair[state == A_WINS] for pair, state in states.items() if state in (A_WINS, B_WINS)}
    open_pairs = [pair for pair, state in states.items() if state == CONTINUE]
    expected = {policy for pair in open_pairs if losers.isdisjoint(pair) for policy in pair}
    codes = np.array(list(states.values()))
    assert set(np.flatnonzero(~find_survivors(codes, policy_count))) == losers
    assert (
        set(np.flatnonzero(find_active_policies(codes, policy_count, eliminate=True))) == expected
    )


@pytest.mark.parametrize(
    ("rates", "min_saving"),
    [
        ([0.55, 0.6, 0.65, 0.9], 0.35),
        pytest.param([0.3, 0.4, 0.5, 0.6, 0.7, 0.85], 0.5, marks=pytest.mark.slow),
        pytest.param([0.2, 0.3, 0.4, 0.5, 0.55, 0.6, 0.65, 0.85], 0.5, marks=pytest.mark.slow),
    ],
)
def test_elimination_saves_runs_and_names_the_best_more_often(rates, min_saving):
    elimination, all_pairs = (simulate_studies(rates, 100, eliminate=e) for e in (True, False))
    assert elimination.mean_run_count <= (1 - min_saving) * all_pairs.mean_run_count
    assert elimination.best_named_rate > all_pairs.best_named_rate
    assert elimination.best_eliminated_rate <= 0.05


@pytest.mark.parametrize("policy_count", [3, pytest.param(4, marks=pytest.mark.slow)])
def test_best_of_equal_policies_is_eliminated_at_most_alpha(policy_count):
    outcomes = simulate_studies([0.5] * policy_count, 100, trial_count=4000)
    assert 0.02 < outcomes.best_eliminated_rate <= 0.05
