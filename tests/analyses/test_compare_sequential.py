import numpy as np
import polars as pl
import pytest
from support.comparisons import (
    get_first_row,
    simulate_picking,
)
from support.diagnostics import get_codes, raises_input_error

from robotally import SequentialTest, compare
from robotally.stats.sequential import SCORE_KIND_BY_METRIC, compute_run_scores


@pytest.mark.parametrize("metric", SCORE_KIND_BY_METRIC)
def test_replay_ignores_row_order(metric):
    runs, _ = simulate_picking(0, {"a": 18, "b": 40}, run_count=30)
    test = SequentialTest(50, scores=SCORE_KIND_BY_METRIC[metric])
    for block in runs.sort("block", "task", "policy").iter_slices(2):
        counts = {name: block[name] for name in ("items_moved", "items_total", "duration_s")}
        test.update(*compute_run_scores(metric, success=block["outcome"] == "success", **counts))
    name = metric + "_wins" * (SCORE_KIND_BY_METRIC[metric] == "wins")
    result = compare(runs.sort("outcome"), metric=name, sequential=True, max_pairs=50)
    row = result["comparison"].row(0, named=True)
    assert (row["verdict"], row["pairs"], row["p"]) == ("a", test.pairs, test.p)
    assert (row["difference_low"], row["difference_high"]) == test.interval
    assert ("wins_are_not_means" in get_codes(result)) == (name != metric)


def test_sorted_sheet_needs_order_column():
    runs, _ = simulate_picking(0, {"a": 18, "b": 40}, run_count=30)
    when = pl.col("block") * 4 + (pl.col("task") == "pens") * 2 + (pl.col("policy") == "b")
    sheet = runs.with_columns(nth=when).drop("block").sort("outcome")
    with raises_input_error("missing_order"):
        compare(sheet, sequential=True)
    with raises_input_error("ambiguous_order"):
        compare(sheet, sequential=True, set={"order": 1})
    result = compare(sheet, sequential=True, map={"order": "nth"})
    assert (
        result["comparison"]["pairs"][0] == compare(runs, sequential=True)["comparison"]["pairs"][0]
    )
    assert "ran first in every pair" in result.findings[0]


def test_unfinished_test_continues():
    result = compare(simulate_picking(0, {"a": 18, "b": 40}, run_count=2)[0], sequential=True)
    assert result["comparison"].select("verdict", "state").row(0) == ("unresolved", "continue")
    assert "Keep going" in result.findings[0]


def build_stalling_runs(pair_count=100):
    """The policy `erratic` wins 86% of the pairs, at 240 units per hour against 360."""
    is_stalled = np.arange(pair_count) % 7 == 3
    erratic = {"items_moved": 4 * ~is_stalled, "duration_s": np.where(is_stalled, 180.0, 30.0)}
    steady = {"items_moved": np.full(pair_count, 4), "duration_s": np.full(pair_count, 40.0)}
    return pl.concat(
        pl.DataFrame({"policy": name, "block": range(pair_count), **columns}).with_columns(
            success=pl.col("items_moved") == 4, items_total=4, time_limit_s=180
        )
        for name, columns in {"erratic": erratic, "steady": steady}.items()
    )


@pytest.mark.parametrize("metric", ["uph", "time_to_success"])
def test_default_tests_the_mean_and_wins_must_be_named(metric):
    runs = build_stalling_runs(400)
    options = {"sequential": True, "max_pairs": 400}
    mean = get_first_row(compare(runs, metric=metric, **options))
    assert mean["verdict"] == "b" and mean["p"] <= 0.05
    used = runs.filter(pl.col("block") < mean["pairs"])
    used = compare(
        used if metric == "uph" else used.drop("items_total", "items_moved"), metric=metric
    )
    for column in ("score_a", "score_b", "difference"):
        assert mean[column] == pytest.approx(get_first_row(used)[column])
    wins = compare(runs, metric=f"{metric}_wins", **options)
    assert wins.findings[0].startswith("erratic is faster in more pairs than steady")


def test_study_is_replayed_by_the_rule_that_it_was_planned_with():
    plan = {"planned_metric": "uph", "planned_max_pairs": 400, "planned_alpha": 0.05}
    released = compare(build_stalling_runs(400), set=plan)
    assert released.findings[0].startswith("erratic is faster in more pairs than steady")
    assert "unplanned_test" not in get_codes(released)
    current = compare(build_stalling_runs(400), set={**plan, "planned_rule": 2})
    assert get_first_row(current)["verdict"] == "b"
    fixed = compare(build_stalling_runs(400), set=plan, sequential=False)
    assert get_first_row(fixed)["unit"] == "units per hour" and "unplanned_test" in get_codes(fixed)


@pytest.mark.parametrize("is_cyclic", [True, False])
def test_repeats_of_few_starts_give_no_winner(is_cyclic):
    index = np.arange(100)
    start = index % 5 if is_cyclic else index // 20
    runs = pl.concat(
        pl.DataFrame(
            {"policy": name, "order": index, "start": start, "success": np.isin(start, won)}
        )
        for name, won in {"a": [0, 1, 2], "b": [2, 3]}.items()
    )
    result = compare(runs, sequential=True)
    assert get_first_row(result)["verdict"] == "unresolved"
    assert result.method["design"]["clustered_on"] == ["start"]
    assert get_first_row(compare(runs.drop("start"), sequential=True))["verdict"] == "a"


def test_distinct_starts_use_the_exact_rule():
    runs, _ = simulate_picking(0, {"a": 18, "b": 40}, run_count=30)
    expected = compare(runs, sequential=True)["comparison"]
    assert compare(runs.with_columns(start="block"), sequential=True)["comparison"].equals(expected)


@pytest.mark.parametrize("seconds", [1, 6, 30])
def test_any_speed_beats_a_policy_that_moves_nothing(seconds):
    runs = pl.DataFrame({"policy": ["a", "b"] * 40, "block": np.arange(80) // 2, "items_total": 3})
    runs = runs.with_columns(
        items_moved=pl.Series([3, 0] * 40), duration_s=pl.Series([seconds, 90] * 40)
    )
    row = get_first_row(compare(runs, metric="uph", sequential=True, max_pairs=40))
    assert row["verdict"] == "a" and row["pairs"] <= 20
