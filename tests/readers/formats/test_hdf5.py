import numpy as np
import pytest
from support.diagnostics import find_diagnostic, get_codes, raises_input_error
from support.libraries import import_library
from support.study import build_study
from support.write_hdf5 import (
    build_isaac_lab_demo,
    build_robomimic_demo,
    build_robomimic_header,
    build_robosuite_demo,
    write_hdf5,
    write_isaac_lab,
    write_libero,
)

from robotally.core.errors import InputError
from robotally.kinematics.measure import measure_episodes
from robotally.readers.pipeline import read

h5py = import_library("h5py")

STUDY = build_study()
OUTCOMES = ["success" if episode.success else "failure" for episode in STUDY]


def write_demos(path, override=lambda demo, episode: {}, episodes=STUDY, **settings):
    """Write a robomimic file. `override` returns arrays to replace, or None for one to remove."""
    demos = {}
    for episode in episodes:
        demo = build_robomimic_demo(episode)
        arrays = demo | override(demo, episode)
        demos[f"demo_{episode.number * 5}"] = {k: v for k, v in arrays.items() if v is not None}
    write_hdf5(path, build_robomimic_header("Lift", **settings), demos)
    return path


def get_outcomes(episodes):
    return episodes.table.sort("steps")["outcome"].to_list()


def test_demos_sort_numerically_and_masks_become_subsets(tmp_path):
    path = write_demos(tmp_path / "demo.hdf5")
    with h5py.File(path, "a") as file:
        file["mask/train"] = np.array(["demo_5", "demo_10"], "S")
        file["mask/better"] = np.array(["demo_10"], "S")
    episodes = read(path)
    assert episodes.sources[0].episodes["episode"].to_list() == [f"demo_{5 * n}" for n in range(6)]
    subsets = episodes.table.drop_nulls("subset")["episode", "subset"]
    assert sorted(subsets.rows()) == [("demo_10", "better+train"), ("demo_5", "train")]


@pytest.mark.parametrize(
    ("build_rewards", "settings"),
    [
        (lambda episode: np.linspace(0.1, 1, episode.steps), {}),
        (lambda episode: np.ones(episode.steps), {}),
        (lambda episode: np.arange(episode.steps) % 2, {"reward_shaping": True}),
        (lambda episode: np.zeros(episode.steps), {"robots": []}),
        (lambda episode: None, {}),
    ],
)
def test_dense_rewards_and_dones_give_no_outcome(tmp_path, build_rewards, settings):
    path = write_demos(tmp_path / "a.hdf5", lambda _, e: {"rewards": build_rewards(e)}, **settings)
    episodes = read(path)
    assert get_outcomes(episodes) == ["unlabelled"] * 6
    assert "outcomes_not_recorded" in get_codes(episodes)


def test_sparse_reward_at_any_step_is_success(tmp_path):
    path = write_demos(
        tmp_path / "a.hdf5", lambda demo, _: {"rewards": np.roll(demo["rewards"], -3)}
    )
    assert get_outcomes(read(path)) == OUTCOMES
    write_demos(path, lambda demo, _: {"rewards": demo["rewards"] * 0})
    assert get_outcomes(read(path)) == ["failure"] * 6


def test_reward_sparsity_is_tested_across_files(tmp_path):
    for episode in STUDY:
        write_demos(tmp_path / f"{episode.number}.hdf5", episodes=[episode], robots=[])
    assert get_outcomes(read(tmp_path)) == OUTCOMES
    write_demos(
        tmp_path / "0.hdf5", lambda d, _: {"rewards": d["rewards"] / 2}, STUDY[:1], robots=[]
    )
    assert get_outcomes(read(tmp_path)) == ["unlabelled"] * 6


