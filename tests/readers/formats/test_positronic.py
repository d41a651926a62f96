import csv
import shutil

import numpy as np
import pytest
from support.datasets import EPOCH_NS, write_json, write_json_lines, write_parquet
from support.diagnostics import find_diagnostic, raises_input_error
from support.write_positronic import write_episode

import robotally
from robotally.episodes.fields import KEY
from robotally.kinematics.measure import measure_episodes
from robotally.readers.pipeline import read

STATIC = {
    "model": "groot",
    "variant": "rot6d:150000",
    "eval.object": "Towels",
    "eval.outcome": "Success",
    "eval.total_items": 4,
    "eval.successful_items": 2,
    "eval.cap_per_item": 30,
    "eval.tote_placement": "left",
    "urdf": "<robot/>" * 100,
    "joint_names": ["a"],
}
ANNOTATION = {"place_timestamps_s": [4.0, 9.5], "items_in_source_at_end": 7, "reviewed": True}


def to_timestamps(*seconds):
    return EPOCH_NS + np.round(np.array(seconds) * 1e9).astype(np.int64)


def build_edit(operation, uid, outcome=None):
    data = {"data": {"eval.outcome": outcome}} if outcome else {}
    return {"op": operation, "v": 1, "ep": uid, **data}


def write_annotation(tree, number, content=ANNOTATION):
    write_json(tree / f"{0:012d}" / f"{number:012d}.json", content)


def list_events(episodes):
    return sorted(episodes.events.join(episodes.table, on=KEY)["episode", "time_s", "kind"].rows())


def test_phail_statics_map_to_fields(tmp_path):
    write_episode(tmp_path, 1338, STATIC | {"eval.duration": 61.5})
    row = read(tmp_path).table.row(0, named=True)
    expected = {
        "episode": "1338", "policy": "groot", "task": "Towels", "duration_s": 61.5,
        "time_limit_s": 120, "items_total": 4, "items_moved": 2, "tote_placement": "left",
        "checkpoint": "rot6d:150000", "variant": None,
    }  # fmt: skip
    assert {name: row[name] for name in expected} == expected
    assert "urdf" not in row
    assert read(tmp_path, map={"policy": "checkpoint"}).table["policy"][0] == "rot6d:150000"


@pytest.mark.parametrize(
    ("static", "outcome"),
    [
        ({"eval.outcome": "Ran_out_of_time"}, "timeout"),
        ({"eval.outcome": "Stalled", "eval.success": True}, "failure"),
        ({"eval.outcome": "Safety"}, "safety_stop"),
        ({"eval.outcome": "System"}, "error"),
        ({"eval.outcome": "UNSCORED"}, "unlabelled"),
        ({"eval.success": True, "eval.terminated": True}, "success"),
        ({"eval.terminated": True, "eval.universe": "sim"}, "failure"),
        ({"eval.terminated": False}, "timeout"),
        ({"eval.terminated": True, "eval.ended_by": "operator"}, "unlabelled"),
        ({"eval.terminated": False, "eval.universe": "real"}, "timeout"),
        ({"eval.terminated": True, "eval.universe": "real"}, "unlabelled"),
        ({"model": "human"}, "unlabelled"),
    ],
)
def test_outcome_from_statics(tmp_path, static, outcome):
    write_episode(tmp_path, 0, static)
    assert read(tmp_path).table["outcome"].to_list() == [outcome]


@pytest.mark.parametrize(
    ("verdict", "expected"),
    [({"eval.success": True}, ["success", "timeout", "timeout"]), ({}, ["unlabelled"] * 3)],
)
def test_real_timeouts_count_unless_nothing_else_is_scored(tmp_path, verdict, expected):
    ended = {"eval.terminated": True, "eval.ended_by": "operator", **verdict}
    for number, static in enumerate([ended, *[{"eval.terminated": False}] * 2]):
        write_episode(tmp_path, number, {"eval.universe": "real", **static})
    assert read(tmp_path).table["outcome"].to_list() == expected


def test_endpoint_label_names_the_policy(tmp_path):
    for number, label in enumerate(["blue", "green", "blue"]):
        static = {"inference.policy.server.type": "gr00t", "inference.policy.label": label}
        write_episode(tmp_path, number, static)
    assert read(tmp_path).table.sort("episode")["policy"].to_list() == ["blue", "green", "blue"]


def test_object_class_is_parsed_from_instruction(tmp_path):
    template = "Pick all the {} one by one from transparent tote and place them into the grey tote."
    for number, objects in enumerate(["wooden spoons", "items"]):
        write_episode(tmp_path, number, {"task": template.format(objects)})
    tasks = read(tmp_path).table.sort("episode")["task"].to_list()
    assert tasks == ["Wooden spoons", template.format("items")]


