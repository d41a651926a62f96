import math
from itertools import permutations

import numpy as np
import polars as pl
import pytest
from support.comparisons import (
    build_outcomes,
    simulate_picking,
)
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.simulate import build_step_study

from robotally import compare, items, plan, throughput
from robotally.document.formatting import format_rows


def compare_first_pair(*inputs, **options):
    return compare(*inputs, **options)["comparison"].row(0, named=True)


def test_small_difference_is_unresolved_with_runs_needed():
    result = compare(build_outcomes(a=(524, 752), b=(511, 752)))
    row = result["comparison"].row(0, named=True)
    assert row["verdict"] == "unresolved"
    assert 10_000 <= row["more_runs"] <= 11_000  # the textbook size is 11,250 in all
    assert f"{row['more_runs']:,}" in result.findings[0]


def test_interval_matches_newcombe_example():
    row = compare_first_pair(build_outcomes(a=(56, 70), b=(48, 80)))
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(
        (0.0524, 0.3339), abs=2e-3
    )


def test_single_run_gives_no_verdict_or_interval():
    row = compare_first_pair(build_outcomes(a=(1, 1), b=(0, 1)))
    assert (row["verdict"], row["difference_low"], row["p"]) == ("unresolved", None, None)


def test_p_value_agrees_with_interval_and_is_symmetric():
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 40, (300, 2))
    counts = np.stack([rng.integers(sizes + 1), sizes], axis=-1).tolist()
    runs = pl.concat(build_outcomes(str(n), a=a, b=b) for n, (a, b) in enumerate(counts))
    table = compare(runs, by="task")["comparison"]
    mirror = compare(runs, by="task", policies=["b", "a"])["comparison"]
    low, high = table["difference_low"], table["difference_high"]
    assert ((low >= -1) & (low < high) & (high <= 1)).all()
    assert ((table["p"] < 0.05) == (table["verdict"] != "unresolved")).all()
    assert mirror["difference_low"].to_list() == pytest.approx((-high).to_list())
    assert mirror["p"].to_list() == pytest.approx(table["p"].to_list())


def test_unequal_class_mix_is_balanced():
    rows = [
        (policy, task, "success", 8, 8, seconds + n % 5)
        for policy, task, seconds, count in [
            ("A", "easy", 90, 60),
            ("A", "hard", 200, 20),
            ("B", "easy", 70, 20),
            ("B", "hard", 150, 60),
        ]
        for n in range(3 * count)
    ]
    names = ["policy", "task", "outcome", "items_total", "items_moved", "duration_s"]
    result = compare(pl.DataFrame(rows, names, orient="row"), metric="uph")
    assert result["comparison"]["verdict"][0] == "b"
    assert "pooling_reverses_order" in get_codes(result)


@pytest.mark.parametrize("paired", [False, True])
def test_scores_match_throughput_and_items(paired):
    runs, events = simulate_picking(0, {"a": 20, "b": 80})
    runs = runs if paired else runs.drop("block")
    board = throughput(runs)["leaderboard"].sort("policy")
    expected = {name: board[name] for name in ("completion", "uph")}
    expected["time_to_success"] = items(runs, events=events)["items"]["rmst_s"]
    for metric, (a, b) in expected.items():
        row = compare_first_pair(runs, events=events, metric=metric)
        assert [row["score_a"], row["score_b"], row["difference"]] == pytest.approx([a, b, a - b])
        assert (row["verdict"], row["paired_on"]) == ("a", "block" if paired else None)
    assert compare_first_pair(runs)["metric"] == "completion"


def build_started_runs(**policies):
    rows = [(p, start, True, s) for p, runs in policies.items() for start, s in runs]
    return pl.DataFrame(rows, ["policy", "start", "success", "duration_s"], orient="row")


def test_paired_interval_matches_paired_t_test():
    from scipy.stats import ttest_rel

    rng = np.random.default_rng(0)
    a = rng.uniform(5, 15, 60)
    b = a * 1.03 + rng.normal(0, 0.8, 60)
    runs = build_started_runs(a=enumerate(a), b=enumerate(b))
    row = compare_first_pair(runs, metric="duration_s")
    assert row["difference"] == pytest.approx(math.log(a.mean() / b.mean()))
    interval = ttest_rel(a / a.mean(), b / b.mean()).confidence_interval()
    assert row["difference_high"] - row["difference"] == pytest.approx(interval.high, rel=0.05)
    assert row["verdict"] == "a"
    assert compare_first_pair(runs.drop("start"), metric="duration_s")["verdict"] == "unresolved"


