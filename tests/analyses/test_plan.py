import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support.comparisons import (
    build_outcomes,
    get_first_row,
    list_reference_attempts,
    simulate_picking,
)
from support.diagnostics import get_codes, raises_input_error

from robotally import SequentialTest, compare, plan
from robotally.stats.pilot import Pilot


@pytest.mark.slow
def test_plan_from_rates_delivers_power(cli):
    rows = cli("plan", "--rates", "0.4", "80%", "--run-seconds", 90, "--json").json["tables"][
        "plan"
    ]
    fixed, sequential = rows
    assert fixed["robot_hours"] == pytest.approx(fixed["pairs"] * 2 * 90 / 3600)
    rng, trials, size = np.random.default_rng(0), 3000, fixed["pairs"]
    trial, policy = np.divmod(np.arange(trials * 2 * size) // size, 2)
    is_success = rng.random(len(trial)) < 0.4 + 0.4 * policy
    runs = pl.DataFrame({"study": trial, "policy": policy, "success": is_success})
    delivered = (compare(runs, by="study")["comparison"]["p_unadjusted"] < 0.05).mean()
    assert 0.8 <= fixed["power"] == pytest.approx(delivered, abs=0.03)

    tests = [SequentialTest(sequential["pairs"]) for _ in range(1000)]
    for test in tests:
        while test.update(rng.random() < 0.4, rng.random() < 0.8) == "continue":
            pass
    delivered = np.mean([test.state == "b" for test in tests])
    assert 0.8 <= sequential["power"] == pytest.approx(delivered, abs=0.035)
    assert sequential["mean_pairs"] == pytest.approx(np.mean([t.pairs for t in tests]), rel=0.04)


def test_pilot_moments_match_its_draws():
    rng = np.random.default_rng(0)
    pilot = Pilot(np.repeat([0, 1, 2], [3, 9, 4]), np.repeat([0, 1, 2], 5), np.array([0, 0, 1]))
    a, b = rng.integers(4, size=16) * 1.0, rng.integers(4, size=15) * 1.0
    runs_a, runs_b = pilot.draw_pairs(rng, np.arange(200_000))
    differences = (a[runs_a] - b[runs_b]).reshape(-1, 2)
    assert pilot.compute_moments(a, b) == pytest.approx(
        (differences.mean(), (differences**2).mean()), abs=0.03
    )
    expected = [(differences > 0).mean(axis=0), (differences < 0).mean(axis=0)]
    assert np.array(pilot.compute_win_probabilities(a, b)) == pytest.approx(
        np.array(expected), abs=0.01
    )


def test_pilot_plan_ranks_metrics_by_duration():
    runs, events = simulate_picking(0, {"a": 25, "b": 110}, run_count=30)
    result = plan(runs, events=events, reset_seconds=30)
    table = result["plan"]
    assert table.height == 8 and set(table["better"]) == {"a"}
    assert table["mean_pairs"].is_sorted()
    seconds = 2 * (runs["duration_s"].mean() + 30)
    assert table["robot_hours"][0] == pytest.approx(table["mean_pairs"][0] * seconds / 3600)


def test_tiny_and_zero_differences():
    table = plan(rates=[0.5, 0.51])["plan"]
    assert table["pairs"].to_list() == [pytest.approx(39_240, rel=0.01), None]
    assert table["simulated"][0] is False
    assert "equal_scores" in get_codes(plan(build_outcomes(a=(5, 10), b=(5, 10))))


def test_power_study_matches_reference_loop():
    runs, events = simulate_picking(1, {"a": 18, "b": 40}, run_count=20, tasks=["cups"])
    result = plan(runs, events=events, sizes=[6], trials=2000, draws=60, as_published=True)
    power = result["power"]
    assert power["test"].to_list() == ["success_30s", "success_60s", "rmst", "curve"]

    rng, grid = np.random.default_rng(0), np.arange(241)
    counts = np.zeros((40, 2, 242))  # each run's events, and all its endings, at each second
    for run, one in zip(counts, runs.iter_slices(1), strict=True):
        for seconds, ending in zip(*list_reference_attempts(one, events, True), strict=True):
            run[:, int(min(seconds, 241))] += [ending, 1]

    def compute_survival(picks):
        placed, ended = np.moveaxis(counts[picks].sum(axis=-3), -2, 0)
        at_risk = ended[..., ::-1].cumsum(axis=-1)[..., ::-1]
        return np.cumprod(1 - placed / np.maximum(at_risk, 1), axis=-1)[..., grid]

    def run_trial():
        a, b = rng.integers(20, size=6), rng.integers(20, 40, 6)
        gap = compute_survival(rng.choice(a, (60, 6))) - compute_survival(rng.choice(b, (60, 6)))
        scores = np.stack([gap[:, 30], gap[:, 60], gap[:, :120].mean(axis=1)]).round(9)
        p = 2 * np.minimum((scores <= 0).mean(axis=1), (scores >= 0).mean(axis=1))
        null = np.abs(np.subtract(*compute_survival(rng.choice([*a, *b], (2, 60, 6))))).max(axis=1)
        larger = np.sum(null >= np.abs(compute_survival(a) - compute_survival(b)).max() - 1e-9)
        return np.append(p, (1 + larger) / 61) < 0.05

    expected = np.mean([run_trial() for _ in range(800)], axis=0)
    assert power["power"].to_numpy() == pytest.approx(expected, abs=0.055)
    assert expected.min() > 0.2 and expected.max() < 0.95


def test_power_ignores_other_sizes_and_row_order(cli, tmp_path):
    runs, events = simulate_picking(2, {"a": 20, "b": 30, "c": 60})
    runs.reverse().write_csv(tmp_path / "runs.csv")
    events.reverse().write_csv(tmp_path / "events.csv")
    options = ["--events", "events.csv", "--sizes", "5,10", "--trials", 50, "--draws", 40]
    rows = cli("plan", "runs.csv", *options, "--json", cwd=tmp_path).json["tables"]["power"]
    assert len(rows) == 3 * 2 * 4
    alone = plan(runs, events=events, sizes=[10], trials=50, draws=40)["power"]
    assert [row for row in rows if row["size"] == 10] == alone.to_dicts()


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "invalid_plan_source"),
        ({"rates": [50, 70]}, "invalid_rates"),
        ({"rates": [0.5]}, "invalid_rates"),
        ({"rates": "0.5,0.5"}, "equal_rates"),
        ({"rates": [0.5, 0.7], "power": 80}, "invalid_power"),
        ({"rates": [0.5, 0.7], "sizes": [5]}, "pilot_required"),
        ({"rates": [0.5], "hours": 0}, "invalid_hours"),
        ({"rates": [0.5], "hours": 5}, "missing_run_duration"),
        ({"rates": [0.5], "hours": 0.01, "run_seconds": 60}, "too_few_hours"),
        ({"rates": [0.5], "hours": 5, "not_worse_by": 0.1}, "conflicting_options"),
        ({"sizes": "5,x"}, "invalid_integer"),
        ({"draws": 5}, "invalid_integer"),
        ({"metric": "sparc"}, "unplannable_metric"),
    ],
)
def test_invalid_options_are_rejected(options, code):
    pilots = [build_outcomes(a=(1, 9), b=(5, 9))] if options and "rates" not in options else []
    with raises_input_error(code):
        plan(*pilots, **options)