@pytest.mark.parametrize("padding", [np.nan, -1.0])
def test_padding_in_success_flags_is_ignored(tmp_path, padding):
    def build_flags(_, episode):
        return {"success": np.r_[np.full(episode.steps - 2, episode.success), padding, padding]}

    assert get_outcomes(read(write_demos(tmp_path / "a.hdf5", build_flags))) == OUTCOMES


def test_two_robots_require_arm_option(tmp_path):
    def add_robot(demo, _):
        return {k.replace("robot0", "robot1"): 3 * v for k, v in demo.items() if "robot0" in k}

    path = write_demos(tmp_path / "a.hdf5", add_robot)
    assert get_outcomes(read(path)) == OUTCOMES
    with raises_input_error("arm_not_selected") as error:
        measure_episodes(read(path))
    assert error.value.values["arms"] == ["robot0", "robot1"]
    first, second = (measure_episodes(read(path, arm=arm)).table for arm in ("robot0", "robot1"))
    for name in ("path_length", "joint_path_length", "gripper_travel"):
        np.testing.assert_allclose(second[name], 3 * first[name])
    mapped = measure_episodes(read(path, map={"ee": "obs/robot1_eef_pos"})).table
    assert mapped["path_length"].equals(second["path_length"])
    assert mapped["joint_path_length"].null_count() == 6


def test_either_isaac_lab_file_reads_its_companion(tmp_path):
    write_isaac_lab(tmp_path, STUDY[:3], has_sim_args=False)
    for name in ("dataset_0.hdf5", "dataset_0_failed.hdf5"):
        episodes = read(tmp_path / name)
        assert get_outcomes(episodes) == OUTCOMES[:3]
        assert "companion_file_read" in get_codes(episodes)
    with raises_input_error("missing_rate"):
        measure_episodes(episodes)
    assert measure_episodes(read(tmp_path, rate=10)).table["duration_s"].min() == pytest.approx(4)


def test_empty_isaac_lab_file_is_valid_only_with_companion(tmp_path):
    write_isaac_lab(tmp_path, STUDY[:1])
    assert get_outcomes(read(tmp_path)) == ["success"]
    (tmp_path / "dataset_0.hdf5").unlink()
    with raises_input_error("no_episodes") as error:
        read(tmp_path)
    assert error.value.file.name == "dataset_0_failed.hdf5"


def test_isaac_lab_companions_share_path_labels(tmp_path):
    write_isaac_lab(tmp_path, STUDY[:3], name="mimic")
    write_isaac_lab(tmp_path, STUDY[:2], name="teleop")
    table = read(tmp_path, from_path="{policy}.hdf5").table
    assert dict(table["policy"].value_counts().rows()) == {"mimic_0": 3, "teleop_0": 2}


def test_isaac_lab_failures_count_only_if_task_defines_success(tmp_path):
    def write_run(policy, successes):
        demos = {
            f"demo_{number}": build_isaac_lab_demo(STUDY[number]) | {"@success": success}
            for number, success in enumerate(successes)
        }
        (tmp_path / policy).mkdir()
        write_hdf5(tmp_path / policy / "run.hdf5", {"env_args": {"env_name": "Reach"}}, demos)

    write_run("weak", [False, False])
    episodes = read(tmp_path)
    assert get_outcomes(episodes) == ["unlabelled"] * 2
    (remedy,) = find_diagnostic(episodes, "success_undefined").values["options"]
    assert get_outcomes(read(tmp_path, **remedy)) == ["failure"] * 2
    write_run("strong", [True, False])
    assert sorted(get_outcomes(read(tmp_path))) == ["failure"] * 3 + ["success"]


def test_isaac_lab_file_of_failures_implies_defined_success(tmp_path):
    write_isaac_lab(tmp_path, [STUDY[1]])
    assert get_outcomes(read(tmp_path)) == ["failure"]


