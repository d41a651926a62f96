import itertools
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotally import InputError, SequentialTest, read
from robotally.stats.sequential import SCORE_KIND_BY_METRIC, compute_run_scores
from robotally.stats.stopping import A_WINS, UNDECIDED, MartingaleRule, SignTestRule, simulate_rule


def simulate_binary(a, b, trials=8000):
    rng = np.random.default_rng(0)
    draw = lambda _: (rng.random((trials, 1)) < a) * 1.0 - (rng.random((trials, 1)) < b)  # noqa: E731
    return simulate_rule(SignTestRule(100, 0.05, trials), draw)


@pytest.mark.parametrize(
    ("a", "b", "max_mean_pairs", "power"),
    [(0.7, 0.5, 62, 0.70), (0.8, 0.5, 42, 0.97), (0.9, 0.7, 55, 0.87)],
)
def test_sign_test_power_and_mean_pairs(a, b, max_mean_pairs, power):
    states, pairs = simulate_binary(a, b)
    assert pairs.mean() <= max_mean_pairs
    assert np.mean(states == A_WINS) >= power


def test_sign_test_stops_for_futility():
    assert simulate_binary(0.5, 0.5)[1].mean() <= 60


@pytest.mark.parametrize("alpha", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("ties", [0, 6, 30])
def test_sign_test_level_is_exact(alpha, ties):
    signs = np.array(list(itertools.product([1.0, -1.0], repeat=15)))
    order = np.random.default_rng(ties).permutation(15 + ties)
    padded = np.hstack([signs, np.zeros((len(signs), ties))])[:, order]
    states, _ = simulate_rule(SignTestRule(15 + ties, alpha), lambda index: padded[None, :, index])
    assert alpha / 4 < np.mean(states != UNDECIDED) <= alpha


def test_martingale_level_holds_for_equal_means():
    rng = np.random.default_rng(1)
    draw = lambda _: (rng.random(4000) < 0.9) - 0.9  # noqa: E731
    assert np.mean(simulate_rule(MartingaleRule(100, 0.05), draw)[0] != UNDECIDED) <= 0.05


@given(
    st.sampled_from(["binary", "graded", "wins"]),
    st.integers(1, 60),
    st.floats(0, 1),
    st.integers(0, 1000),
)
def test_verdict_interval_and_p_agree_and_are_symmetric(scores, budget, rate, seed):
    items = 1 if scores == "binary" else 5
    pairs = np.random.default_rng(seed).binomial(items, [rate, 0.4], (budget, 2)) / items
    test, mirror = SequentialTest(budget, scores=scores), SequentialTest(budget, scores=scores)
    states = [(test.update(a, b), mirror.update(b, a)) for a, b in pairs]
    assert states[-1] in [("a", "b"), ("b", "a"), ("undecided", "undecided")]
    assert set(states[test.pairs - 1 :]) == {states[-1]}
    low, high = test.interval
    assert -1 <= low <= test.difference + 1e-12 <= high + 2e-12 and low < high
    assert (low > 0, high < 0) == (test.state == "a", test.state == "b")
    assert (test.p <= 0.05) == (test.state != "undecided")
    assert mirror.interval == pytest.approx((-high, -low))


def test_huge_budget_starts_immediately():
    test = SequentialTest(10**9, 1e-6)
    assert [test.update(True, False) for _ in range(60)][-1] == "a"


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ({}, 0.5),
        ({"scores": "graded"}, 1.5),
        ({"scores": "wins"}, math.nan),
        ({"scores": "ranks"}, 1),
        ({"max_pairs": 0}, 1),
        ({"max_pairs": 10.5}, 1),
        ({"alpha": 5}, 1),
        ({"margin": 5}, 1),
        ({"margin": 0.1, "scores": "wins"}, 1),
        ({"margin": 0.1, "fail_on": "never"}, 1),
    ],
)
def test_invalid_input_is_rejected(options, score):
    with pytest.raises(InputError):
        SequentialTest(**options).update(score, 0)


def test_run_scores_order_runs():
    runs = {"success": [1, 1, 0], "items_moved": [8, 8, 2], "items_total": [8, 8, 8]}
    scores = {
        m: compute_run_scores(m, duration_s=[100, 200, 10], **runs) for m in SCORE_KIND_BY_METRIC
    }
    assert scores["completion"].tolist() == [1, 1, 0.25]
    assert scores["uph"].tolist() == [288, 144, 720]
    assert scores["time_to_success"][0] > scores["time_to_success"][1] > 0
    assert scores["time_to_success"][2] == 0


@pytest.mark.parametrize(("a", "b"), [("groot", "act"), ("openpi", "act"), ("act", "smolvla")])
def test_completion_halves_pairs_on_phail(samples, a, b):
    runs, rng = read(samples / "phail/runs.csv").table, np.random.default_rng(0)
    runs = runs.with_columns(done=pl.col("items_moved") / pl.col("items_total"))
    runs = runs.with_columns(won=(pl.col("outcome") == "success") * 1.0)
    tasks = runs["task"].unique().sort()

    def build_pools(score):
        return [[runs.filter(policy=p, task=t)[score].to_numpy() for p in (a, b)] for t in tasks]

    def build_sampler(pools):
        return lambda n: np.subtract(*(rng.choice(side, 1000) for side in pools[n % 4]))

    states, pairs = simulate_rule(MartingaleRule(200, 0.05), build_sampler(build_pools("done")))
    assert np.mean(states == A_WINS) >= 0.9
    assert pairs.mean() <= 0.55 * simulate_reference_betting(build_sampler(build_pools("won")), 200)


def simulate_reference_betting(draw, budget):
    """The mean pairs of a betting test that has no futility bound."""
    bets, stake, wealth = (np.arange(20) + 0.5) / 20, np.ones((2, 1000, 20)), np.ones((2, 1000))
    squares, is_running, pairs = 0.25, np.ones(1000, bool), 0
    for t in range(1, budget + 1):
        gain = draw(t - 1) * np.array([[1], [-1]])
        needed = 2 * np.log(np.maximum(40 / wealth, 1)) / ((budget - t + 1) * squares / t)
        wealth *= 1 + np.maximum(stake @ bets / stake.sum(-1), np.minimum(0.9, needed**0.5)) * gain
        stake *= 1 + bets * gain[..., None]
        squares, pairs = squares + gain**2, pairs + is_running.mean()
        is_running &= wealth.max(axis=0) < 40
    return pairs
