"""The gate of `compare`. Missing data must not make it pass."""

import numpy as np
import polars as pl
import pytest
from support.comparisons import (
    build_outcomes,
    get_first_row,
    simulate_picking,
)
from support.diagnostics import find_diagnostic

from robotally import compare


def run_gate(runs, margin=0.05, **options):
    return compare(runs, policies=["new", "old"], not_worse_by=margin, **options)


def test_class_that_new_policy_never_ran_fails():
    runs = pl.concat(
        [build_outcomes("cups", new=(99, 100), old=(50, 100)), build_outcomes("pens", old=(5, 9))]
    )
    assert run_gate(runs, by="task").passed is False
    result = run_gate(runs)
    assert (result.passed, result["gate"]["cause"][0]) == (False, "missing_classes")


def test_class_without_success_fails_motion_gate():
    runs = pl.concat(
        [
            build_outcomes("cups", new=(20, 20), old=(20, 20)),
            build_outcomes("pens", new=(0, 20), old=(20, 20)),
        ]
    ).with_columns(duration_s=10 + pl.int_range(pl.len()) % 5 / 10)
    assert run_gate(runs, metric="duration_s").passed is False
    assert run_gate(runs, metric="duration_s", where={"task": "cups"}).passed is True


def test_class_without_events_fails_time_gate():
    runs, events = simulate_picking(0, {"new": 10, "old": 40})
    assert run_gate(runs, 5, events=events, metric="time_to_success").passed is True
    events = events.filter(pl.col("episode") != "new-pens-1")
    assert run_gate(runs, 5, events=events, metric="time_to_success").passed is False


@pytest.mark.parametrize(("metric", "margin"), [("completion", 0.05), ("uph", 20)])
@pytest.mark.parametrize(("error_count", "passed"), [(1, True), (90, False)])
def test_uncounted_errors_count_as_moving_nothing(metric, margin, error_count, passed):
    rows = [(p, "success", 8, 8, 100 + n % 3) for p in ("new", "old") for n in range(300)]
    rows += [("new", "error", 8, None, None)] * error_count
    names = ["policy", "outcome", "items_total", "items_moved", "duration_s"]
    result = run_gate(pl.DataFrame(rows, names, orient="row"), margin, metric=metric)
    assert result.passed is passed
    assert find_diagnostic(result, "unscored_runs").values == {"counts": {"new": error_count}}


@pytest.mark.parametrize(("metric", "margin"), [("success", 0.05), ("time_to_success", 2)])
@pytest.mark.parametrize(("policy", "passed"), [("new", False), ("old", True)])
def test_unlabelled_runs_of_new_policy_count_as_failures(metric, margin, policy, passed):
    blank = build_outcomes(**{policy: (0, 150)}).with_columns(success=pl.lit(None, pl.Boolean))
    runs = pl.concat([build_outcomes(new=(300, 300), old=(299, 300)), blank])
    runs = runs.with_columns(duration_s=pl.when("success").then(10).otherwise(60))
    result = run_gate(runs, margin, metric=metric)
    assert result.passed is passed
    assert result["gate"]["cause"][0] == (None if passed else "unscored_runs")


def test_sequential_stop_before_every_class_fails():
    runs = pl.concat(
        [
            build_outcomes("a", new=(12, 12), old=(0, 12)),
            build_outcomes("b", new=(0, 12), old=(12, 12)),
        ]
    )
    index = pl.int_range(pl.len()).over("policy", "task")
    runs = runs.with_columns(block=pl.format("{}{}", "task", index))
    assert run_gate(runs, sequential=True, max_pairs=24).passed is False
    assert run_gate(runs, sequential=True, max_pairs=24, where={"task": "a"}).passed is True


@pytest.mark.parametrize("metric", ["uph", "time_to_success"])
def test_percentage_margin_is_relative_to_old_score(metric):
    slower = pl.when(policy="new").then(1.1).otherwise(1)
    runs = build_outcomes(new=(900, 900), old=(900, 900))
    runs = runs.with_columns(duration_s=slower * (50 + pl.int_range(pl.len()) % 3))
    assert run_gate(runs, "5%", metric=metric).method["gate_status"] == "worse"
    assert run_gate(runs, "12%", metric=metric).passed is True


@pytest.mark.parametrize(
    ("new", "status", "passed", "passed_unless_worse"),
    [
        ((970, 1000), "passed", True, True),
        ((29, 30), "inconclusive", False, True),
        ((820, 1000), "worse", False, False),
    ],
)
def test_status_and_fail_on(new, status, passed, passed_unless_worse):
    runs = build_outcomes(new=new, old=(970, 1000))
    result = run_gate(runs)
    assert (result["gate"]["status"][0], result.passed) == (status, passed)
    assert run_gate(runs, fail_on="worse").passed is passed_unless_worse


def test_runs_needed_refer_to_the_gate():
    result = run_gate(build_outcomes(new=(58, 60), old=(57, 60)))
    more_runs = result["gate"]["more_runs"][0]
    assert more_runs < result["comparison"]["more_runs"][0] / 5
    assert f"{more_runs:,} more runs" in result.findings[0]
    rng, size = np.random.default_rng(0), 60 + more_runs
    counts = rng.binomial(size, [58 / 60, 57 / 60], (300, 2))
    runs = pl.concat(
        build_outcomes(str(index), new=(new, size), old=(old, size))
        for index, (new, old) in enumerate(counts)
    )
    assert 0.7 < run_gate(runs, by="task")["comparison"]["passed"].mean() < 0.95


def test_split_gate_names_a_regression_in_any_split():
    tasks = [build_outcomes(f"task {index}", new=(8, 10), old=(8, 10)) for index in range(6)]
    result = run_gate(
        pl.concat([*tasks, build_outcomes("zip", new=(5, 50), old=(45, 50))]), by="task"
    )
    assert result["gate"].filter(status="worse")["task"].to_list() == ["zip"]
    assert result.method["gate_status"] == "worse" and "task zip" in result.findings[0]


def test_split_gate_finds_a_regression_that_only_all_splits_show():
    runs = pl.concat(build_outcomes(str(index), new=(12, 20), old=(16, 20)) for index in range(12))
    result = run_gate(runs, by="task", fail_on="worse")
    assert set(result["gate"]["status"]) == {"inconclusive"}
    assert (result.method["gate_status"], result.passed) == ("worse", False)


def test_motion_gate_is_not_passed_by_failing_the_slow_runs():
    seconds = np.random.default_rng(0).lognormal(2, 0.3, 400)
    runs = pl.concat(
        [
            pl.DataFrame({"policy": "old", "success": True, "duration_s": seconds}),
            pl.DataFrame({"policy": "new", "success": seconds < 8, "duration_s": 1.15 * seconds}),
        ]
    )
    row = get_first_row(run_gate(runs, 0.1, metric="duration_s"))
    assert row["difference_high"] < 0.05 and row["passed"] is False


@pytest.mark.parametrize("metric", ["success", "completion", "uph", "time_to_success"])
def test_sequential_gate_stops_early_either_way(metric):
    runs, _ = simulate_picking(0, {"new": 15, "old": 50}, run_count=100)
    options = {"metric": metric, "sequential": True, "max_pairs": 200, "not_worse_by": "5%"}
    for policies, status in [(["new", "old"], "passed"), (["old", "new"], "worse")]:
        result = compare(runs, policies=policies, fail_on="worse", **options)
        row = get_first_row(result)
        assert (row["state"], result["gate"]["status"][0]) == (status, status)
        assert row["pairs"] <= 60