def test_unmatched_and_repeated_starts():
    result = compare(
        build_started_runs(a=[(n, 1.0) for n in (0, 1, 2)], b=[(n, 1.0) for n in (0, 1, 5)])
    )
    assert find_diagnostic(result, "paired").values == {
        "field": "start",
        "pairs": 2,
        "unmatched": 2,
    }
    single = compare(build_started_runs(a=[(0, 1.0)] * 50, b=[(0, 1.0)] * 50))
    assert find_diagnostic(single, "conditional_interval").values == {"field": "start"}
    once = {"a": [(0, 5.0), (1, 6.0), (2, 9.0)], "b": [(0, 6.0), (1, 5.5), (2, 11.0)]}
    repeated = build_started_runs(**{policy: runs * 30 for policy, runs in once.items()})
    assert compare_first_pair(repeated, metric="duration_s")["p"] == pytest.approx(
        compare_first_pair(build_started_runs(**once), metric="duration_s")["p"]
    )


def test_sparse_matches_fall_back_to_unpaired():
    row = compare_first_pair(
        build_started_runs(a=[(n, 1.0) for n in range(40)], b=[(n, 1.0) for n in range(37, 77)])
    )
    assert (row["paired_on"], row["runs_a"], row["pairs"]) == (None, 40, 3)


def test_one_episode_per_task_pairs_on_task():
    runs = pl.concat(
        build_outcomes(str(n), a=(n % 10 < 6, 1), b=(n % 10 < 5, 1)) for n in range(150)
    )
    assert compare_first_pair(runs)["verdict"] == "a"


@pytest.mark.parametrize(("metric", "sign"), [("jerk_mean", -1), ("path_length", -1), ("ldlj", 1)])
def test_smoother_policy_wins_and_passes_gate(metric, sign):
    steps = build_step_study(0, effects={"noisy": 10}, tasks=2, episodes=30)
    steps = steps.with_columns(policy="condition").drop("condition")
    result = compare(steps, policies=["baseline", "noisy"], metric=metric, not_worse_by=0.05)
    row = result["comparison"].row(0, named=True)
    assert (row["verdict"], np.sign(row["difference"]), result.passed) == ("a", sign, True)
    assert not compare(
        steps, policies=["noisy", "baseline"], metric=metric, not_worse_by=0.05
    ).passed


def test_incomparable_runs_have_reason():
    disjoint = pl.concat([build_outcomes("cups", a=(5, 9)), build_outcomes("pens", b=(5, 9))])
    runs, is_a = build_outcomes(a=(5, 20), b=(18, 20)), pl.col("policy") == "a"
    limit = pl.when(is_a).then(220).otherwise(280)
    timeouts = runs.with_columns(
        outcome=pl.when("success").then(pl.lit("success")).otherwise(pl.lit("timeout")),
        duration_s=pl.when("success").then(50).otherwise(limit),
    )
    for table, expected in [
        (disjoint, "share no class"),
        (runs.with_columns(time_limit_s=limit), "220 s against 280 s"),
        (runs.with_columns(step_limit=limit), "max_steps=220"),
        (pl.concat([timeouts, timeouts]), "timers differ"),
    ]:
        result = compare(table, policies=["a", "b"], not_worse_by=0.9)
        row = result["comparison"].row(0, named=True)
        assert (row["verdict"], row["difference"], result.passed) == ("not_comparable", None, False)
        assert expected in " ".join(result.findings)
    timed = timeouts.with_columns(time_limit_s=limit)
    assert compare_first_pair(timed, metric="time_to_success", horizon=220)["verdict"] == "b"


def test_time_limit_per_item_is_comparable(samples):
    verdicts = compare(samples / "phail/runs.csv")["comparison"]["verdict"]
    assert verdicts.value_counts().sort("verdict")["verdict"].to_list() == ["a", "b", "unresolved"]


