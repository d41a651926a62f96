import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.comparisons import (
    list_reference_attempts,
    simulate_picking,
)
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.libraries import require_library

from robotally import items
from robotally.stats.survival import Attempts, Curves, iter_weighted_curves


def score_single_run(*events, total=4, seconds=400.0, outcome="timeout", **options):
    moved = sum(kind == "place" for _, kind in events)
    run = {"episode": "r", "policy": "p", "outcome": outcome, "duration_s": seconds}
    run = pl.DataFrame([run | {"items_total": total, "items_moved": moved}])
    event_table = pl.DataFrame(
        [("r", *e) for e in events], ["episode", "time_s", "kind"], orient="row"
    )
    return items(run, events=event_table, **options)["items"].row(0, named=True)


def build_single_goal_runs(**policies):
    rows = [(p, outcome, float(s)) for p, runs in policies.items() for outcome, s in runs]
    return pl.DataFrame(rows, ["policy", "outcome", "duration_s"], orient="row")


def test_rmst_matches_phail(samples, cli):
    directory = samples / "phail"
    arguments = [directory / "item_runs.csv", "--events", directory / "item_events.csv", "--json"]
    rows = cli("items", *arguments, "--as-published", "--reference", "teleop").json["tables"]
    rmst = {r["task"]: r["rmst_s"] for r in rows["classes"] if r["policy"] == "smolvla"}
    assert rmst == pytest.approx({"Scissors": 166.5414, "Batteries": 187.6429}, abs=5e-5)


def test_rmst_with_missing_drops_matches_paper(samples):
    runs = pl.read_csv(samples / "phail/item_runs.csv").filter(model="smolvla")
    events = pl.read_csv(samples / "phail/item_events.csv")
    for task, count in [("Scissors", 3), ("Batteries", 18)]:
        drops = runs.filter(object=task).head(count).select("episode_id", time_s=1.0)
        events = pl.concat([events, drops.with_columns(kind=pl.lit("drop"))])
    rmst = items(runs, events=events, as_published=True)["classes"]["rmst_s"]
    assert rmst.to_list() == pytest.approx([202.4308, 171.7657], abs=5e-5)


def test_as_published_matches_lifelines():
    require_library("lifelines")
    from lifelines import KaplanMeierFitter

    runs, events = simulate_picking(1, {"a": 25, "b": 70})
    result = items(runs, events=events, as_published=True)
    for row in result["classes"].iter_rows(named=True):
        cell = {"policy": row["policy"], "task": row["task"]}
        fit = KaplanMeierFitter().fit(*list_reference_attempts(runs.filter(**cell), events, True))
        curve = result["curves"].filter(**cell)
        assert 1 - curve["share"].to_numpy() == pytest.approx(
            fit.predict(curve["time_s"].to_list())
        )
        area = fit.predict(list(range(240))).sum()  # every step is at a whole second
        assert row["rmst_s"] == pytest.approx(area)
        assert row["median_s"] == fit.median_survival_time_


def test_default_matches_lifelines_aalen_johansen():
    require_library("lifelines")
    from lifelines import AalenJohansenFitter

    runs, events = simulate_picking(2, {"a": 40}, run_count=30, tasks=["cups"], drop_share=0.2)
    seconds, statuses = list_reference_attempts(runs, events, False)
    # lifelines breaks ties at random, so they are error here, events before censoring.
    untied = seconds - 1e-3 + 1e-4 * (statuses == 0) + 1e-8 * np.arange(len(seconds))
    fit = AalenJohansenFitter(calculate_variance=False).fit(untied, statuses, event_of_interest=1)
    curve = items(runs, events=events)["curves"].filter(curve="balanced")
    expected = fit.cumulative_density_.iloc[:, 0].asof(curve["time_s"].to_list())
    assert curve["share"].to_numpy() == pytest.approx(expected.to_numpy())


