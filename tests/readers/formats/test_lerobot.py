import json
import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.datasets import build_success_flags, mark_last_step, write_json, write_json_lines
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.study import build_study
from support.write_lerobot import write_lerobot

from robotally.core.errors import InputError
from robotally.kinematics.measure import fill_durations, measure_episodes
from robotally.readers.formats._datasets.joint_names import infer_signals_from_names
from robotally.readers.pipeline import read

STUDY = build_study()
MOTORS = ["shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper"]
SO101_NAMES = [f"{motor}.pos" for motor in MOTORS]


def compute_path_lengths(get_values):
    """Return each episode's expected path length. LeRobot does not store the final state."""
    lengths = [np.linalg.norm(np.diff(get_values(e)[:-1], axis=0), axis=1).sum() for e in STUDY]
    return pytest.approx(lengths)


def measure_metric(episodes, name):
    return measure_episodes(episodes).table.sort("duration_s")[name].to_list()


def build_so101_state(episode):
    return np.hstack([episode.joints[:, :5], episode.gripper * 1000])


def build_libero_state(episode):
    """The axis-angle wraps by 2 pi, as LIBERO's does."""
    angle = np.where(np.arange(episode.steps + 1) % 2, 3.13, -3.14)[:, None]
    fingers = np.clip(np.abs(episode.fingers), 0.01, 0.04) * [1, -1]
    return np.hstack([episode.ee, angle, angle, angle, fingers])


def update_info(directory, **changes):
    path = directory / "meta/info.json"
    write_json(path, json.loads(path.read_text()) | changes)


@pytest.mark.parametrize(
    "names",
    [
        SO101_NAMES,
        [SO101_NAMES],
        {"motors": SO101_NAMES},
        {name: index for index, name in enumerate(SO101_NAMES)},
    ],
)
def test_gripper_is_excluded_from_joints_for_any_name_nesting(tmp_path, names):
    write_lerobot(tmp_path, STUDY, state=build_so101_state, names=names)
    episodes = read(tmp_path)
    joint_paths = compute_path_lengths(lambda episode: episode.joints[:, :5])
    gripper_paths = compute_path_lengths(lambda episode: 1000 * episode.gripper)
    assert measure_metric(episodes, "joint_path_length") == joint_paths
    assert measure_metric(episodes, "gripper_travel") == gripper_paths
    assert measure_metric(episodes, "path_length") == [None] * 6
    assert episodes.sources[0].units == {}


@pytest.mark.parametrize(
    "names", [None, ["state"], [f"motor_{n}" for n in range(6)], list("abcdef")]
)
def test_unknown_state_prevents_only_motion_metrics(tmp_path, names):
    write_lerobot(tmp_path, STUDY, state=build_so101_state, names=names, robot="custom")
    episodes = read(tmp_path)
    assert episodes.table["outcome"].to_list().count("success") == 4
    assert fill_durations(episodes).table["duration_s"].null_count() == 0
    with raises_input_error("ambiguous_signals"):
        measure_episodes(episodes)
    mapped = read(tmp_path, map={"joints": "observation.state[1:3]"})
    expected = compute_path_lengths(lambda episode: episode.joints[:, 1:3])
    assert measure_metric(mapped, "joint_path_length") == expected


def test_two_arms_require_arm_option(tmp_path):
    def build_state(episode):
        return np.hstack([build_so101_state(episode), 2 * build_so101_state(episode)])

    names = [f"{side}_{name}" for side in ("left", "right") for name in SO101_NAMES]
    write_lerobot(tmp_path, STUDY, state=build_state, names=names)
    for arm in (None, "middle"):
        with raises_input_error("arm_not_selected") as error:
            measure_episodes(read(tmp_path, arm=arm))
        assert error.value.values["arms"] == ["left", "right"]
    right = read(tmp_path, arm="right")
    expected = compute_path_lengths(lambda episode: 2 * episode.joints[:, :5])
    assert measure_metric(right, "joint_path_length") == expected
    assert measure_metric(right, "gripper_travel") == compute_path_lengths(
        lambda e: 2000 * e.gripper
    )
    mapped = read(tmp_path, map={"joints": "left_shoulder*"})
    expected = compute_path_lengths(lambda episode: episode.joints[:, :2])
    assert measure_metric(mapped, "joint_path_length") == expected
    assert measure_metric(mapped, "gripper_travel") == [None] * 6


@given(st.permutations([*SO101_NAMES, "x.vel", "elbow_flex.vel", "left_wheel", "head_pan_joint"]))
def test_name_classification_is_order_independent(names):
    signals = infer_signals_from_names(names, None, None).signals
    assert {column for column, _ in signals["joints"]} == set(SO101_NAMES[:5])
    assert [column for column, _ in signals["gripper"]] == ["gripper.pos"]


