import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.simulate import build_step_study
from support.trends import simulate_checkpoints, simulate_pilot

import robotally
from robotally.stats.trend import Series, estimate_slope, find_change_points

COLLAPSE = [0.7] * 24 + [0.5] * 6


def test_collapse_is_located():
    result = robotally.trend(simulate_checkpoints(np.random.default_rng(0), COLLAPSE))
    (change,) = result["change_points"].to_dicts()
    assert change["x"] == 25_000
    assert change["difference_low"] < -0.2 < change["difference_high"]
    assert result["points"].select("policy", "x", "episodes").row(0) == ("p", 1000, 200)


def test_collapse_after_a_learning_curve_leads_the_report():
    rates = 0.77 * (1 - np.exp(-np.arange(1, 31) / 3)) - 0.17 * (np.arange(30) >= 26)
    frame = simulate_checkpoints(np.random.default_rng(1), rates)
    frame = frame.with_columns(policy=pl.format("pi0-step-{}k", pl.col("training_step") // 1000))
    result = robotally.report(frame.drop("training_step"))
    falls = result["trend.change_points"].filter(pl.col("difference") < 0)
    assert falls.select("policy", "x").rows() == [("pi0-step-*", 27_000)]
    assert any("27000" in finding for finding in result.findings)
    assert "trend.trend" in result.charts


@pytest.mark.parametrize(
    "dependence", [{}, {"start_sd": 0.15}, {"step_sd": 0.06}, {"session_sd": 0.06}]
)
def test_flat_series_seldom_changes(dependence):
    rng = np.random.default_rng(2)
    results = [
        robotally.trend(simulate_checkpoints(rng, [0.7] * 30, 60, **dependence)) for _ in range(60)
    ]
    claims = [r["change_points"].height or r["slopes"]["significant"].any() for r in results]
    assert sum(map(bool, claims)) <= 7  # exceeded with probability 1% at a level of 5%


def test_slope_agrees_with_scipy():
    rng = np.random.default_rng(3)
    x, y = np.arange(40.0), rng.normal(size=40)
    slope = estimate_slope(Series(x, y, np.full(40, np.nan), np.ones(40)))
    expected = stats.linregress(x, y)
    assert slope.value == pytest.approx(expected.slope)
    assert slope.high - slope.value == pytest.approx(stats.t.ppf(0.975, 38) * expected.stderr)
    assert expected.pvalue <= slope.p < 1.1 * expected.pvalue


@given(st.integers(0, 10**6), st.floats(0.01, 100), st.floats(-100, 100))
def test_change_points_are_invariant_to_units(seed, scale, offset):
    y = np.random.default_rng(seed).normal(np.arange(20) >= 12, 0.1)
    positions = [
        [
            c.position
            for c in find_change_points(Series(x, values, np.full(20, v), np.full(20, 50.0)), 0.01)
        ]
        for x, values, v in [
            (np.arange(20.0), y, 0.01),
            (np.arange(20.0) * 7 + 1, scale * y + offset, 0.01 * scale**2),
        ]
    ]
    assert 12 in positions[0]
    assert positions[0] == positions[1]


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y", "%Y-%m-%d 09:30"])
def test_decline_over_dates(pattern):
    frame = simulate_pilot(np.random.default_rng(4), np.linspace(0.95, 0.55, 14))
    first_day = robotally.throughput(frame.head(24))["leaderboard"]["uph"].item()
    result = robotally.trend(
        frame.with_columns(pl.col("date").str.to_datetime().dt.strftime(pattern))
    )
    assert result["points"].select("x", "score").row(0) == ("2027-01-01", pytest.approx(first_day))
    assert result["slopes"].select(pl.col("slope_high") < 0, "significant").row(0) == (True, True)


def test_ambiguous_dates_are_rejected():
    frame = pl.DataFrame({"policy": "p", "date": ["01/02/2027", "02/02/2027"], "success": True})
    with raises_input_error("ambiguous_date"):
        robotally.trend(frame, over="date")


def test_task_mix_is_no_trend():
    rows = [("easy", 1, True)] * 30 + [("hard", 1, False)] * 5 + [("new", 2, False)] * 9
    rows += [("easy", 2, True)] * 5 + [("hard", 2, False)] * 30
    frame = pl.DataFrame(rows, ["task", "epoch", "success"], orient="row")
    result = robotally.trend(frame.with_row_index("episode"), over="epoch")
    assert result["points"]["score"].to_list() == [0.5, 0.5]
    assert find_diagnostic(result, "episodes_excluded").values == {"task_not_shared": 9}


def test_drift_in_run_order_is_a_finding_of_the_report():
    rng = np.random.default_rng(5)
    frame = pl.DataFrame({"policy": "p", "order": range(200), "task": np.arange(200) % 2})
    for rates, is_finding in [(np.linspace(0.95, 0.3, 200), True), (0.6, False)]:
        result = robotally.report(frame.with_columns(success=rng.random(200) < rates))
        assert any("run order" in finding for finding in result.findings) == is_finding
        assert "binned_axis" in get_codes(result)


def test_sweeps_share_the_baseline_and_give_the_half_strength():
    successes = {"baseline": 80, "noise 0.005": 60, "noise 0.02": 20, "noise 0.01": 50}
    successes |= {"lag 1": 80, "lag 2": 75}
    rows = [(name, i, i < count) for name, count in successes.items() for i in range(100)]
    result = robotally.trend(pl.DataFrame(rows, ["condition", "episode", "success"], orient="row"))
    assert result["points"].filter(sweep="noise *")["x"].to_list() == [0, 0.005, 0.01, 0.02]
    assert result["slopes"]["half_x"].to_list() == [None, pytest.approx(0.01 + 0.01 / 3)]
    assert result.method["episodes_used"] == 600


@pytest.mark.parametrize("metric", ["jerk_mean", "time_to_success", "uph"])
def test_other_metrics(metric):
    steps = build_step_study(0, effects={"noise 1": 2.0, "noise 2": 3.0}, tasks=2)
    result = robotally.trend(steps, over="strength", metric=metric)
    assert (
        result["points"].select(pl.col("score").is_between("score_low", "score_high").all()).item()
    )
    assert metric != "jerk_mean" or result["slopes"]["slope_low"].item() > 0


@pytest.mark.parametrize(
    ("over", "code"),
    [(None, "no_axis"), ("epoch", "single_axis_value"), ("size", "invalid_numeric_column")],
)
def test_invalid_axis(over, code):
    frame = pl.DataFrame({"episode": [1, 2], "epoch": 3, "size": ["1", "big"], "success": True})
    with raises_input_error(code):
        robotally.trend(frame, over=over)
