import numpy as np
import polars as pl
import pytest
from scipy import stats
from support import plain_robustness
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.kinematics import T
from support.simulate import build_durations, build_step_study, build_trajectory

import robotally


def get_duration_shifts(frame, **options):
    return robotally.robustness(frame, metrics="duration_s", **options)["shifts"]


@pytest.mark.parametrize(("seed", "episodes"), [(0, 7), (1, 16)])
def test_as_published_matches_plain_scipy(seed, episodes):
    effects = {"noise": 1.3, "none": 1.0}
    steps = build_step_study(seed, policies="ab", effects=effects, episodes=episodes)
    result = robotally.robustness(steps, as_published=True)
    expected = plain_robustness.compute_shifts(steps)
    assert result["shifts"].height == len(expected) == 28
    for row in result["shifts"].to_dicts():
        actual = tuple(row[n] for n in ("change_pct", "mad_change_pct", "tasks", "tasks_increased"))
        key = row["policy"], row["condition"], row["metric"]
        assert actual == pytest.approx(expected[key], abs=1e-7)
    groups = steps.unique(["policy", "condition", "task", "episode"]).group_by(
        "policy", "condition"
    )
    rates = {(p, c): rate for p, c, rate in groups.agg(pl.mean("success")).rows()}
    for metric, rho, p in result["correlations"].select("metric", "rho", "p").rows():
        cells = [key for key in expected if key[2] == metric]
        falls = [round(rates[key[0], "baseline"] - rates[key[:2]], 12) for key in cells]
        correlation = stats.spearmanr(falls, [expected[key][0] for key in cells])
        assert (rho, p) == pytest.approx(tuple(correlation), abs=1e-6)


def test_planted_effect_is_recovered():
    steps = build_step_study(2, effects={"noise": 1.4}, episodes=30)
    rows = {
        row["metric"]: row
        for row in robotally.robustness(steps, metrics="all")["shifts"].to_dicts()
    }
    jerk, duration, ldlj = rows["jerk_mean"], rows["duration_s"], rows["ldlj"]
    assert jerk["change_pct_low"] < 40 < jerk["change_pct_high"]
    assert (jerk["tasks_increased"], jerk["significant"], jerk["beyond_selection"]) == (
        3,
        True,
        True,
    )
    assert (duration["tasks_increased"], duration["significant"]) == (0, False)
    # A less smooth motion has a more negative LDLJ, so its change is negative.
    assert ldlj["change_pct_low"] < ldlj["change_pct"] < 0
    assert ldlj["change_low"] < ldlj["change"] < ldlj["change_high"] < 0
    assert ldlj["tasks_increased"] == 0 < ldlj["tasks_decreased"]
    assert ldlj["significant"]


def test_real_study_matches_reference_values(samples):
    path = samples / "metaworld_study" / "steps.parquet"
    episodes = robotally.read(path, map={"fingers": "finger_r,finger_l"})
    result = robotally.robustness(episodes)
    shifts, metrics = (
        result["shifts"],
        ["duration_s", "jerk_mean", "joint_jerk_mean", "path_length"],
    )
    for condition, changes, increased, tasks in [
        ("obs_noise", [6.68, 34.60, 22.28, 0.10], [3, 5, 4, 1], 5),
        ("latency", [19.56, 1.83, -1.36, 13.47], [4, 2, 2, 4], 4),
        ("null_reseed", [-0.33, -3.81, -2.85, -0.82], [0, 0, 0, 0], 5),
    ]:
        rows = shifts.filter(pl.col("metric").is_in(metrics), condition=condition)
        assert rows["change_pct"].to_list() == pytest.approx(changes, abs=0.005)
        assert (rows["tasks_increased"].to_list(), set(rows["tasks"])) == (increased, {tasks})
    significant = shifts.filter("significant").select("condition", "metric").rows()
    assert {("obs_noise", "jerk_mean"), ("latency", "duration_s")} <= set(significant)
    assert "null_reseed" not in dict(significant)
    assert any("in the task button-press-topdown-v3" in finding for finding in result.findings)
    slow = robotally.robustness(episodes, analysis_rate=10)["shifts"]
    change = slow.filter(condition="obs_noise", metric="jerk_mean")["change_pct"].item()
    assert change == pytest.approx(-15, abs=1)


def test_significance_is_corrected_over_whole_result():
    arms = {"baseline": np.linspace(4, 6, 20), "new": np.linspace(4.5, 6.5, 20)}
    (alone,) = get_duration_shifts(build_durations(**arms)).to_dicts()
    others = {f"same {index}": arms["baseline"] for index in range(9)}
    result = robotally.robustness(build_durations(**arms, **others), metrics="duration_s")
    (row,) = result["shifts"].filter(condition="new").to_dicts()
    assert alone["p"] == pytest.approx(stats.mannwhitneyu(*arms.values()).pvalue, rel=0.01)
    assert row["p_adjusted"] == pytest.approx(10 * alone["p"])
    assert (alone["significant"], row["significant"], row["tasks_increased"]) == (True, False, 1)
    assert [finding[:9] for finding in result.findings] == ["No metric"]