def test_checkpoints_of_one_server_type_are_separate_policies(tmp_path):
    for number, (server_type, checkpoint) in enumerate([("act", 1), ("act", 2), ("openpi", 7)]):
        static = {
            "inference.policy.type": "remote",
            "inference.policy.server.type": server_type,
            "inference.policy.server.checkpoint_id": checkpoint,
        }
        write_episode(tmp_path / f"day{number}", 0, static)
    assert read(tmp_path).table["policy"].to_list() == ["act 1", "act 2", "openpi"]


def test_edits_apply_from_every_level_in_order(tmp_path):
    root = tmp_path / "day"
    directories = [write_episode(root, number, STATIC) for number in range(6)]
    edits = [
        build_edit("set_static", "day-0", "Fail"),
        build_edit("set_static", "day-0", "Safety"),
        build_edit("drop", "day-1"),
        build_edit("drop", "day-2"),
        build_edit("undrop", "day-2"),
        build_edit("set_static", "day-3", "Fail"),
    ]
    write_json_lines(root / "edits.jsonl", edits)
    write_json_lines(tmp_path / "edits.jsonl", [build_edit("set_static", "day-3", "System")])
    write_json_lines(
        directories[4] / "edits.jsonl", [build_edit("set_static", "day-4", "Discarded")]
    )
    (directories[5] / ".unfinished").touch()
    for path in (tmp_path, root):
        episodes = read(path)
        outcomes = dict(episodes.table["episode", "outcome"].rows())
        assert outcomes == {"0": "safety_stop", "2": "success", "3": "error"}
        excluded = {reason.code: count for reason, count in episodes.excluded.items()}
        assert excluded == {"dropped_by_edit": 1, "discarded": 1, "unfinished": 1}
    assert read(directories[0]).table["outcome"].to_list() == ["safety_stop"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ('{"op": "drop", "v": 1, "ep": "a', "invalid_json"),
        ('{"op": "drop", "v": 2, "ep": "a"}', "schema_mismatch"),
        ('{"op": "merge", "v": 1, "ep": "a"}', "schema_mismatch"),
    ],
)
def test_invalid_edit_is_refused_with_row(tmp_path, line, code):
    write_episode(tmp_path, 0, STATIC)
    (tmp_path / "edits.jsonl").write_text('{"op": "drop", "v": 1, "ep": "b"}\n' + line)
    with raises_input_error(code) as error:
        read(tmp_path)
    assert (error.value.file.name, error.value.row) == ("edits.jsonl", 2)


def test_copied_episode_counts_once(tmp_path):
    for number in range(2):
        write_episode(tmp_path / "all", number, STATIC)
    shutil.copytree(tmp_path / "all", tmp_path / "sample")
    assert len(read(tmp_path)) == 2


@pytest.mark.parametrize("clock", ["timestamp", "ts.harness.world"])
def test_duration_spans_latest_start_to_latest_end(tmp_path, clock):
    directory = write_episode(tmp_path, 0, STATIC, duration_s=None)
    is_legacy = clock == "timestamp"
    timelines = {} if is_legacy else {"ts.emitted.wall": [0, 1, 2], "ts.received.world": [0, 1, 2]}
    grip = {**timelines, clock: to_timestamps(0, 8, 8), "value": [0.0, 0.2, 1.0]}
    write_parquet(directory / "grip.parquet", grip)
    frames = {"ts_ns" if is_legacy else clock: to_timestamps(1.5, 9)}
    write_parquet(directory / "image.frames.parquet", frames)
    table = measure_episodes(read(tmp_path)).table
    assert table["duration_s", "gripper_travel"].row(0) == pytest.approx((7.5, 1))


def test_each_signal_has_its_own_irregular_clock(tmp_path):
    fast, slow = (
        np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, n) * 5 / n) for n in (2000, 300)
    )
    signals = {
        "robot_state.ee_pose": (to_timestamps(*fast), np.outer(fast**3, [1, 0, 0, 9, 9, 9, 9])),
        "robot_state.q": (to_timestamps(*slow), np.outer(slow**3, [3, 4])),
    }
    write_episode(tmp_path, 0, STATIC, signals)
    write_episode(tmp_path, 1, STATIC)
    episodes = read(tmp_path)
    rows = measure_episodes(episodes).table["jerk_mean", "joint_jerk_mean"].rows()
    assert rows == [pytest.approx((6, 30), rel=1e-3), (None, None)]
    missing = [d.values for d in episodes.diagnostics if d.code == "missing_signal_files"]
    assert {"file_name": "robot_state.q.parquet", "count": 1} in missing


@pytest.mark.parametrize("is_legacy", [False, True])
def test_gripper_is_converted_to_opening(tmp_path, is_legacy):
    signals = {"grip": (to_timestamps(0, 1), [0.0, 0.75])}
    if is_legacy:
        signals["robot_position_translation"] = (to_timestamps(0, 1), np.ones((2, 3)))
    write_episode(tmp_path, 0, STATIC, signals)
    ((_, _, batch),) = read(tmp_path).iter_batches(["gripper"])
    assert batch.signals["gripper"][0].tolist() == ([0, 0.75] if is_legacy else [1, 0.25])


