"""What a verdict of `compare` depends on, and the metrics and tables beyond success."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest, ttest_ind
from support.comparisons import build_outcomes, get_first_row, simulate_picking
from support.diagnostics import find_diagnostic, raises_input_error

from robotally import compare, throughput


def build_timed_runs(factor, max_seconds):
    """Policy `other` takes `factor` times as long on each start, and fails above `max_seconds`."""
    seconds = np.random.default_rng(0).lognormal(2, 0.3, 300)
    columns = {"start": range(300), "duration_s": seconds, "success": True}
    base = pl.DataFrame({"policy": "base", **columns})
    other = base.with_columns(
        policy=pl.lit("other"), duration_s=factor * seconds, success=seconds < max_seconds
    )
    return pl.concat([base, other])


def test_slower_policy_does_not_win_by_failing_hard_starts():
    runs = build_timed_runs(1.05, 8.5)
    row = get_first_row(compare(runs.drop("start"), metric="duration_s"))
    assert row["difference_low"] > 0 > row["selection_low"]
    assert (row["verdict"], row["survives_selection"]) == ("unresolved", False)
    assert get_first_row(compare(runs, metric="duration_s"))["verdict"] == "a"


def test_large_difference_survives_selection():
    row = get_first_row(compare(build_timed_runs(0.6, 10).drop("start"), metric="duration_s"))
    assert (row["verdict"], row["survives_selection"]) == ("b", True)
    assert row["selection_low"] < row["difference_low"]


def test_verdict_that_depends_on_errors_says_so():
    runs = build_outcomes(a=(90, 100), b=(65, 100))
    is_error = (pl.col("policy") == "b") & (pl.int_range(pl.len()) >= 172)
    outcome = pl.when("success").then(pl.lit("success")).otherwise(pl.lit("failure"))
    runs = runs.select("policy", outcome=pl.when(is_error).then(pl.lit("error")).otherwise(outcome))
    result = compare(runs)
    row = get_first_row(result)
    assert (row["verdict"], row["verdict_without_errors"]) == ("a", "unresolved")
    assert row["depends_on_errors"] and "harness errors" in result.findings[0]
    assert find_diagnostic(result, "harness_errors").values == {"counts": {"b": 28}}
    only_errors = runs.filter((pl.col("policy") == "a") | (pl.col("outcome") == "error"))
    assert get_first_row(compare(only_errors))["depends_on_errors"]


def test_leader_that_depends_on_errors_says_so(samples):
    assert "without them pi0 ranks first" in compare(samples / "vla_eval/old_schema").findings[0]


def test_time_without_any_success_is_not_quoted_as_a_mean():
    runs = build_outcomes(a=(9, 9), b=(0, 9))
    runs = runs.with_columns(duration_s=pl.when("success").then(10).otherwise(30))
    assert "10.0 s against no success" in compare(runs, metric="time_to_success").findings[0]


def test_tie_has_no_single_best():
    result = compare(build_outcomes(a=(8, 10), b=(8, 10), c=(3, 10)))
    assert result["best"].select("policy", "tied", "confirmation_runs").rows() == [
        ("a", True, None),
        ("b", True, None),
    ]
    assert "a and b tie" in result.findings[0]


def test_best_has_simultaneous_lower_limit():
    counts = {f"checkpoint {index}": (25 + index // 2, 50) for index in range(29)}
    result = compare(build_outcomes(**counts, top=(44, 50), broken=(2, 50)))
    best = get_first_row(result, "best")
    assert (best["policy"], best["score"]) == ("top", 0.88)
    simultaneous, single = (
        binomtest(44, 50).proportion_ci(1 - alpha, "wilson") for alpha in (0.05 / 31, 0.05)
    )
    assert best["score_low"] == pytest.approx(simultaneous.low, abs=0.02)
    assert best["score_high"] == pytest.approx(single.high, abs=0.005)
    ranking = result["ranking"]
    assert best["contenders"] == ranking["in_contention"].sum() >= 20
    assert not ranking.filter(policy="broken")["in_contention"][0]
    assert best["confirmation_runs"] == pytest.approx(220, rel=0.15)  # 88% against 78%


def test_scores_without_outcomes_are_compared_by_default():
    scores = [1.0, 1.0, 0.5] * 10 + [0, 0.5, 0.5] * 10
    runs = pl.DataFrame({"policy": np.repeat(["a", "b"], 30), "score": scores})
    row = get_first_row(compare(runs.with_row_index("block").with_columns(pl.col("block") % 30)))
    assert (row["metric"], row["verdict"], row["difference"]) == ("score", "a", pytest.approx(0.5))
    with raises_input_error("invalid_numeric_column"):
        compare(runs.with_columns(pl.col("score") * 2), metric="score")


def test_column_matches_welch_test_and_follows_direction():
    a, b = np.random.default_rng(0).normal([[10], [12]], 2, (2, 200))
    runs = pl.DataFrame(
        {"policy": np.repeat(["a", "b"], 200), "Peak force": [*a, *b], "success": True}
    )
    row = get_first_row(compare(runs, metric="peak force"))
    expected = ttest_ind(a, b, equal_var=False).confidence_interval()
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected, abs=0.002)
    assert row["verdict"] == "b"
    gate = {"policies": ["a", "b"], "not_worse_by": 0.5}
    assert compare(runs, metric="peak force", lower_is_better=True, **gate).passed is True
    assert compare(runs, metric="peak force", **gate).passed is False


@pytest.mark.parametrize("is_paired", [False, True])
def test_weights_match_throughput(is_paired):
    runs, _ = simulate_picking(0, {"a": 20, "b": 30}, tasks=("cups", "pens", "rags"))
    runs, weights = runs if is_paired else runs.drop("block"), {"cups": 3, "pens": 1}
    result = compare(runs, metric="uph", weights=weights)
    expected = throughput(runs, weights=weights)["leaderboard"].sort("policy")["uph"].to_list()
    assert result["comparison"].select("score_a", "score_b").row(0) == pytest.approx(expected)
    assert result["ranking"].sort("policy")["score"].to_list() == pytest.approx(expected)


def test_mtbf_combines_the_intervals_of_throughput():
    runs, _ = simulate_picking(0, {"a": 18, "b": 40}, run_count=30)
    a, b = throughput(runs)["leaderboard"].sort("policy").to_dicts()
    row = get_first_row(compare(runs, metric="mtbf_s"))
    assert (row["score_a"], row["score_b"]) == pytest.approx((a["mtbf_s"], b["mtbf_s"]))
    error = np.hypot(a["mtbf_s"] - a["mtbf_s_low"], b["mtbf_s_high"] - b["mtbf_s"])
    assert row["difference_low"] == pytest.approx(row["difference"] - error)
    assert row["verdict"] == "a" and row["p"] < 0.05
    assert compare(runs, metric="mtbf_s", policies=["a", "b"], not_worse_by="5%").passed is True


def test_mtbf_without_failures_can_win():
    runs = build_outcomes(a=(40, 40), b=(10, 40), c=(3, 3)).with_columns(duration_s=60)
    result = compare(runs, metric="mtbf_s")
    assert result["comparison"]["verdict"].to_list() == ["a", "unresolved", "unresolved"]
    assert result["comparison"].select("score_a", "difference_high").row(0) == (None, None)
    assert "no failure against 80.0 s" in result.findings[0]
    assert compare(runs, metric="mtbf_s", policies=["b", "a"], not_worse_by=5).passed is False