def test_count_with_zero_baseline_has_absolute_change():
    def build_episode(condition, grasp_count, episode):
        opening = 0.04 + 0.04 * np.cos(np.pi * grasp_count * T)
        return build_trajectory(T, T, gripper=opening, condition=condition, episode=episode)

    arms = [("baseline", 1), ("camera", 2)]
    steps = pl.concat(build_episode(*arm, episode) for arm in arms for episode in range(10))
    result = robotally.robustness(steps, metrics="regrasps")
    (row,) = result["shifts"].to_dicts()
    assert (row["change"], row["change_pct"]) == (1, None)
    assert 0 < row["change_low"] < 1 < row["change_high"]
    assert row["significant"] and row["beyond_selection"]
    assert "rises from 0.00 to 1.00" in result.findings[0]
    assert "+1.00* (1/1)" in repr(result)


def test_decrease_shows_tasks_that_decreased_in_table_and_heat_map():
    frame = build_durations(baseline=np.linspace(9, 11, 12), new=np.linspace(7, 9, 12))
    result = robotally.robustness(frame, metrics="duration_s")
    assert "-20.0%* (1/1)" in repr(result)
    heat_map = result.document.sections[0].build_figures()[0].panels[0].frame
    assert heat_map.select("text", "tasks", "significant").rows() == [("-20.0", "1/1", True)]


def test_custom_metric_with_both_signs_has_absolute_change():
    steps = pl.concat(
        build_trajectory(T, T + offset + episode / 100, condition=condition, episode=episode)
        for condition, offset in [("baseline", -1.0), ("new", 0.5)]
        for episode in range(8)
    )
    result = robotally.robustness(steps, metrics=[{"start_x": lambda episode: episode.ee[0, 0]}])
    assert result["shifts"].select("change", "significant").rows() == [(pytest.approx(1.5), True)]
    assert result.method["absolute_metrics"] == ["start_x"]


def test_large_change_has_thousands_separator():
    runs = build_durations(baseline=np.linspace(1, 2, 9), new=np.linspace(400, 800, 9))
    assert "rises 39,900.0%" in robotally.robustness(runs, metrics="duration_s").findings[0]


def test_selection_bounds_trim_arm_with_higher_success_rate():
    whole, censored = np.linspace(4, 6, 4000), [*np.linspace(4, 6, 3000), *[None] * 1000]
    for baseline, new, expected in [
        (whole, censored, (100 * (5 / 5.25 - 1), 100 * (5 / 4.75 - 1))),
        (censored, whole, (-5, 5)),
    ]:
        shifts = get_duration_shifts(build_durations(baseline=baseline, new=new))
        actual = shifts.select("selection_low_pct", "selection_high_pct").row(0)
        assert actual == pytest.approx(expected, abs=1)


def test_task_p_value_does_not_depend_on_other_tasks():
    frames = {
        "exact": build_durations(baseline=[0, 1, 2, 3, 9], new=[4, 5, 6, 7, 8, 10, 11]),
        "tied": build_durations(baseline=[1] * 12, new=[1, 2] * 6),
        "unsuccessful": build_durations(baseline=[1, 2], new=[None]),
    }
    runs = pl.concat(frame.with_columns(task=pl.lit(task)) for task, frame in frames.items())
    result = robotally.robustness(runs, metrics="duration_s")
    assert result["tasks"]["p"][0] == pytest.approx(0.0480, abs=5e-5)
    assert result["shifts"]["tasks"].item() == 2
    diagnostic = find_diagnostic(result, "tasks_without_success")
    assert diagnostic.values == {"task_count": 1} and "unsuccessful (new)" in diagnostic.message


def test_spread_change_needs_baseline_spread_and_enough_successes():
    constant = build_durations(baseline=[4, 4, 4, 4.1, 5], new=[4, 5, 6, 7, 8])
    assert get_duration_shifts(constant, as_published=True)["mad_change_pct"].item() is None
    small = build_durations(baseline=[1, 2, 3], new=[2, 4, 6])
    assert get_duration_shifts(small)["mad_change_pct"].item() is None
    published = get_duration_shifts(small, as_published=True)
    assert published.select("mad_change_pct", "gini_change_pct").row(0) == (100, 100)