def test_serving_arrangements_are_separate_systems():
    runs = build_outcomes(a=(19, 20), b=(5, 20)).with_columns(serving=pl.col("policy") + " server")
    assert "a server against b server" in compare(runs).findings[0]
    twice = pl.concat([runs, build_outcomes(a=(2, 20)).with_columns(serving=pl.lit("cloud"))])
    assert compare(twice)["ranking"]["name"].to_list() == ["a (a server)", "b", "a (cloud)"]
    assert compare_first_pair(twice, policies=["a (cloud)", "b"])["score_a"] == 0.1
    with raises_input_error("ambiguous_policy"):
        compare(twice, policies=["a", "b"], not_worse_by=0.1)


def test_many_policies_are_corrected_and_grouped():
    result = compare(build_outcomes(a=(90, 100), b=(80, 100), c=(68, 100), d=(20, 100)))
    assert result["ranking"]["groups"].to_list() == ["a", "ab", "b", "c"]
    pairs = result["comparison"]
    assert pairs["p"].to_list() == pytest.approx((6 * pairs["p_unadjusted"]).clip(0, 1).to_list())
    assert ((pairs["p"] < 0.05) == (pairs["verdict"] != "unresolved")).all()


def build_task_outcomes(run_count, **wins):
    """Each policy's successes on each task, out of `run_count`."""
    return pl.concat(
        build_outcomes(f"task {number}", **{policy: (count, run_count)})
        for policy, counts in wins.items()
        for number, count in enumerate(counts)
    )


def test_equal_scores_share_rank():
    wins = dict(zip("abcdef", permutations([1, 2, 4]), strict=True))
    runs = build_task_outcomes(10, **wins, y=(9, 9, 9), z=(0, 0, 1))
    expected = [("y", 1), *((policy, 2) for policy in wins), ("z", 8)]
    assert compare(runs)["ranking"].select("name", "rank").rows() == expected
    twice = pl.concat(runs.with_columns(suite=pl.lit(suite)) for suite in "st")
    assert compare(twice, by="suite")["ranking"].select("name", "rank").rows() == 2 * expected


def test_rounding_does_not_depend_on_task_order():
    wins = dict(zip(map(str, range(24)), permutations([71, 83, 87, 94]), strict=True))
    ranking = next(
        view
        for view in compare(build_task_outcomes(100, **wins)).document.sections[0].views
        if "rank" in view.frame
    )
    assert {row[3].value for row in format_rows(ranking)} == {"83.8%"}


@pytest.mark.parametrize("metric", ["success", "completion", "uph", "time_to_success"])
def test_split_matches_filtered_analysis_in_any_row_order(metric):
    runs, events = simulate_picking(1, {"a": 20, "b": 30, "c": 45})
    runs = runs.with_columns(side=pl.col("block") % 2).filter(pl.col("episode") != "b-cups-1")
    options = {"events": events, "metric": metric}
    result = compare(runs, by="side", **options)
    assert compare(runs.reverse(), by="side", **options).to_json() == result.to_json()
    alone = compare(runs, where={"side": 1}, alpha=0.025, **options)["comparison"]["difference_low"]
    split = result["comparison"].filter(side="1")["difference_low"]
    assert split.to_list() == pytest.approx(alone.to_list())
    assert max(map(len, repr(result).splitlines())) <= 80


def test_gate_sets_exit_status(cli, tmp_path):
    runs = build_outcomes(new=(800, 1000), old=(810, 1000), few=(9, 10), bad=(600, 1000))
    runs.write_csv(sheet := tmp_path / "runs.csv")
    gate = ["--not-worse-by", "5%"]
    assert "Gate passed" in cli("compare", "--policies", "new", "old", sheet, *gate).stdout
    failed = cli("compare", sheet, "--policies", "few", "old", "bad", *gate, "--json", status=1)
    assert [row["passed"] for row in failed.json["tables"]["comparison"]] == [False, False, None]
    cli("compare", sheet, "--policies", "few", "old", *gate, "--fail-on", "worse")
    cli("compare", sheet, "--policies", "bad", "old", *gate, "--fail-on", "worse", status=1)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"policies": ["a"]}, "too_few_policies"),
        ({"policies": ["a", "A."]}, "repeated_policy"),
        ({"policies": "a,z"}, "unknown_policy"),
        ({"metric": "speed"}, "unknown_metric"),
        ({"metric": "policy"}, "invalid_numeric_column"),
        ({"metric": "jerk_mean"}, "metric_not_measurable"),
        ({"metric": "uph_wins"}, "sequential_required"),
        ({"lower_is_better": True}, "fixed_direction"),
        ({"not_worse_by": 0.05}, "gate_needs_policies"),
        ({"policies": ["a", "b"], "not_worse_by": 5}, "invalid_margin"),
        ({"policies": ["a", "b"], "not_worse_by": -0.1}, "invalid_margin"),
        ({"fail_on": "worse"}, "invalid_fail_on"),
        ({"weights": {"all": 1}, "sequential": True}, "weights_need_fixed_test"),
        ({"alpha": 0.95}, "invalid_alpha"),
        ({"max_pairs": 50}, "sequential_required"),
        ({"where": {"policy": "a"}}, "too_few_policies"),
    ],
)
def test_invalid_options_are_rejected(options, code):
    with raises_input_error(code):
        compare(build_outcomes(a=(5, 9), b=(5, 9)), **options)