@given(st.integers(0, 10_000))
def test_influence_is_derivative_of_weighted_curve(seed):
    rng = np.random.default_rng(seed)
    run = np.concatenate([np.arange(6), rng.integers(6, size=14)])
    seconds, status = rng.integers(0, 12, 20) * 1.0, rng.integers(3, size=20)
    attempts = Attempts(seconds, status, run)
    height, influence = Curves(attempts, np.zeros(6, int)).compute_height(9)
    weights = 1000 * np.hstack([np.ones((6, 1)), 1 + 1e-6 * np.eye(6)])
    heights = [np.zeros(7), *(h.copy() for h in iter_weighted_curves(attempts, weights, 9))][-1]
    assert heights[0] == pytest.approx(height[0])
    assert (heights[1:] - heights[0]) / 1e-6 == pytest.approx(influence, abs=1e-5)


def test_late_item_does_not_qualify_and_restarts_clock():
    row = score_single_run((10.1, "place"), (130.1, "place"), (260.0, "place"), (280.0, "place"))
    assert row["reliability"] == 3 / 4
    assert row["speed_per_min"] == pytest.approx(60 / ((10.1 + 120 + 20) / 3))


def test_same_grasp_takes_no_time():
    row = score_single_run(
        (10.0, "place"), (10.2, "place"), (30.0, "place"), total=3, outcome="success"
    )
    assert row["rmst_s"] == pytest.approx((10 + 0 + 20) / 3)


def test_drop_is_competing_failure_unless_as_published():
    events = (10.0, "drop"), (30.0, "place")
    assert score_single_run(*events, seconds=35.0)["rmst_s"] == pytest.approx((240 + 20) / 2)
    assert score_single_run(*events, seconds=35.0, as_published=True)["rmst_s"] == pytest.approx(
        135
    )


def test_single_goal_rmst_and_standard_error():
    runs = build_single_goal_runs(
        p=[("success", 10), ("success", 20), ("timeout", 30), ("timeout", 30)]
    )
    row = items(runs)["items"].row(0, named=True)
    assert (row["rmst_s"], row["median_s"], row["reliability"]) == (22.5, 20, 0.5)
    assert row["rmst_s_se"] == pytest.approx(4.146, abs=1e-3)


def test_fast_failure_and_late_success_do_not_lower_rmst():
    runs = build_single_goal_runs(
        quits=[("failure", 2)] * 9 + [("success", 10)],
        lucky=[("timeout", 59.98)] * 9 + [("success", 60)],
    )
    rmst = dict(items(runs, horizon=100)["items"].select("policy", "rmst_s").rows())
    assert rmst == pytest.approx({"quits": 91, "lucky": 96})


def test_unannotated_runs_remove_class_score():
    runs, events = simulate_picking(3, {"a": 25, "b": 30})
    result = items(runs, events=events.filter(pl.col("episode") != "a-cups-0"))
    unscored = result["classes"].filter(pl.col("reliability").is_null())
    assert unscored.select("policy", "task", "unannotated_runs").rows() == [("a", "cups", 1)]
    assert result["items"]["rmst_s"].is_null().to_list() == [True, False]
    assert result["shared"]["classes"].to_list() == [1, 1]
    assert find_diagnostic(result, "unannotated_runs").values == {"cells": [["a", "cups", 1]]}
    with raises_input_error("missing_item_events"):
        items(runs)


def test_classes_have_equal_weight_and_hrt_is_mean_of_ratios():
    runs, events = simulate_picking(4, {"a": 40, "person": 5})
    runs = runs.filter((pl.col("task") == "cups") | (pl.col("block") < 4))
    result = items(runs, events=events, reference="Person")
    a, person = (result["classes"].filter(policy=name) for name in ("a", "person"))
    assert a["hrt"].to_list() == pytest.approx((person["rmst_s"] / a["rmst_s"]).to_list())
    for name in ("reliability", "speed_per_min", "rmst_s", "hrt"):
        row = result["items"].row(0, named=True)
        assert row[name] == pytest.approx(a[name].mean())
        assert row[f"{name}_low"] < row[name] < row[f"{name}_high"]


def test_crossing_curves_differ_with_equal_means():
    runs = build_single_goal_runs(
        steady=[("success", 50 + n / 10) for n in range(40)],
        erratic=[("success", (4, 96)[n % 2] + n / 10) for n in range(40)],
        slow=[("success", 100 + n / 10) for n in range(40)],
    )
    result = items(runs)
    crossing = result["tests"].filter("crosses").row(0, named=True)
    assert result["tests"]["crosses"].sum() == 1
    assert (crossing["leads_first"], crossing["largest_gap"]) == ("erratic", pytest.approx(0.5))
    assert crossing["p_adjusted"] < 0.05 and abs(crossing["rmst_difference_s"]) < 1
    assert "erratic and steady cross" in result.findings[-1]