def test_policies_with_similar_success_differ_in_change():
    rng = np.random.default_rng(6)
    runs = pl.concat(
        build_durations(
            baseline=rng.normal(5, 0.2, 50),
            new=[*rng.normal(mean, 0.2, 50 - failure_count), *[None] * failure_count],
        ).with_columns(policy=pl.lit(name))
        for name, mean, failure_count in [("a", 5.2, 12), ("c", 6.2, 10), ("b", 5.2, 30)]
    )
    result = robotally.robustness(runs, metrics="duration_s")
    (row,) = result["matched"].to_dicts()
    assert (row["a"], row["b"], row["changed_more"]) == ("a", "c", "c")
    assert row["difference"] == pytest.approx(np.log(5.2 / 6.2), abs=0.04)
    assert row["difference_low"] < row["difference"] < row["difference_high"] < 0
    assert result["reversals"].select("a", "b").rows() == [("a", "c"), ("b", "c")]


def test_units_must_be_declared_across_sources(tmp_path):
    steps = build_step_study(7, episodes=4)
    steps.write_parquet(tmp_path / "rad.parquet")
    degrees = steps.with_columns(pl.col("q0", "q1").degrees(), condition=pl.lit("same"))
    degrees.write_parquet(tmp_path / "deg.parquet")
    result = robotally.robustness(tmp_path)
    expected = ["joint_jerk_mean", "joint_path_length"]
    assert result["shifts"].filter(pl.col("change_pct").is_null())["metric"].to_list() == expected
    assert find_diagnostic(result, "unit_conflict").values["metrics"] == expected
    config = tmp_path / "robotally.toml"
    config.write_text(
        "".join(f'[[source]]\npath = "{u}.parquet"\nunits.joints = "{u}"\n' for u in ("rad", "deg"))
    )
    changes = robotally.robustness(config)["shifts"]["change_pct"]
    assert changes.to_list() == pytest.approx([0] * 7, abs=1e-9)


def test_other_starts_and_time_limits_have_warnings():
    frame = build_durations(baseline=[1, 2, 3], new=[1, 2, 3]).with_columns(
        start=pl.Series([0, 1, 2, 0, 1, 5]), time_limit_s=pl.Series([9] * 3 + [8] * 3)
    )
    assert {"other_starts", "other_time_limit"} <= set(get_codes(robotally.robustness(frame)))


@pytest.mark.parametrize("baseline_strength", [None, 0])
def test_strengths_share_one_baseline(baseline_strength):
    frame = build_durations(baseline=[1, 1], new=[2, 2, 3, 3])
    frame = frame.with_columns(strength=pl.Series([*[baseline_strength] * 2, 1, 1, 2, 2]))
    assert get_duration_shifts(frame, by="strength")["change_pct"].to_list() == [100, 200]


def test_missing_baseline_lists_conditions():
    frame = build_durations(clean=[1, 2], noisy=[2, 3])
    with raises_input_error("missing_baseline") as error:
        get_duration_shifts(frame)
    assert error.value.values == {"conditions": ["clean", "noisy"]}
    assert get_duration_shifts(frame, baseline="CLEAN")["condition"].item() == "noisy"
    with raises_input_error("no_perturbation"):
        get_duration_shifts(build_durations(baseline=[1]))


def test_every_episode_is_used_or_excluded():
    unpaired = build_durations(new=[1, 2]).with_columns(policy=pl.lit("other"))
    result = robotally.robustness(
        pl.concat([build_durations(baseline=[1, None], new=[2, 3]), unpaired])
    )
    assert (result.method["episodes_read"], result.method["episodes_used"]) == (6, 3)
    excluded = find_diagnostic(result, "episodes_excluded").values
    assert excluded == {"not_successful": 1, "unpaired_task": 2}


def test_study_without_success_is_a_result():
    result = robotally.robustness(build_durations(baseline=[None] * 3, new=[None] * 3))
    assert result["shifts"]["change_pct"].count() == 0
    assert "No task has comparable successes" in repr(result)


def test_serving_arrangements_are_separate_unless_they_are_the_condition():
    local = build_durations(baseline=range(10, 15), dark=range(10, 15)).with_columns(
        serving=pl.lit("local")
    )
    remote = build_durations(baseline=range(30, 35)).with_columns(serving=pl.lit("remote"))
    shifts = get_duration_shifts(pl.concat([local, remote]))
    assert shifts.select("serving", "change_pct").rows() == [("local", 0)]
    assert get_duration_shifts(local.with_columns(serving="condition"))["change_pct"].item() == 0


def test_change_of_rounding_size_is_not_significant():
    (row,) = get_duration_shifts(build_durations(baseline=[100.0] * 9, new=[100.01] * 9)).to_dicts()
    assert row["p_adjusted"] < 0.01 and not row["significant"]
