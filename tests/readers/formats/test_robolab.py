import sys
from pathlib import Path

import numpy as np
import pytest
from support.datasets import write_json, write_json_lines
from support.diagnostics import find_diagnostic, raises_input_error
from support.study import build_study
from support.write_robolab import build_result, write_robolab

from robotally.core.errors import InputError
from robotally.episodes.fields import KEY
from robotally.kinematics.measure import measure_episodes
from robotally.readers.pipeline import read

STUDY = build_study()


def read_results(directory, *results):
    write_json_lines(directory / "episode_results.jsonl", results)
    return read(directory)


def test_scores_event_counts_and_metrics_are_columns(tmp_path):
    events = {"GRIPPER_HIT_TABLE": 2, "wrong_objects_grabbed": ["bowl"]}
    episodes = read_results(
        tmp_path,
        build_result("Stack", 0, False, score=0.25, events=events, metrics={"ee_sparc": -3.5}),
        build_result("Pour", 0, True, score=1.0),
        build_result("Pour", 1, None, episode_step=None, score=np.nan),
    )
    assert episodes.table["outcome"].to_list() == ["success", "unlabelled", "timeout"]
    assert episodes.get_numeric_column("score").to_list() == [1, None, 0.25]
    assert episodes.get_numeric_column("gripper_hit_table").to_list() == [0, 0, 2]
    assert episodes.get_numeric_column("robolab_ee_sparc").to_list() == [None, None, -3.5]


def test_variations_and_phrasings_are_conditions(tmp_path):
    episodes = read_results(
        tmp_path,
        build_result("Stack", 0),
        build_result("Stack", 0, instruction_type="vague"),
        build_result("Stack", 0, env_name="Stack_red_light", lighting_type="sphere"),
        build_result("Stack", 0, env_name="StackJointPos", policy="gr00t"),
    )
    assert set(episodes.table["task"]) == {"Stack"}
    assert sorted(episodes.table["policy", "condition"].rows()) == [
        ("gr00t", "baseline"),
        ("pi05", "baseline"),
        ("pi05", "red_light"),
        ("pi05", "vague instruction"),
    ]


def test_repeated_run_supersedes_earlier_results(tmp_path):
    results = [build_result("A", 0, False), build_result("A", 0, True), build_result("A", 1, True)]
    episodes = read_results(tmp_path, *results)
    assert episodes.table["outcome"].to_list() == ["success"] * 2
    assert {reason.code: n for reason, n in episodes.excluded.items()} == {"superseded_by_rerun": 1}


def test_legacy_array_is_read_only_without_json_lines(tmp_path):
    write_json(tmp_path / "episode_results.json", [build_result("A", n) for n in range(3)])
    assert len(read(tmp_path)) == 3
    assert len(read_results(tmp_path, build_result("A", 0))) == 1


def test_event_log_gives_drops_and_last_event(tmp_path):
    write_robolab(tmp_path, STUDY[:3])
    events = [
        {"step": 10, "code": 139, "name": "OBJECT_GRABBED_SUCCESS"},
        {"step": 25, "code": 263, "name": "TARGET_OBJECT_DROPPED"},
        {"step": 30, "code": 255, "name": "GRIPPER_HIT_TABLE"},
    ]
    write_json(
        tmp_path / STUDY[0].task / "log_0_env1.json", {"schema_version": 2, "events": events}
    )
    episodes = read(tmp_path)
    rows = episodes.events.join(episodes.table, on=KEY)["episode", "time_s", "kind", "last_event"]
    assert rows.rows() == [("1", 1.25, "drop", "GRIPPER_HIT_TABLE")]
    names = [Path(video).stem.removeprefix("Do_it_please_") for video in episodes.table["video"]]
    assert names == ["0_env0", "0_env1", "1_env0"]


def test_robotiq_angle_becomes_opening(tmp_path):
    def build_gripper(episode):
        return np.outer(np.arange(episode.steps + 1) > 20, [np.pi / 4] * 6)

    write_robolab(tmp_path, STUDY[:1], build_gripper)
    ((_, _, batch),) = read(tmp_path).iter_batches(["gripper"])
    assert batch.signals["gripper"][0].tolist() == [1] * 20 + [0] * 20


def test_environment_directory_selects_its_episodes(tmp_path):
    write_robolab(tmp_path, STUDY)
    assert read(tmp_path / STUDY[0].task).table["task"].to_list() == [STUDY[0].task] * 3
    assert len(read(tmp_path / "episode_results.jsonl")) == len(read(tmp_path)) == 6


def test_missing_recordings_and_results_are_reported(tmp_path):
    write_robolab(tmp_path, STUDY[:3])
    (tmp_path / STUDY[0].task / "run_0.hdf5").unlink()
    write_json(tmp_path / "Next/env_cfg.json", {})
    episodes = read(tmp_path)
    assert measure_episodes(episodes).table["path_length"].is_null().to_list() == [
        True,
        True,
        False,
    ]
    assert find_diagnostic(episodes, "missing_signal_files").values == {"count": 2}
    assert find_diagnostic(episodes, "unfinished_run").values == {"environments": ["Next"]}


def test_only_motion_requires_h5py(tmp_path, monkeypatch):
    write_robolab(tmp_path, STUDY)
    monkeypatch.setitem(sys.modules, "h5py", None)
    episodes = read(tmp_path)
    assert len(episodes) == 6
    with pytest.raises(InputError) as error:
        measure_episodes(episodes)
    assert error.value.values["module"] == "h5py"


def test_invalid_result_is_refused_with_row(tmp_path):
    with raises_input_error("schema_mismatch") as error:
        read_results(tmp_path, build_result("A", 0), build_result("A", 1, dt=0))
    assert error.value.row == 2
