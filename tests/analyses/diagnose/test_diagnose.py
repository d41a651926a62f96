import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.grasps import simulate_study

import robotally

PHASE_COLUMNS = ["approach_s", "grasp_s", "carry_s", "release_s", "recovery_s"]
SCRIPT_BY_CAUSE = {"missed_grasp": "miss place", "slip": "slip place", "stall": "hover stall place"}


def simulate_conditions(seed, conditions, count=40):
    """Each condition is (script, probability, pace). Any episode may also miss, rarely."""
    rng, frames = np.random.default_rng(seed), []
    for name, (script, probability, pace) in {"baseline": ("", 0, 1), **conditions}.items():
        scripts = [
            "miss " * (rng.random() < 0.05) + (script if rng.random() < probability else "place")
            for _ in range(count)
        ]
        frames.append(simulate_study(scripts, rng, {"condition": name}, pace=pace)[0])
    return pl.concat(frames)


@pytest.fixture(scope="module")
def planted_steps():
    conditions = {cause: (script, 0.6, 1) for cause, script in SCRIPT_BY_CAUSE.items()}
    return simulate_conditions(0, conditions | {"slow": ("", 0, 1.3), "null": ("", 0, 1)})


@pytest.fixture(scope="module")
def planted(planted_steps):
    return robotally.diagnose(planted_steps)


def test_attribution_names_only_planted_causes(planted):
    changes = planted.tables["changes"]
    durations = changes.filter(metric="duration_s").rows_by_key(
        "condition", named=True, unique=True
    )
    expected = {cause: cause for cause in SCRIPT_BY_CAUSE} | {"slow": None, "null": None}
    assert {name: row["cause"] for name, row in durations.items()} == expected
    assert durations["slow"]["significant"]
    assert not changes.filter(condition="null")["significant"].any()
    assert changes.filter(pl.col("cause") != pl.col("condition")).is_empty()


def test_parts_add_up_to_change(planted):
    sums = (
        planted.tables["attribution"]
        .group_by("condition", "metric", "partition")
        .agg(pl.sum("share"))
    )
    assert sums.height >= 8
    np.testing.assert_allclose(sums["share"], 1)
    episodes = planted.tables["episodes"]
    np.testing.assert_allclose(
        episodes.select(PHASE_COLUMNS).sum_horizontal(), episodes["duration_s"]
    )


@pytest.mark.slow
def test_null_studies_rarely_name_a_cause():
    conditions = {"null": ("", 0, 1), "slow": ("", 0, 1.2)}
    results = (robotally.diagnose(simulate_conditions(seed, conditions, 20)) for seed in range(20))
    assert sum(result.tables["changes"]["cause"].count() > 0 for result in results) <= 1


def test_events_are_metrics_of_other_analyses(planted_steps, planted):
    measured = robotally.motion(planted_steps, metrics="events").tables["episodes"]
    for name in ("missed_grasps", "stall_time_s", "time_to_first_pick_s"):
        assert measured[name].to_list() == planted.tables["episodes"][name].to_list()
    shifts = robotally.robustness(planted_steps, metrics="slips").tables["shifts"]
    assert shifts.filter("significant")["condition"].to_list() == ["slip"]
    rivals = planted_steps.filter(pl.col("condition").is_in(["null", "slip"]))
    rivals = rivals.with_columns(policy="condition").drop("condition")
    assert robotally.compare(rivals, metric="slips").tables["best"]["policy"].to_list() == ["null"]


