import numpy as np
import polars as pl
import pytest
from support.diagnostics import get_codes, raises_input_error
from support.simulate import build_runs
from support.trends import simulate_stations

import robotally

RUNS = build_runs(*[("p", "fast", "ok", 8, 8, 80), ("p", "slow", "timeout", 8, 4, 240)] * 6)
TIMES = {"reset_seconds": 20, "recovery_seconds": 40}


def test_worked_example():
    result = robotally.capacity(RUNS, target_uph=500, weights={"fast": 3, "slow": 1}, **TIMES)
    row = result["capacity"].row(0, named=True)
    assert row["station_uph"] == pytest.approx(3600 / (0.75 * 100 / 8 + 0.25 * 300 / 4))
    assert (row["stations"], row["operators"]) == (4, 2)
    assert row["interventions_per_shift"] == pytest.approx(8 * 500 * 0.25 / 4)
    assert row["stations_high"] == np.ceil(500 / row["station_uph_low"]) > 4


@pytest.mark.parametrize(("policy", "target", "operators"), [
    ("openpi", 600, None), ("smolvla", 100, None), ("teleop", 1000, None), ("groot", 140, 1),
])  # fmt: skip
def test_agrees_with_discrete_event_simulation(samples, policy, target, operators):
    episodes = robotally.read(samples / "phail/runs.csv", where={"policy": policy})
    classes = episodes.table["task"].unique().sort()
    weights = dict(zip(classes, (0.4, 0.3, 0.2, 0.1), strict=True))
    options = {"target_uph": target, "weights": weights, "operators": operators, **TIMES}
    row = robotally.capacity(episodes, **options)["capacity"].row(0, named=True)
    columns = ("duration_s", "items_moved", pl.col("outcome") != "success")
    runs = {name: episodes.table.filter(task=name).select(columns).rows() for name in classes}

    def simulate_uph(station_count, operator_count):
        rng = np.random.default_rng(0)
        return simulate_stations(rng, runs, weights, station_count, operator_count, 20, 40)

    assert row["station_uph"] == pytest.approx(simulate_uph(1, 1), rel=0.03)
    uph = simulate_uph(row["stations"], row["operators"])
    assert row["achieved_uph"] == pytest.approx(uph, rel=0.03)
    assert (
        row["achieved_uph"] >= target > simulate_uph(row["stations"] - 1, row["operators"]) / 1.03
    )


def test_without_operator_time_there_is_no_operator_count():
    result = robotally.capacity(RUNS, target_uph=500)
    assert result["capacity"]["operators"].item() is None
    assert "no_operator_time" in get_codes(result)


def test_report_has_capacity_only_for_a_target():
    assert "capacity.capacity" in robotally.report(RUNS, target_uph=500, **TIMES).charts
    assert "capacity.capacity" not in robotally.report(RUNS).tables


def test_policy_that_never_moves_a_class_has_no_count():
    idle = RUNS.with_columns(policy=pl.lit("idle"), items_moved=0, outcome=pl.lit("timeout"))
    result = robotally.capacity(RUNS, idle, target_uph=100, **TIMES)
    assert result["capacity"].select("policy", "stations").rows() == [("p", 2), ("idle", None)]
    with raises_input_error("unreachable_target"):
        robotally.capacity(idle, target_uph=100)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"target_uph": 0}, "invalid_option"),
        ({"target_uph": float("nan")}, "invalid_option"),
        ({"reset_seconds": -1}, "invalid_option"),
        ({"target_uph": 1e9}, "unreachable_target"),
        ({"operators": 1}, "unreachable_target"),
    ],
)
def test_invalid_demand(options, code):
    with raises_input_error(code):
        robotally.capacity(RUNS, **{"target_uph": 5000, **TIMES, **options})
