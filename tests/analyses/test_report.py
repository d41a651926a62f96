"""Which analyses a report runs, and what it says of them."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.diagnostics import find_diagnostic, raises_input_error
from support.documents import ParsedPage, build_item_runs, save_text
from support.simulate import build_step_study, build_trajectory

import robotally


def list_analyses(result):
    return [part.analysis for part in result.parts]


def test_item_runs_get_throughput_and_missing_inputs(item_report):
    assert list_analyses(item_report) == ["throughput", "compare", "success"]
    assert set(item_report.method["not_run"]) == {"items", "motion", "robustness"}
    assert "events=FILE" in item_report.method["not_run"]["items"]


def test_human_policy_is_the_reference(item_report):
    leaderboard = item_report["throughput.leaderboard"]
    assert leaderboard["policy"][0] == "human"
    assert item_report.findings[0].startswith(f"{leaderboard['policy'][1]} leads")
    assert (
        f"reaches {leaderboard['uph'][1] / leaderboard['uph'][0]:.0%} of that"
        in item_report.findings[2]
    )
    assert item_report["compare.comparison"].select("a", "b").rows() == [("act", "groot")]


def test_reference_may_be_a_serving_arrangement():
    runs = build_item_runs("ab", ["cups"]).with_columns(serving=pl.Series(["local", "cloud"] * 6))
    result = robotally.report(runs, reference="a (cloud)")
    assert "a (local)" in result["compare.ranking"]["name"]
    assert result.findings[2].startswith("The reference, a (cloud), moves")


def test_tables_equal_those_of_single_analyses(step_report):
    steps = build_step_study(0, policies="pq", effects={"noise": 2.0, "light": 1.0})
    for name in ("success", "compare", "robustness", "motion", "items"):
        for table, frame in getattr(robotally, name)(steps).tables.items():
            assert_frame_equal(step_report[f"{name}.{table}"], frame)
    assert len(step_report.tables) == sum(len(part.tables) for part in step_report.parts)


def test_each_analysis_gets_supporting_episodes():
    runs = build_item_runs("ab", ["cups"]).with_columns(suite=pl.lit("totes"))
    result = robotally.report(runs, build_step_study(0, effects={"noise": 2.0}, tasks=1))
    used = {part.analysis: part.method["episodes_used"] for part in result.parts}
    assert (used["throughput"], used["motion"], used["success"]) == (12, 24, 36)
    assert find_diagnostic(result.parts[0], "episodes_excluded").values == {"no_item_counts": 24}
    totals = next(part for part in result.parts if part.analysis == "success")
    assert "did not all run the same suites" in totals.findings[0]


def test_disjoint_conditions_omit_robustness():
    sheet = pl.DataFrame({"policy": ["a", "b"], "condition": ["baseline", "dark"], "success": 1})
    result = robotally.report(sheet.with_columns(duration_s=5))
    assert "both in the baseline and" in result.method["not_run"]["robustness"]


def test_partial_durations_omit_items():
    sheet = pl.DataFrame(
        {"policy": list("aabb"), "success": [1, 0, 1, 0], "duration_s": [9, None, None, None]}
    )
    result = robotally.report(sheet)
    assert "success" in list_analyses(result)
    assert "blank in 1 episode" in result.method["not_run"]["items"]


def test_file_without_durations_omits_throughput(tmp_path):
    build_item_runs("a", ["cups"]).write_csv(tmp_path / "a.csv")
    build_item_runs("b", ["cups"]).drop("duration_s").write_csv(tmp_path / "b.csv")
    result = robotally.report(tmp_path)
    assert "success" in list_analyses(result)
    assert result.method["not_run"]["throughput"].endswith("b.csv")


def test_disjoint_outcomes_and_clocks_omit_items():
    steps = build_step_study(0, effects={}, tasks=1).drop("success", "outcome", strict=False)
    result = robotally.report(steps, pl.DataFrame({"policy": "other", "success": [1, 0]}))
    assert {"success", "motion"} <= {*list_analyses(result)}
    assert "of the same episodes" in result.method["not_run"]["items"]


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"reference": "nobody"}, "unknown_policy"),
        ({"baseline": "calm"}, "missing_baseline"),
        ({"weights": {"forks": 1}}, "unknown_class"),
        ({"metrics": "wobble"}, "unknown_metric"),
        ({"by": "moon"}, "unknown_field"),
    ],
)
def test_option_without_effect_is_rejected(options, code):
    with raises_input_error(code):
        robotally.report(build_item_runs("ab", ["cups"]), **options)


def test_invalid_input_is_rejected(cli, tmp_path):
    runs = build_item_runs("ab", ["cups"])
    runs[3, "duration_s"] = None
    runs.write_csv(tmp_path / "runs.csv")
    assert "row 5" in cli("report", "runs.csv", status=2, cwd=tmp_path).stderr
    assert not (tmp_path / "report.html").exists()


def test_page_includes_the_command_line(cli, tmp_path):
    build_item_runs("ab", ["cups"]).write_csv(tmp_path / "runs.csv")
    assert (
        "throughput.leaderboard" in cli("report", "runs.csv", "--json", cwd=tmp_path).json["tables"]
    )
    assert not (tmp_path / "report.html").exists()
    cli("report", "runs.csv", cwd=tmp_path)
    text = ParsedPage((tmp_path / "report.html").read_text(encoding="utf-8")).text
    order = ["leads with", "Leaderboard", "What this data cannot tell", "robotally report runs.csv"]
    positions = [text.index(words) for words in order]
    assert positions == sorted(positions)


def build_reaches(**outlier_options):
    """Nine similar reaches with one grasp, and a tenth with more noise or more grasps."""
    rng, t, frames = np.random.default_rng(0), np.arange(60) / 20, []
    for episode in range(10):
        options = outlier_options if episode == 9 else {}
        x = t / 2 + rng.normal(0, options.get("noise", 1e-4), len(t))
        opening = 0.04 + 0.04 * np.cos(2 * np.pi * options.get("grasps", 1) * t / 3)
        frames.append(
            build_trajectory(t, x, episode=episode, gripper=opening, video=options.get("video"))
        )
    return pl.concat(frames, how="vertical_relaxed")


@pytest.mark.parametrize(
    ("outlier_options", "metric"), [({"noise": 1e-3}, "jerk_mean"), ({"grasps": 3}, "regrasps")]
)
def test_outlier_is_the_unusual_episode(outlier_options, metric):
    result = robotally.report(build_reaches(**outlier_options))
    assert result["unusual.episodes"].select("episode", "metric").rows() == [("9", metric)]
    typical = result["unusual.traces"].filter(role="typical")
    assert typical["time_s"].to_list() == pytest.approx(np.arange(60) / 20)
    assert typical["speed"].mean() == pytest.approx(0.5, rel=0.01)


def test_homogeneous_episodes_have_no_outlier():
    assert robotally.report(build_reaches())["unusual.episodes"].is_empty()


def test_report_is_independent_of_row_order(step_report):
    steps = build_step_study(0, policies="pq", effects={"noise": 2.0, "light": 1.0})
    shuffled = robotally.report(steps.sample(fraction=1, shuffle=True, seed=0))
    assert shuffled.findings == step_report.findings
    assert_frame_equal(shuffled["unusual.traces"], step_report["unusual.traces"])


@pytest.mark.parametrize(
    ("video", "link"),
    [
        ("clips/a #1.mp4", "./../data/clips/a%20%231.mp4"),
        ("clips/a #1.mp4#t=1.5,3.0", "./../data/clips/a%20%231.mp4#t=1.5,3.0"),
        ("https://example.org/a.mp4?x=1&y=2", "https://example.org/a.mp4?x=1&y=2"),
        ("clips/missing.mp4", None),
        ("javascript:alert(1)", None),
        ("data:text/html,<script>alert(1)</script>", None),
        ("//example.org/a.mp4", None),
    ],
)
def test_only_safe_videos_are_linked(video, link, tmp_path):
    for directory in ("data/clips", "out"):
        (tmp_path / directory).mkdir(parents=True)
    (tmp_path / "data/clips/a #1.mp4").touch()
    build_reaches(grasps=3, video=video).write_parquet(tmp_path / "data/steps.parquet")
    page = ParsedPage(
        save_text(robotally.report(tmp_path / "data/steps.parquet"), tmp_path / "out/r.html")
    )
    links = [a["href"] for tag, a in page.tags if tag == "a" and not a["href"].startswith("#")]
    assert links == ([link] if link else [])
    assert link or video in page.text


def test_phail_report(samples):
    result = robotally.report(samples / "phail/runs.csv")
    assert result.method["reference"] == "teleop"
    assert result.findings[0].startswith("openpi leads with 65.1 units/hour")