def test_each_failure_mode_rule():
    script_by_mode = {
        "never_moved": "rest",
        "never_closed": "hover",
        "missed": "miss miss",
        "slipped": "slip miss",
        "placed_wrongly": "misplace",
    }
    steps, _ = simulate_study([*script_by_mode.values(), *["place"] * 7])
    # Two more failures end during the carry, and the first of them then stays still.
    is_cut = pl.col("episode").is_in(["10", "11"])
    steps = steps.filter(~is_cut | (pl.col("t") < 2.6)).with_columns(
        success=pl.col("success") & ~is_cut
    )
    frozen = pl.concat([steps.filter(episode="10").tail(1)] * 80)
    frozen = frozen.with_columns(pl.col("t") + pl.int_range(1, 81) / 20)
    result = robotally.diagnose(pl.concat([steps, frozen]).sort("episode", "t"))
    modes = [*script_by_mode, "stalled", "unknown"]
    assert result.tables["episodes"]["failure_mode"].drop_nulls().to_list() == modes
    assert result.tables["failure_modes"].select("failure_mode", "count", "failures").rows() == [
        (mode, 1, 7) for mode in modes
    ]
    row = result.tables["outcomes"].filter(metric="missed_grasps").row(0, named=True)
    assert (row["success_mean"], row["failure_mean"]) == (0, pytest.approx(3 / 7))


def test_tags_are_tabulated_without_trajectories():
    tags = ["Slip", "slip ", "slip", "collision", None, "none", None]
    sheet = pl.DataFrame({"policy": "p", "success": [False] * 5 + [True] * 2, "failure_mode": tags})
    result = robotally.diagnose(sheet)
    table = result.tables["failure_modes"]
    assert table.select("failure_mode", "origin", "count", "failures").rows() == [
        (mode, "annotated", count, 5)
        for mode, count in [("slip", 3), ("collision", 1), ("untagged", 1)]
    ]
    expected = binomtest(3, 5).proportion_ci(method="wilson")
    assert table.select("share_low", "share_high").row(0) == pytest.approx(tuple(expected))
    assert result.tables["episodes"]["picks"].count() == 0
    assert find_diagnostic(result, "events_not_detectable").values["reason"] == "no_trajectory"
    with raises_input_error("nothing_to_diagnose"):
        robotally.diagnose(sheet.drop("failure_mode"))


def test_stated_target_replaces_estimate():
    steps, _ = simulate_study(["place", "misplace"])
    result = robotally.diagnose(steps, target="0.3,-0.2,0,0.15")
    assert result.tables["episodes"]["placements"].to_list() == [0, 1]
    for target in ("1,2,3", "1,2,3,-1", "a,b,c,d", "1,2,nan,1"):
        with raises_input_error("invalid_target"):
            robotally.diagnose(steps, target=target)


def test_items_detects_events_and_keeps_annotations(tmp_path):
    steps, truth = simulate_study(["place slip place", "miss place place", "place misplace"] * 2)
    moved = pl.when(pl.col("episode").is_in(["2", "5"])).then(1).otherwise(2)
    steps = steps.with_columns(items_total=2, items_moved=moved)
    result = robotally.items(steps, detect_events=True)
    assert "placements_agree" in get_codes(result)
    annotations = truth.filter(kind="place")
    annotations.write_csv(tmp_path / "all.csv")
    durations = steps.with_columns(duration_s=pl.max("t").over("episode"))
    annotated = robotally.items(durations, events=tmp_path / "all.csv").tables["items"]
    for name in ("reliability", "speed_per_min"):
        assert result.tables["items"][name].item() == pytest.approx(
            annotated[name].item(), rel=0.02
        )

    annotations.filter(episode="0").write_csv(tmp_path / "one.csv")
    partial = robotally.items(steps, events=tmp_path / "one.csv", detect_events=True)
    assert find_diagnostic(partial, "events_detected").values["run_count"] == 5
    events = robotally.diagnose(steps, events=tmp_path / "one.csv").tables["events"]
    assert (
        events.filter(episode="0", kind="place")["origin"].sort().to_list()
        == ["annotated"] * 2 + ["detected"] * 2
    )

    miscounted = robotally.items(steps.with_columns(items_moved=2), detect_events=True)
    assert find_diagnostic(miscounted, "placements_disagree").values == {
        "detected": 10,
        "recorded": 12,
        "run_count": 2,
    }
    with raises_input_error("events_not_detectable"):
        robotally.items(steps.drop("gripper"), detect_events=True)
