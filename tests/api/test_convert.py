import json
from dataclasses import astuple

import polars as pl
import pytest
from support.diagnostics import find_diagnostic, get_codes
from support.recordings import build_random_walk, record_mixed_episodes
from support.studies import assert_same_episodes

import robotally
from robotally import convert, read


@pytest.fixture
def recording(tmp_path):
    return record_mixed_episodes(tmp_path / "recording")


def test_store_and_store_of_store_equal_original(recording, tmp_path):
    (recording / "sheet.csv").write_text("policy,result,Operator\nhand,Stalled,Ann\nhand,,Bo\n")
    original = read(recording, where={"episode!": "2"})
    assert list(original.excluded.values()) == [1, 1]
    convert(original, output=tmp_path / "first")
    convert(read(tmp_path / "first"), output=tmp_path / "second")
    for name in ("first", "second"):
        restored = read(tmp_path / name)
        assert_same_episodes(original, restored, ignoring=())
        assert restored.excluded == original.excluded
        assert restored.diagnostics == original.diagnostics
        assert astuple(find_diagnostic(restored, "interrupted_episodes")) == astuple(
            find_diagnostic(original, "interrupted_episodes")
        )
        for analysis in (robotally.success, robotally.motion):
            expected, actual = (json.loads(analysis(e).to_json()) for e in (original, restored))
            assert actual["tables"] == expected["tables"]


def test_store_inside_its_input_directory_counts_once(recording):
    convert(read(recording), output=recording / "store")
    assert len(read(recording)) == 5


@pytest.mark.parametrize(
    ("analysis", "path", "options"),
    [
        ("robustness", "metaworld_study", {"map": {"fingers": "finger_r,finger_l"}}),
        ("robustness", "vla_eval/libero_scripted", {}),
        ("motion", "lerobot/v2.1_g1", {"map": {"joints": "observation.state[0:7]"}}),
        ("throughput", "phail/runs.csv", {}),
        ("items", "phail/item_runs.csv", {"events": "phail/item_events.csv"}),
        ("success", "vla_eval/old_schema", {}),
    ],
)
def test_converted_sample_gives_same_result(
    samples, tmp_path, monkeypatch, analysis, path, options
):
    monkeypatch.chdir(samples)
    original = read(path, **options)
    convert(original, output=tmp_path)
    results = [getattr(robotally, analysis)(episodes) for episodes in (original, read(tmp_path))]
    expected, actual = (json.loads(result.to_json()) for result in results)
    assert (actual["tables"], actual["notes"]) == (expected["tables"], expected["notes"])


def test_command_accepts_reading_options(cli, recording, tmp_path):
    process = cli("convert", recording, "--where", "policy=sim", "-o", tmp_path / "store", "--json")
    (row,) = process.json["tables"]["store"]
    assert (row["episodes"], row["events"], row["steps"]) == (4, 4, 38)


def test_inputs_with_different_unknown_units_stay_incomparable(tmp_path):
    (inputs := tmp_path / "inputs").mkdir()
    build_random_walk(0.01, "metres").write_parquet(inputs / "a.parquet")
    build_random_walk(10, "millimetres").write_parquet(inputs / "b.parquet")
    convert(inputs, output=tmp_path / "first")
    convert(tmp_path / "first", output=tmp_path / "second")
    for path in (inputs, tmp_path / "first", tmp_path / "second"):
        assert "unit_conflict" in get_codes(robotally.motion(path)), path
        comparison = robotally.compare(path, metric="path_length")["comparison"]
        assert comparison["verdict"].to_list() == ["not_comparable"], path


def test_converted_counts_are_not_added_to_runs_they_summarize(tmp_path):
    (tmp_path / "summary.csv").write_text("policy,successes,trials\nact,2,3\n")
    (tmp_path / "runs.csv").write_text("policy,episode,success\nact,a,1\nact,b,1\nact,c,0\n")
    convert(tmp_path / "summary.csv", output=tmp_path / "store")
    assert len(read(tmp_path / "summary.csv", tmp_path / "runs.csv")) == 3
    assert len(read(tmp_path / "store", tmp_path / "runs.csv")) == 3


def test_dropped_step_columns_are_reported(tmp_path):
    steps = build_random_walk(0.01, "act").with_columns(torque=pl.col("ee_x") * 2)
    result = convert(steps, output=tmp_path, where={"episode": 0})
    assert result["store"].select("episodes", "steps").row(0) == (1, 20)
    assert find_diagnostic(result, "step_columns_not_stored").values == {"columns": ["torque"]}