def test_gate_plan_delivers_power():
    fixed, sequential = plan(rates=[0.9], not_worse_by=0.1)["plan"].to_dicts()
    rng, size = np.random.default_rng(0), fixed["pairs"]
    study, policy = np.divmod(np.arange(2000 * size) // size, 2)
    runs = pl.DataFrame({"study": study, "policy": policy, "success": rng.random(len(study)) < 0.9})
    gate = compare(runs, by="study", policies=["0", "1"], not_worse_by=0.1)["comparison"]
    assert gate["passed"].mean() == pytest.approx(fixed["power"], abs=0.04)
    tests = [SequentialTest(sequential["pairs"], margin=0.1) for _ in range(120)]
    for test in tests:
        while test.update(*(rng.random(2) < 0.9)) == "continue":
            pass
    assert np.mean([test.state == "passed" for test in tests]) == pytest.approx(0.8, abs=0.1)


def test_gate_plan_beyond_margin_has_no_size():
    assert plan(rates=[0.7, 0.9], not_worse_by=0.1)["plan"]["pairs"].count() == 0


def test_several_rates_plan_the_two_best_and_simulate_elimination():
    result = plan(rates=[0.3, 0.9, 0.5], run_seconds=60)
    assert result["plan"].equals(plan(rates=[0.9, 0.5], alpha=0.05 / 3, run_seconds=60)["plan"])
    eliminating, exhaustive = result["elimination"].to_dicts()
    assert eliminating["mean_runs"] < exhaustive["mean_runs"]
    assert eliminating["best_named"] > exhaustive["best_named"] > 0.7
    assert eliminating["robot_hours"] == pytest.approx(eliminating["mean_runs"] / 60)


def test_hours_invert_the_fixed_plan():
    fixed = get_first_row(plan(rates=[0.3, 0.5], run_seconds=60), "plan")
    budget = get_first_row(plan(rates=[0.3], run_seconds=60, hours=fixed["robot_hours"]), "budget")
    assert budget["runs_per_policy"] == fixed["pairs"]
    assert budget["detectable_difference"] == pytest.approx(0.2, abs=0.012)


def test_hours_are_shared_by_all_policies():
    runs, _ = simulate_picking(0, {"a": 20, "b": 25, "c": 30, "d": 40}, run_count=20)
    result = plan(runs, hours=20, reset_seconds=30, metric="uph")
    row, two = get_first_row(result, "budget"), plan(runs, hours=20, metric="uph", policies="a,b")
    hours_per_round = 4 * (runs["duration_s"].mean() + 30) / 3600
    assert (row["policies"], result.method["family_size"]) == (4, 6)
    assert row["runs_per_policy"] == 20 // hours_per_round // 2 * 2
    assert row["detectable_difference"] > 1.2 * two["budget"]["detectable_difference"][0]


def test_plan_on_column_follows_its_direction():
    force = np.random.default_rng(0).normal(np.repeat([10, 11], 300), 2)
    runs = pl.DataFrame({"policy": np.repeat(["a", "b"], 300), "force": force, "success": True})
    fixed = plan(runs, metric="force", lower_is_better=True)["plan"].filter(design="fixed")
    a, b = force.reshape(2, -1)
    expected = 2.8**2 * (a.var() + b.var()) / (a.mean() - b.mean()) ** 2
    assert (fixed["better"][0], fixed["pairs"][0]) == ("a", pytest.approx(expected, rel=0.1))


@pytest.mark.slow
def test_calibration_bounds_hold():
    command = [sys.executable, "-m", "benchmarks.calibration", "--trials", "600"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