def test_two_arms_require_arm_option(tmp_path):
    times, signals = to_timestamps(0, 0.1, 0.2), {}
    for scale, side in enumerate(["left", "right"], 1):
        signals[f"robot_state.{side}.q"] = (times, np.outer([0, 1, 2], [3.0, 4.0]) * scale)
        signals[f"grip.{side}"] = (times, np.array([0, 0.1, 0.2]) * scale)
    write_episode(tmp_path, 0, STATIC, signals)
    with raises_input_error("arm_not_selected") as error:
        measure_episodes(read(tmp_path))
    assert error.value.values["arms"] == ["left", "right"]
    table = measure_episodes(read(tmp_path, arm="right")).table
    assert table["joint_path_length", "gripper_travel"].row(0) == pytest.approx((20, 0.4))


@pytest.mark.parametrize(
    "tree", ["runs", "runs/annotations", "elsewhere/marks", "annotations/bucket/v1.0/runs"]
)
def test_annotations_inside_or_beside_dataset(tmp_path, tree):
    for number in range(3):
        write_episode(tmp_path / "runs", number, STATIC)
    drops = {
        "drop_timestamps_s": [2],
        "candidate_annotations": [{"ts_s": 7, "n_successful": 1, "n_out_of_bins": 2}],
    }
    write_annotation(tmp_path / tree, 1, ANNOTATION | drops)
    write_annotation(tmp_path / tree, 2, {"place_timestamps_s": [1.0]})
    expected = [(2, "drop"), (4, "place"), (7, "drop"), (7, "drop"), (9.5, "place")]
    for episodes in (read(tmp_path), read(tmp_path / "runs", tmp_path / tree)):
        assert list_events(episodes) == [("1", *event) for event in expected]
        assert find_diagnostic(episodes, "unreviewed_annotations").values == {"count": 1}


def test_annotation_trees_match_datasets_in_phail_layout(tmp_path):
    for dataset in ("inference", "human", "inference_legacy/phail_act_groot"):
        write_episode(tmp_path / dataset, 0, STATIC)
    trees = [
        tmp_path / "annotations/positronic-public/datasets/phail/v1.0/inference",
        tmp_path / "annotations/inference/phail_act_groot",
        tmp_path / "annotations/inference/spoons_ablation",
    ]
    for time, tree in enumerate(trees):
        write_annotation(tree, 0, ANNOTATION | {"place_timestamps_s": [time]})
    episodes = read(tmp_path)
    assert list_events(episodes) == [
        ("inference/0", 0, "place"),
        ("inference_legacy/phail_act_groot/0", 1, "place"),
    ]
    assert find_diagnostic(episodes, "unmatched_annotations").values["directories"] == [
        str(trees[2])
    ]


def test_unusable_annotations_are_refused(tmp_path):
    write_annotation(tmp_path / "marks", 0)
    with raises_input_error("annotations_without_dataset"):
        read(tmp_path)
    write_episode(tmp_path / "runs", 0, STATIC)
    write_annotation(tmp_path / "marks", 0, ANNOTATION | {"place_timestamps_s": ["soon"]})
    with raises_input_error("schema_mismatch") as error:
        read(tmp_path)
    assert error.value.file.name == "000000000000.json"
    assert "place_timestamps_s" in error.value.cause


def test_newer_version_and_missing_file_are_refused(tmp_path):
    directory = write_episode(tmp_path, 0, STATIC, schema_version=2)
    with raises_input_error("unsupported_version") as error:
        read(tmp_path)
    assert (error.value.file.name, error.value.values["version"]) == ("meta.json", 2)
    (directory / "static.json").unlink()
    with raises_input_error("unreadable_file") as error:
        read(tmp_path)
    assert error.value.file.name == "static.json"


def test_timestamp_named_directory_is_not_a_block(tmp_path):
    (tmp_path / "202501021000").mkdir()
    (tmp_path / "202501021000/runs.csv").write_text("policy,success\na,yes\n")
    assert len(read(tmp_path)) == 1


def test_phail_runs_reproduce_leaderboard(samples, tmp_path):
    with (samples / "phail/runs.csv").open() as file:
        runs = list(csv.DictReader(file))
    for number, run in enumerate(runs):
        static = {
            "model": run["model"],
            "eval.object": run["object"],
            "eval.outcome": run["outcome"],
            "eval.total_items": int(run["items_total"]),
            "eval.cap_per_item": 30,
            "eval.successful_items": int(run["items_moved"]),
        }
        write_episode(tmp_path, number, static, duration_s=float(run["duration_s"]))
    leaderboard = robotally.throughput(tmp_path).tables["leaderboard"]
    assert dict(leaderboard["policy", "uph"].rows()) == pytest.approx(
        {"openpi": 65.127, "groot": 60.408, "act": 44.192, "smolvla": 18.190, "teleop": 329.835},
        abs=1e-3,
    )
