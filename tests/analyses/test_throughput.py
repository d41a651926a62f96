import numpy as np
import polars as pl
import pytest
from support.diagnostics import find_diagnostic, get_codes
from support.simulate import ARTICLE, build_runs

import robotally
from robotally import InputError


def compute_leaderboard(frame, **options):
    result = robotally.throughput(frame, **options)
    return {row["policy"]: row for row in result["leaderboard"].to_dicts()}, result


def get_limits(row, name):
    return [row[f"{name}_low"], row[f"{name}_high"]]


def test_worked_example():
    rows, _ = compute_leaderboard(ARTICLE)
    scores = [[rows[p][name] for name in ("completion", "uph", "mtbf_s")] for p in "AB"]
    assert scores == [pytest.approx(x, abs=0.005) for x in ([0.8, 137.14, 420], [0.8, 112.94, 340])]
    assert get_limits(rows["A"], "completion") == pytest.approx([0.2092, 0.9683], abs=1e-4)
    assert get_limits(rows["A"], "uph") == pytest.approx([0, 363.2], abs=0.05)
    assert get_limits(rows["A"], "mtbf_s") == pytest.approx([180.0, 979.8], abs=0.05)


def test_mtbf_without_failures_has_only_a_lower_bound():
    rows, result = compute_leaderboard(
        build_runs(*[("p", task, "ok", 8, 8, 100) for task in "abcd"] * 5)
    )
    assert get_limits(rows["p"], "completion") == pytest.approx([0.817, 1], abs=5e-4)
    assert get_limits(rows["p"], "uph") == pytest.approx([197.2, 288], abs=0.05)
    assert rows["p"]["mtbf_s"] is rows["p"]["mtbf_s_high"] is None
    assert rows["p"]["mtbf_s_low"] == pytest.approx(521, abs=0.5)
    assert "no_failures" in get_codes(result)


def test_phail_leaderboard(samples):
    rows, _ = compute_leaderboard(samples / "phail" / "runs.csv")
    expected = {
        "teleop": (329.835, 1, None),
        "openpi": (65.127, 0.49777, 237.91),
        "groot": (60.408, 0.47738, 231.89),
        "act": (44.192, 0.35026, 216.29),
        "smolvla": (18.190, 0.10779, 163.31),
    }
    assert list(rows) == list(expected)
    for policy, expected_scores in expected.items():
        actual = tuple(rows[policy][name] for name in ("uph", "completion", "mtbf_s"))
        assert actual == tuple(x and pytest.approx(x, rel=5e-5) for x in expected_scores)


def test_phail_setup_effect(samples):
    result = robotally.throughput(samples / "phail" / "runs.csv", by=["camera_side", "Tote side"])
    effect = result["effects"].row(0, named=True)
    assert (effect["policy"], effect["worst_setup"]) == (
        "groot",
        "camera_side left, tote_side right",
    )
    assert effect["difference_low"] > 0
    assert result["leaderboard"]["runs"].sum() == 973


def test_classes_are_weighted_equally():
    easy, hard = ("easy", "ok", 8, 8), ("hard", "timeout", 8)
    frame = build_runs(
        *[("A", *easy, 100)] * 9,
        ("A", *hard, 2, 240),
        ("B", *easy, 90),
        *[("B", *hard, 3, 240)] * 9,
    )
    rows, result = compute_leaderboard(frame)
    assert (rows["B"]["rank"], rows["B"]["uph"]) == (1, pytest.approx((320 + 45) / 2))
    assert rows["A"]["pooled_uph"] > rows["B"]["pooled_uph"]
    assert "pooling_reverses_ranking" in get_codes(result)


def test_weights_give_the_production_mix():
    frame = build_runs(*[("p", "Fast", "ok", 8, 8, 80), ("p", "slow", "timeout", 8, 4, 240)] * 3)
    row = compute_leaderboard(frame, weights="fast=3, slow=1")[0]["p"]
    assert row["uph"] == pytest.approx(0.75 * 360 + 0.25 * 60)
    seconds_an_item = 0.75 * 10 + 0.25 * 60
    assert row["mix_uph"] == pytest.approx(3600 / seconds_an_item)
    assert row["mix_mtbf_s"] == pytest.approx(seconds_an_item / (0.25 / 4))
    assert row["mtbf_s"] == 320
    for weights in ["quick=1", "fast=-1", "fast=0", "fast", "fast=1,FAST=2"]:
        with pytest.raises(InputError):
            compute_leaderboard(frame, weights=weights)


