import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotally import SequentialTest
from robotally.stats.group_sequential import Boundary, PairedGateRule
from robotally.stats.proportions import compute_tango_lower_limit, compute_tango_statistic
from robotally.stats.stopping import A_WINS, B_WINS, simulate_rule


def simulate_gate(new, old, budget=500, margin=0.05, fail_on="inconclusive", count=4000):
    rng, rule = np.random.default_rng(0), PairedGateRule(budget, 0.05, margin, fail_on)
    return simulate_rule(
        rule, lambda _: (rng.random(count) < new) * 1.0 - (rng.random(count) < old)
    )


@pytest.mark.parametrize(
    ("look_count", "pocock"), [(1, 1.960), (2, 2.178), (5, 2.413), (10, 2.555)]
)
def test_flat_boundary_matches_pocock(look_count, pocock):
    assert Boundary(100, 0.05, look_count).compute_flat_critical_z() == pytest.approx(
        pocock, abs=2e-3
    )


def test_boundary_is_crossed_at_its_level():
    boundary, rng = Boundary(97, 0.1, 20), np.random.default_rng(0)
    looks = np.array(boundary.looks)
    steps = rng.normal(size=(100_000, len(looks))) * np.sqrt(np.diff(looks, prepend=0))
    critical = [boundary.compute_critical_z(look) for look in looks]
    is_crossed = (steps.cumsum(axis=1) / np.sqrt(looks) > critical).any(axis=1)
    assert is_crossed.mean() == pytest.approx(0.05, abs=0.002)
    assert boundary.compute_p_value(critical[3], looks[3]) == pytest.approx(0.1, rel=1e-3)


def test_tango_statistic_is_the_constrained_score_statistic():
    wins, losses, count, null = 9, 4, 60, -0.1
    loss = np.linspace(0.1001, 0.5, 400_001)
    likelihood = wins * np.log(loss + null) + losses * np.log(loss)
    likelihood += (count - wins - losses) * np.log(1 - 2 * loss - null)
    variance = count * (2 * loss[likelihood.argmax()] + null - null**2)
    expected = (wins - losses - count * null) / variance**0.5
    assert compute_tango_statistic(wins, losses, count, null) == pytest.approx(expected, rel=1e-4)
    assert compute_tango_lower_limit(wins, losses, count, expected) == pytest.approx(null, abs=1e-4)


def test_gate_passes_equal_policies_early():
    states, pair_counts = simulate_gate(0.97, 0.97)
    assert np.mean(states == A_WINS) >= 0.95 and pair_counts.mean() <= 260


def test_gate_stops_a_regression_early():
    states, pair_counts = simulate_gate(0.82, 0.97)
    assert not np.any(states == A_WINS) and pair_counts.mean() <= 100


@pytest.mark.parametrize("old", [0.97, 0.9, 0.7])
def test_gate_that_fails_on_worse_finds_a_regression(old):
    assert np.mean(simulate_gate(old - 0.15, old, fail_on="worse")[0] == B_WINS) >= 0.95


@pytest.mark.parametrize(("budget", "margin"), [(500, 0.05), (100, 0.1), (40, 0.2)])
@pytest.mark.parametrize("old", [0.97, 0.6])
def test_gate_level_holds_at_the_margin(budget, margin, old):
    states, _ = simulate_gate(old - margin, old, budget, margin, count=10_000)
    assert np.mean(states == A_WINS) <= 0.028


@given(st.integers(0, 1000), st.floats(0.3, 1), st.integers(1, 130))
def test_gate_state_agrees_with_interval_and_p(seed, rate, budget):
    test, rng = SequentialTest(budget, margin=0.2), np.random.default_rng(seed)
    while test.update(*(rng.random(2) < [rate, 0.7])) == "continue":
        assert test.pairs < budget
    low, high = test.interval
    assert (low > -0.2) == (test.p <= 0.05) == (test.state == "passed")
    assert test.state != "worse" or high < 0