def test_policy_without_success_has_no_motion():
    runs = build_outcomes(a=(0, 9), b=(0, 9)).with_columns(duration_s=5.0)
    assert compare_first_pair(runs, metric="duration_s")["verdict"] == "not_comparable"
    assert compare_first_pair(runs, metric="uph")["verdict"] == "unresolved"


def test_unknown_length_units_are_not_comparable(tmp_path):
    steps = build_step_study(0, policies=("metres", "millimetres"), tasks=1)
    steps.filter(policy="metres").write_csv(tmp_path / "a.csv")
    steps.filter(policy="millimetres").with_columns(pl.col("x", "y", "z") * 1000).write_csv(
        tmp_path / "b.csv"
    )
    row = compare_first_pair(tmp_path, metric="path_length")
    assert row["verdict"] == "not_comparable" and "unit is unknown" in row["reason"]


def test_class_without_pairs_is_kept():
    runs = pl.concat(
        [
            build_outcomes("a", new=(30, 30), old=(15, 30)),
            build_outcomes("b", new=(0, 25), old=(25, 25)),
        ]
    )
    offset = 100 * ((pl.col("task") == "b") & (pl.col("policy") == "old"))
    runs = runs.with_columns(start=pl.int_range(pl.len()).over("policy", "task") + offset)
    row = compare_first_pair(runs, not_worse_by=0.05, policies=["new", "old"])
    assert (row["difference"], row["paired_on"], row["passed"]) == (-0.25, None, False)
    planned = plan(runs, metric="success")["plan"]
    assert planned.select("better", "paired").unique().rows() == [("old", False)]


def test_mixed_time_limits_are_described_as_ranges():
    limits = [30] * 6 + [40] * 10
    reason = compare_first_pair(
        build_outcomes(a=(4, 8), b=(4, 8)).with_columns(time_limit_s=pl.Series(limits))
    )["reason"]
    assert "30 to 40 s averaging 32.5 against 40 s" in reason


def test_less_successful_winner_on_time_has_caveat():
    runs = build_outcomes(sure=(100, 100), rash=(40, 100))
    seconds = pl.when(policy="sure").then(60).when("success").then(30)
    runs = runs.with_columns(duration_s=seconds)
    assert "succeeds less often" in compare(runs, metric="time_to_success").findings[0]
    timed = compare(runs, metric="time_to_success", set={"time_limit_s": 120})
    assert timed["comparison"].select("b", "verdict", "score_a").row(0) == (
        "sure",
        "b",
        pytest.approx(84),
    )
    assert "succeeds less often" not in timed.findings[0]


def test_policy_named_by_parent_directory_has_remedy(tmp_path):
    for policy, day in [("new", "monday"), ("old", "friday")]:
        (tmp_path / policy / day).mkdir(parents=True)
        build_outcomes(a=(5, 9 + (policy == "new"))).drop("policy").write_csv(
            tmp_path / policy / day / "runs.csv"
        )
    with raises_input_error("unknown_policy") as error:
        compare(tmp_path, policies=["new", "old"])
    assert "from_path" in error.value.remedy
    assert (
        compare_first_pair(tmp_path, policies=["new", "old"], from_path="{policy}/*")["a"] == "new"
    )