def test_duplicate_gripper_names_are_fingers(tmp_path):
    names = {"motors": ["x", "y", "z", "roll", "pitch", "yaw", "gripper", "gripper"]}
    write_lerobot(tmp_path, STUDY, state=lambda e: np.abs(build_libero_state(e)), names=names)
    columns = read(tmp_path).sources[0].columns
    assert (columns["ee"], columns["fingers"]) == ("x,y,z", "gripper,gripper_2")
    assert "joints" not in columns


@pytest.mark.parametrize(
    ("task", "rate_hz"), [("pick up the black bowl on the stove", 20), ("lift the cube", 10)]
)
def test_fps_of_libero_conversion_is_corrected(tmp_path, task, rate_hz):
    written = [replace(episode, task=task) for episode in STUDY]
    directory = tmp_path / "libero_no_noops"
    write_lerobot(directory, written, fps=10, state=build_libero_state, names=["state"])
    episodes = read(tmp_path)
    assert episodes.table["rate_hz"].to_list() == [rate_hz] * 6
    assert ("libero_fps_corrected" in get_codes(episodes)) == (rate_hz == 20)
    assert "idle_steps_removed" in get_codes(episodes)
    assert measure_metric(episodes, "path_length") == compute_path_lengths(lambda e: e.ee)
    assert measure_metric(episodes, "joint_path_length") == [None] * 6
    assert read(tmp_path, rate=5).table["rate_hz"].to_list() == [5] * 6


def test_measured_timestamps_are_the_clock(tmp_path):
    def add_stall(episode):
        frames = np.arange(episode.steps)
        return {"timestamp": frames / 20 + 3.0 * (frames > 9)}

    write_lerobot(tmp_path, STUDY, "v2.1", columns=add_stall)
    expected = [(episode.steps - 1) / 20 + 3 for episode in STUDY]
    assert measure_metric(read(tmp_path), "duration_s") == pytest.approx(expected)


def test_float32_unix_timestamps_are_ignored(tmp_path):
    def build_timestamps(episode):
        return {"timestamp": np.float32(1.75e9 + 63 + np.arange(episode.steps) / 20)}

    write_lerobot(tmp_path, STUDY, columns=build_timestamps)
    episodes = read(tmp_path)
    assert "coarse_timestamps" in get_codes(episodes)
    assert measure_metric(episodes, "duration_s") == pytest.approx([e.steps / 20 for e in STUDY])


def test_success_is_flag_at_any_step_and_not_done_or_reward(tmp_path):
    def build_columns(episode):
        return {
            "next.done": mark_last_step(episode),
            "next.reward": mark_last_step(episode).astype(float),
            "won": np.roll(build_success_flags(episode), -5),
        }

    write_lerobot(tmp_path, STUDY, columns=build_columns)
    episodes = read(tmp_path)
    assert set(episodes.table["outcome"]) == {"unlabelled"}
    assert "next.done" in find_diagnostic(episodes, "outcomes_not_recorded").values["columns"]
    for field in ("success", "outcome"):
        table = read(tmp_path, map={field: "won"}).table.sort("steps")
        assert (table["outcome"] == "success").to_list() == [e.success for e in STUDY]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_frame_counter_restart_is_refused(tmp_path, version):
    def restart_counter(episode):
        return {"frame_index": np.arange(episode.steps) % (39 if episode.number == 4 else 99)}

    write_lerobot(tmp_path, STUDY, version, columns=restart_counter)
    with raises_input_error("counter_restart") as error:
        read(tmp_path)
    assert error.value.values == {"episode": 4, "count": 1}
    assert error.value.file.is_file()


def test_done_flag_inside_episode_indicates_merged_rollouts(tmp_path):
    def write_flags(name, done_steps, success_steps):
        def build_flags(episode):
            steps = np.arange(episode.steps)
            return {
                "next.done": np.isin(steps, done_steps),
                "next.success": np.isin(steps, success_steps),
            }

        write_lerobot(tmp_path / name, STUDY[:1], columns=build_flags)
        return tmp_path / name

    with raises_input_error("merged_rollouts"):
        read(write_flags("merged", [19, 39], [19]))
    assert "merged_rollouts" in get_codes(read(write_flags("lapsed", [30, 31], [30, 31])))
    assert "merged_rollouts" not in get_codes(read(write_flags("held", [38, 39], [])))


