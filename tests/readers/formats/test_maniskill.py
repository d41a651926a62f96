import json
from dataclasses import replace

import numpy as np
import pytest
from support.datasets import write_json
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.libraries import import_library
from support.study import build_study
from support.write_maniskill import write_maniskill

from robotally.kinematics.measure import measure_episodes
from robotally.readers.pipeline import read

h5py = import_library("h5py")

STUDY = build_study()[:3]


def test_success_is_last_flag_unless_mapped(tmp_path):
    write_maniskill(tmp_path, STUDY, flags=lambda episode: np.arange(episode.steps) == 2)
    episodes = read(tmp_path)
    assert episodes.table["outcome"].to_list() == ["failure"] * 3
    assert "success_at_last_step" in get_codes(episodes)
    assert find_diagnostic(episodes, "transient_success").values == {"count": 3}
    mapped = read(tmp_path, map={"success": "success_once"})
    assert mapped.table["outcome"].to_list() == ["success"] * 3


def test_steps_after_success_and_only_successes_are_reported(tmp_path):
    write_maniskill(tmp_path, STUDY, flags=lambda episode: np.arange(episode.steps) > 2)
    episodes = read(tmp_path)
    assert find_diagnostic(episodes, "steps_after_success").values == {"count": 3}
    assert "only_successes" in get_codes(episodes)


@pytest.mark.parametrize(
    ("task", "settings", "rate_hz", "rate_source"),
    [
        ("PickCube-v1", {}, 20, "default"),
        ("PickCube-v1", {"sim_config": {"control_freq": 50}}, 50, "sim_config"),
        ("PickCube-v1", {"sim_cfg": {"control_freq": 50}}, 50, "control_freq"),
        ("PickCube-v0", {"control_freq": 10}, 10, "control_freq"),
        ("PutCarrotOnPlateInScene-v1", {}, 5, "this task"),
    ],
)
def test_rate_and_rate_source(tmp_path, task, settings, rate_hz, rate_source):
    write_maniskill(tmp_path, [replace(STUDY[0], task=task)], **settings)
    row = measure_episodes(read(tmp_path)).table.row(0, named=True)
    assert row["duration_s"] == pytest.approx(40 / rate_hz)
    assert rate_source in row["rate_source"]


@pytest.mark.parametrize(
    ("environment_count", "endings", "expected_counts"),
    [
        # S is a success, T a truncation, and U neither; each is followed by its step count.
        (2, "S20 S25 U10 U5", (2, 2)),  # closed after 30 steps
        (2, "S20 S20 U30 U30", (2, 2)),  # the remainders are the longest episodes
        (2, "S20 T50 U30 S10 T50 U40", (2, 4)),  # two rounds of evaluation
        (2, "S20 U10 U30", (1, 2)),  # the last episode had the script's whole budget
        (2, "S30 U30 U30 S30", (2, 4)),  # no automatic resets
        (2, "U30 U30", (0, 2)),
        (1, "S20 T50 U7", (1, 2)),
        (1, "U30 S20 U30", (1, 3)),
        (1, "U30 S20 U7", (1, 2)),
        (1, "U31 U12 S20 U17", (1, 4)),  # a motion planner
        (1, "U30", (0, 1)),
    ],
)
def test_interrupted_episodes_are_excluded(tmp_path, environment_count, endings, expected_counts):
    endings = endings.split()
    written = [replace(build_study(1, int(e[1:]))[0], success=e[0] == "S") for e in endings]
    truncated_rows = [row for row, ending in enumerate(endings) if ending[0] == "T"]
    write_maniskill(tmp_path, written, truncated_rows=truncated_rows, num_envs=environment_count)
    episodes = read(tmp_path)
    assert ((episodes.table["outcome"] == "success").sum(), len(episodes)) == expected_counts
    excluded_count = len(endings) - len(episodes)
    assert sum(episodes.excluded.values()) == excluded_count
    assert ("interrupted_episodes" in get_codes(episodes)) == (excluded_count > 0)
    table = measure_episodes(episodes).table
    assert table["duration_s"].to_list() == pytest.approx((table["steps"] / 20).to_list())


def test_two_agents_require_arm_option(tmp_path):
    write_maniskill(tmp_path, STUDY, robots=["panda_wristcam-agent-0", "panda_wristcam-agent-1"])
    with raises_input_error("arm_not_selected") as error:
        measure_episodes(read(tmp_path))
    assert error.value.values["arms"] == ["agent-0", "agent-1"]
    first, second = (measure_episodes(read(tmp_path, arm=f"agent-{n}")).table for n in range(2))
    np.testing.assert_allclose(second["joint_path_length"], 2 * first["joint_path_length"])


def test_joints_of_unknown_robot_are_not_inferred(tmp_path):
    write_maniskill(tmp_path, STUDY, robots=["fetch"])
    episodes = read(tmp_path)
    assert episodes.sources[0].signals == ("ee",)
    assert "joints_not_read" in get_codes(episodes)
    write_maniskill(tmp_path, STUDY, robots=["fetch"], has_tcp=False)
    with raises_input_error("ambiguous_signals") as error:
        measure_episodes(read(tmp_path))
    assert error.value.values["example"] == "env_states/articulations/fetch[13:20]"


@pytest.mark.parametrize("suffix", [".h5", ".json"])
def test_either_file_locates_and_requires_the_other(tmp_path, suffix):
    write_maniskill(tmp_path, STUDY)
    path = tmp_path / f"trajectory_0{suffix}"
    assert len(read(path)) == 3
    path.unlink()
    with raises_input_error("missing_file") as error:
        read(tmp_path)
    assert error.value.file == path


def test_index_must_match_groups(tmp_path):
    write_maniskill(tmp_path, STUDY)
    with h5py.File(tmp_path / "trajectory_0.h5", "a") as file:
        file.move("traj_1", "traj_7")
    with raises_input_error("missing_episodes") as error:
        read(tmp_path)
    assert error.value.values["groups"] == ["traj_1"]
    path = tmp_path / "trajectory_0.json"
    index = json.loads(path.read_text())
    write_json(path, index | {"episodes": index["episodes"][:1]})
    assert read(tmp_path).excluded == {("not_in_index", "not listed in trajectory_0.json"): 2}
    write_json(path, index | {"episodes": []})
    with raises_input_error("no_episodes") as error:
        read(tmp_path)
    assert error.value.file == path


def test_public_recordings(samples):
    table = measure_episodes(read(samples / "maniskill")).table
    assert table["policy", "outcome", "duration_s", "start", "path_length"].rows() == [
        ("pick_cube", "failure", 2.5, "0", None),
        ("pick_cube", "failure", 2.5, None, None),  # equal episode_seed, different initial state
        ("so101_lift", "failure", 5.0, None, None),
    ]
    # The flat observation starts with the joints, which gives an independent copy of them.
    with h5py.File(samples / "maniskill/pick_cube/trajectory.h5") as file:
        joints = file["traj_0/obs"][:, :7].astype(float)
    expected = np.linalg.norm(np.diff(joints, axis=0), axis=1).sum()
    assert table["joint_path_length"][0] == pytest.approx(expected)