def test_curve_test_matches_exact_ks_test():
    from scipy.stats import ks_2samp

    a, b = np.random.default_rng(5).uniform(1, 50, (2, 15)) + np.array([[0], [12]])
    row = items(
        build_single_goal_runs(a=[("success", s) for s in a], b=[("success", s) for s in b])
    )["tests"]
    expected = ks_2samp(a, b)
    assert row["largest_gap"][0] == pytest.approx(expected.statistic)
    assert row["p"][0] == pytest.approx(expected.pvalue, abs=0.03)


def test_result_ignores_row_order_and_other_splits():
    runs, events = simulate_picking(6, {"a": 25, "b": 30})
    runs = runs.with_columns(side=pl.col("block") % 2)
    result = items(runs, events=events, by="side")
    assert items(runs.reverse(), events=events.reverse(), by="side").to_json() == result.to_json()
    alone = items(runs, events=events, where={"side": 1})
    for table, column in [("items", "rmst_s_low"), ("tests", "p")]:
        assert result[table].filter(side="1")[column].to_list() == pytest.approx(
            alone[table][column].to_list()
        )
    assert max(map(len, repr(result).splitlines())) <= 80


def test_single_run_has_no_interval():
    row = score_single_run((10.0, "place"))
    assert row["rmst_s"] is not None
    assert {row[name] for name in row if name.endswith(("_low", "_high", "_se"))} == {None}


def test_serving_conditions_are_not_classes():
    runs, events = simulate_picking(7, {"baseline": 20, "slow": 30})
    runs = runs.with_columns(condition="policy", serving="policy", policy=pl.lit("p"))
    scores = items(runs, events=events)["items"]
    assert scores["name"].to_list() == ["p (baseline)", "p (slow)"]
    assert scores["rmst_s"].count() == 2


def test_unreached_item_limit_is_not_mentioned():
    runs = pl.DataFrame({"policy": "a", "success": [True, True, False], "duration_s": [8, 9, 12]})
    assert "120 s" not in repr(items(runs))
    assert "33% of episodes within 8.5 s" in items(runs, item_limit=8.5).findings[0]


def test_more_placements_than_items_are_rejected():
    runs, events = simulate_picking(0, {"a": 10})
    again = events.with_columns(pl.col("time_s") + 0.5)
    with raises_input_error("too_many_placements") as error:
        items(runs, events=pl.concat([events, again]))
    assert error.value.values == {"items_total": 6, "placement_count": 12}


def test_outcome_takes_precedence_over_placement():
    runs = pl.DataFrame({"episode": [1, 2], "policy": "a", "success": [1, 0], "duration_s": 9})
    result = items(runs, events=pl.DataFrame({"episode": [1, 2], "time_s": 5, "kind": "place"}))
    assert result["items"]["reliability"][0] == 0.5
    assert "placement_in_failure" in get_codes(result)


def test_unrecorded_error_is_excluded():
    runs, events = simulate_picking(0, {"a": 10})
    error = runs.head(1).select("policy", "task", "items_total", outcome=pl.lit("error"))
    runs = pl.concat([runs, error.with_columns(episode=pl.lit("x"))], how="diagonal")
    exclusions = find_diagnostic(items(runs, events=events), "episodes_excluded")
    assert exclusions.values == {"no_count_or_duration": 1}


def test_policy_without_success_has_no_mean_time_in_findings():
    runs = build_single_goal_runs(a=[("timeout", 30)] * 5)
    assert "mean time" not in items(runs).findings[0]


def test_tied_policies_have_no_leader():
    runs = build_single_goal_runs(a=[("success", 5), ("success", 9)], b=[("success", 7)] * 2)
    assert items(runs).findings[0].startswith("a and b tie")


def test_curve_tests_are_corrected_across_splits():
    runs, events = simulate_picking(6, {"a": 20, "b": 40})
    tests = items(runs, events=events, by="task")["tests"]
    assert tests["p_adjusted"].to_list() == pytest.approx((2 * tests["p"]).to_list())