def test_outcomes_from_label_sheet_or_episode_index(tmp_path):
    write_lerobot(tmp_path / "run", STUDY[:2], "v2.1", columns=lambda episode: {})
    (tmp_path / "labels.csv").write_text("Episode,Result\nepisode_000001,pass\n0,fail\n")
    table = read(tmp_path / "run", labels=tmp_path / "labels.csv").table
    assert table["outcome"].to_list() == ["failure", "success"]
    entries = [
        {"episode_index": i, "tasks": ["valid", e.task], "length": e.steps, "success": e.success}
        for i, e in enumerate(STUDY[:2])
    ]
    write_json_lines(tmp_path / "run/meta/episodes.jsonl", entries)
    rows = read(tmp_path / "run").table["task", "outcome"].rows()
    assert rows == [(STUDY[0].task, "success"), (STUDY[0].task, "failure")]


def test_result_is_independent_of_row_order_files_and_types(tmp_path):
    write_lerobot(tmp_path, STUDY)
    expected = measure_metric(read(tmp_path), "jerk_mean")
    files = sorted(tmp_path.glob("data/*/*"))
    steps = pl.read_parquet(files).sample(fraction=1, shuffle=True, seed=0).drop("frame_index")
    steps = steps.rename({"observation.state": "state"})
    steps[:100].write_parquet(files[0])
    steps[100:].cast({"state": pl.Array(pl.Float64, 12)}).write_parquet(files[1])
    assert measure_metric(read(tmp_path, map={"ee": "state[0:3]"}), "jerk_mean") == expected


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize(
    "pattern", ["data/*/*1.parquet", "meta/episodes*", "meta/info.json", "data"]
)
def test_missing_part_is_named(tmp_path, version, pattern):
    write_lerobot(tmp_path, STUDY, version)
    removed = next(tmp_path.glob(pattern))
    shutil.rmtree(removed) if removed.is_dir() else removed.unlink()
    with pytest.raises(InputError) as error:
        read(tmp_path)
    assert error.value.file.is_relative_to(removed)


def test_truncated_index_and_data_are_refused(tmp_path):
    write_lerobot(tmp_path, STUDY, "v2.1")
    index = tmp_path / "meta/episodes.jsonl"
    index.write_text("".join(index.read_text().splitlines(keepends=True)[:5]))
    with raises_input_error("missing_episodes") as error:
        read(tmp_path)
    assert error.value.values == {"listed": 5, "total_episodes": 6}
    update_info(tmp_path, total_episodes=5)
    assert read(tmp_path).excluded == {("not_in_index", "not listed in meta/episodes"): 1}
    path = tmp_path / "data/chunk-000/episode_000002.parquet"
    pl.read_parquet(path).head(10).write_parquet(path)
    with raises_input_error("incomplete_episode") as error:
        read(tmp_path)
    assert error.value.file == path
    assert error.value.values == {"episode": 2, "step_count": 10, "length": 42}
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with raises_input_error("lfs_pointer"):
        read(tmp_path)


def test_empty_dataset_and_unsupported_version_are_refused(tmp_path):
    write_lerobot(tmp_path, [])
    with raises_input_error("no_episodes"):
        read(tmp_path)
    update_info(tmp_path, codebase_version="v4.0")
    with raises_input_error("unsupported_version") as error:
        read(tmp_path)
    assert error.value.values == {"version": "v4.0"}


@pytest.mark.parametrize("field", ["episode_index", "length"])
def test_out_of_range_index_value_is_refused_with_row(tmp_path, field):
    write_lerobot(tmp_path, STUDY[:1], "v2.1")
    path = tmp_path / "meta/episodes.jsonl"
    write_json_lines(path, [{"episode_index": 0, "length": 40, field: 10**30}])
    with raises_input_error("schema_mismatch") as error:
        read(tmp_path)
    assert (error.value.file, error.value.row) == (path, 1)
    assert field in error.value.cause


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_video_paths_exist(tmp_path, version):
    write_lerobot(tmp_path, STUDY, version)
    assert set(read(tmp_path).table["video"]) == set(map(str, tmp_path.rglob("*.mp4")))


@pytest.mark.parametrize(
    ("name", "episode_count", "arm", "columns"),
    [
        ("v2.0_gr1", 5, "right", slice(22, 29)),
        ("v2.1_g1", 100, "left", slice(0, 7)),
        ("v3.0_so101", 6, None, slice(0, 5)),
    ],
)
def test_public_datasets(samples, name, episode_count, arm, columns):
    directory = samples / "lerobot" / name
    episodes = read(directory, arm=arm)
    assert episodes.table["outcome"].to_list() == ["unlabelled"] * episode_count
    assert "valid" not in episodes.table["task"]
    steps = pl.read_parquet(directory / "data/*/*.parquet").filter(episode_index=3)
    joints = np.array(steps["observation.state"].to_list())[:, columns]
    row = measure_episodes(episodes).table.filter(episode="3").row(0, named=True)
    expected = np.linalg.norm(np.diff(joints, axis=0), axis=1).sum()
    assert row["joint_path_length"] == pytest.approx(expected)
    assert row["duration_s"] == pytest.approx(steps.height / row["rate_hz"])