def test_missing_class_gives_no_score():
    frame = build_runs(*[(p, t, "fail", 8, k, 240) for p, t, k in ["Aa4", "Ab2", "Ba6"]] * 2)
    result = robotally.throughput(frame)
    assert result["leaderboard"].select("policy", "rank", "uph").rows() == [
        ("A", 1, 45),
        ("B", None, None),
    ]
    assert result["shared_leaderboard"].select("policy", "uph", "runs").rows() == [
        ("B", 90, 2),
        ("A", 60, 2),
    ]
    assert find_diagnostic(result, "missing_classes").values == {"policies": ["B"]}


def test_serving_arrangements_are_not_merged():
    frame = ARTICLE.with_columns(policy=pl.lit("p"), serving=pl.col("policy"))
    assert robotally.throughput(frame)["leaderboard"]["serving"].to_list() == ["A", "B"]


def test_single_run_has_no_interval():
    assert "single_run" in get_codes(
        compute_leaderboard(build_runs(("p", "a", "ok", 8, 8, 100)))[1]
    )
    row = compute_leaderboard(build_runs(("p", "a", "fail", 8, 4, 240)))[0]["p"]
    assert (
        get_limits(row, "uph") + get_limits(row, "completion") + get_limits(row, "mtbf_s")
        == [None] * 6
    )


def test_outcome_takes_precedence_over_counts():
    frame = build_runs(
        ("p", "a", "ok", 8, 7, 100), ("p", "a", None, 8, 8, 100), ("p", "a", "ok", 8, 8, 100)
    )
    rows, result = compute_leaderboard(frame.with_columns(assists=2))
    assert (rows["p"]["failed_runs"], rows["p"]["assists"], rows["p"]["mtbf_s"]) == (1, 6, 300)
    assert [d.values["kind"] for d in result.diagnostics if d.code == "outcome_mismatch"] == [
        "unlabelled",
        "incomplete_successes",
    ]
    rows, result = compute_leaderboard(frame.drop("outcome"))
    assert rows["p"]["failed_runs"] == 1 and "outcome_from_counts" in get_codes(result)


@pytest.mark.parametrize("per_class", [5, 10, 30])
@pytest.mark.parametrize("pace", [12, 28, 70, 300])
def test_interval_coverage(per_class, pace):
    """Each simulated policy is one replicate; all of them pooled give the true value."""
    rng, repeats = np.random.default_rng(per_class + pace), 1500
    size = repeats * 4 * per_class
    task = np.arange(size) % 4
    attempts = rng.gamma(2, pace / 2, (size, 8)) * (0.7 + 0.2 * task[:, None])
    placed = np.cumsum(attempts * rng.lognormal(0, 0.4, (size, 1)), axis=1)
    end = np.minimum(
        np.where(rng.random(size) < 0.08, rng.uniform(10, 240, size), 240), placed[:, -1]
    )
    moved = (placed <= end[:, None]).sum(axis=1)
    frame = pl.DataFrame(
        {
            "episode": np.arange(size),
            "policy": np.arange(size) // (4 * per_class),
            "task": task,
            "items_total": 8,
            "items_moved": moved,
            "duration_s": end,
        }
    )
    episodes, pooled_episodes = robotally.read(frame), robotally.read(frame, set={"policy": "all"})
    for weights, names in [
        (None, ["completion", "uph", "mtbf_s"]),
        ("0=4,1=2,2=1,3=1", ["uph", "mix_uph", "mix_mtbf_s"]),
    ]:
        actual = robotally.throughput(episodes, weights=weights)["leaderboard"]
        truth = robotally.throughput(pooled_episodes, weights=weights)["leaderboard"]
        for name in names:
            missed = (actual[f"{name}_low"] > truth[name]) | (actual[f"{name}_high"] < truth[name])
            assert missed.sum() / repeats <= 0.07, name