@pytest.mark.parametrize("is_shaped", [False, True])
def test_rollouts_without_observations_use_sparse_rewards(tmp_path, is_shaped):
    demos = {
        f"demo_{e.number}": build_robosuite_demo(e)
        | {"rewards": build_robomimic_demo(e)["rewards"]}
        for e in STUDY
    }
    write_hdf5(tmp_path / "a.hdf5", build_robomimic_header("Can", reward_shaping=is_shaped), demos)
    assert get_outcomes(read(tmp_path)) == (["unlabelled"] * 6 if is_shaped else OUTCOMES)


def test_libero_has_suite_and_rate_but_no_outcome(tmp_path):
    write_libero(tmp_path, STUDY)
    table = read(tmp_path).table
    assert table["suite", "rate_hz", "outcome"].unique().rows() == [("libero_10", 20, "unlabelled")]
    labelled = read(tmp_path, set={"outcome": "success"})
    assert get_outcomes(labelled) == ["success"] * 6
    assert "outcomes_not_recorded" not in get_codes(labelled)


def test_single_demo_files_are_distinct_and_reexports_count_once(tmp_path):
    for name in ("singles", "exports"):
        (tmp_path / name).mkdir()
    for episode in STUDY:
        path, demo = tmp_path / f"singles/run_{episode.number}.hdf5", build_robomimic_demo(episode)
        write_hdf5(path, build_robomimic_header("Lift"), {"demo_0": demo})
    assert read(tmp_path / "singles").table["episode"].to_list() == [f"run_{n}" for n in range(6)]
    write_demos(tmp_path / "exports/image.hdf5")
    write_demos(tmp_path / "exports/low_dim.hdf5", lambda *_: {"obs/agentview_image": None})
    assert len(read(tmp_path / "exports")) == 6


@pytest.mark.parametrize(
    ("array", "code"),
    [
        (None, "missing_array"),
        (np.zeros((5, 3)), "shape_mismatch"),
        (np.zeros((42, 2)), "shape_mismatch"),
    ],
)
def test_invalid_signal_array_is_named(tmp_path, array, code):
    def corrupt_demo(_, episode):
        return {"obs/robot0_eef_pos": array} if episode.number == 2 else {}

    with raises_input_error(code) as error:
        measure_episodes(read(write_demos(tmp_path / "a.hdf5", corrupt_demo)))
    assert error.value.values["array"] == "data/demo_10/obs/robot0_eef_pos"
    assert error.value.values.get("shape") == (None if array is None else list(array.shape))


def test_oversized_declared_shape_is_refused(tmp_path):
    path = write_demos(tmp_path / "a.hdf5")
    with h5py.File(path, "a") as file:
        del file["data/demo_0/rewards"]
        file.create_dataset("data/demo_0/rewards", (10**12,), "f8", chunks=(8,))
    with raises_input_error("array_too_large") as error:
        read(path)
    assert error.value.values["max_value_count"] == 200_000_000


def test_unknown_layout_is_reported_and_skipped(tmp_path):
    with h5py.File(tmp_path / "weights.h5", "w") as file:
        file["layer"] = [1.0]
    with pytest.raises(InputError, match="weights.h5.*layer"):
        read(tmp_path)
    write_demos(tmp_path / "a.hdf5")
    assert find_diagnostic(read(tmp_path), "unknown_hdf5_layout").file.name == "weights.h5"


def test_public_robosuite_demonstrations(samples):
    table = measure_episodes(read(samples / "hdf5")).table
    assert table["task", "outcome", "rate_hz"].rows() == [
        (task, "unlabelled", 20) for task in ("Lift", "Stack", "Wipe")
    ]
    assert table["duration_s"].to_list() == pytest.approx([412 / 20, 532 / 20, 174 / 20])
    with h5py.File(samples / "hdf5/robosuite_lift.hdf5") as file:
        opening = np.abs(file["data/demo_1/states"][:, 8:10]).sum(axis=1)
    assert table["gripper_travel"][0] == pytest.approx(np.abs(np.diff(opening)).sum())
    assert table["gripper_travel"][2] is None  # Wipe's tool has no fingers
