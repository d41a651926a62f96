from functools import partial
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers.vector import DictInfoToList
from support.diagnostics import raises_input_error
from support.environments import CountingEnv
from support.studies import collect_trajectories

from robotally import read
from robotally_client import RecordEpisodes, RecordVectorEpisodes
from robotally_client.recording.probe import EnvironmentProbe

SUCCESS = ("success", 3, 10, True, [0, 1, 2, 3])
FAILURE = ("failure", 4, 10, True, [0, 1, 2, 3, 4])


def summarize_recording(directory):
    """Return the sorted (outcome, steps, rate_hz, initial_row, x positions) of each episode."""
    episodes = read(directory)
    arrays = collect_trajectories(episodes)
    rows = episodes.table.select("outcome", "steps", "rate_hz", "initial_row").rows()
    return sorted((*row, arrays[index, "ee"][0].tolist()) for index, row in enumerate(rows))


def create_recorded_vector_env(arrangement, autoreset_mode, directory):
    factories = [partial(CountingEnv, 3), partial(CountingEnv, 4)]
    if arrangement == "inside_async":
        factories = [lambda make=make: RecordEpisodes(make(), directory) for make in factories]
        return AsyncVectorEnv(factories, autoreset_mode=autoreset_mode)
    vector_class = AsyncVectorEnv if arrangement.startswith("async") else SyncVectorEnv
    envs = vector_class(factories, autoreset_mode=autoreset_mode)
    if arrangement.endswith("info_list"):
        envs = DictInfoToList(envs)
    return RecordVectorEpisodes(envs, directory)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "arrangement", ["sync", "async", "inside_async", "sync_info_list", "async_info_list"]
)
def test_vector_env_is_recorded_in_every_autoreset_mode(tmp_path, mode, arrangement):
    envs = create_recorded_vector_env(arrangement, mode, tmp_path)
    envs.reset(seed=0)
    episode_counts = np.zeros(2, int)
    for _ in range(14):
        _, _, terminated, _, infos = envs.step(np.zeros(2, int))
        episode_counts += terminated
        if mode is AutoresetMode.DISABLED and terminated.any():
            envs.reset(options={"reset_mask": terminated})
    envs.close()
    assert isinstance(infos, list) == arrangement.endswith("info_list")
    expected = [FAILURE] * episode_counts[1] + [SUCCESS] * episode_counts[0]
    assert summarize_recording(tmp_path) == expected


@pytest.mark.parametrize("is_autoreset_inner", [True, False])
def test_autoreset_wrapper_works_in_either_order(tmp_path, is_autoreset_inner):
    wrappers = [gym.wrappers.Autoreset, partial(RecordEpisodes, folder=tmp_path)]
    inner, outer = wrappers if is_autoreset_inner else reversed(wrappers)
    env = outer(inner(CountingEnv()))
    env.reset()
    for _ in range(8):
        env.step(0)
    env.close()
    assert summarize_recording(tmp_path) == [SUCCESS] * 2


def test_episodes_truncated_by_caller_are_timeouts(tmp_path):
    with RecordEpisodes(CountingEnv(9), tmp_path) as env:
        for seed in range(3):
            env.reset(seed=seed)
            env.step(0)
            env.step(0)
    table = read(tmp_path).table
    assert table.select("outcome", "start").rows() == [("timeout", seed) for seed in "012"]


def test_simulator_exception_is_error_outcome(tmp_path):
    with RecordEpisodes(CountingEnv(), tmp_path) as env:
        env.reset()
        with pytest.raises(RuntimeError):
            env.step(1)
    assert read(tmp_path).table["outcome"].to_list() == ["error"]


@pytest.mark.parametrize("wrapper", [gym.vector.VectorWrapper, DictInfoToList])
def test_native_vector_env_without_success_flag_is_unlabelled(tmp_path, wrapper):
    envs = RecordVectorEpisodes(
        wrapper(gym.make_vec("CartPole-v1", 2, vectorization_mode="vector_entry_point")),
        tmp_path,
        rate=50,
        signals=lambda observation, info: {"joints": observation[::2]},
    )
    envs.reset(seed=0)
    episode_count = sum(envs.step(np.ones(2, int))[2].sum() for _ in range(30))
    envs.close()
    assert read(tmp_path).table["outcome"].to_list() == ["unlabelled"] * episode_count


class RepeatActionTwice(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.filterwarnings("ignore")
def test_metaworld_is_detected_under_action_repeat(tmp_path):
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS_GOAL_OBSERVABLE as ENVIRONMENTS
    from metaworld.policies import SawyerReachV3Policy

    base_env = ENVIRONMENTS["reach-v3-goal-observable"](seed=0)
    with RecordEpisodes(RepeatActionTwice(base_env), tmp_path) as env:
        observation, _ = env.reset()
        positions, success_flags = [base_env.tcp_center], []
        for _ in range(40):
            observation, _, _, _, info = env.step(SawyerReachV3Policy().get_action(observation))
            positions.append(base_env.tcp_center)
            success_flags.append(info["success"])
    episodes = read(tmp_path)
    step_count = success_flags.index(1) + 1
    assert episodes.table.select("task", "outcome", "rate_hz", "steps").rows() == [
        ("reach-v3", "success", 40, step_count)
    ]
    arrays = collect_trajectories(episodes)
    np.testing.assert_array_equal(arrays[0, "ee"].T, positions[: step_count + 1])
    assert (len(arrays[0, "joints"]), len(arrays[0, "fingers"])) == (7, 2)


def test_simulator_in_subprocess_is_rejected(tmp_path):
    class MetaWorldStub(CountingEnv):
        tcp_center = None

    envs = AsyncVectorEnv([MetaWorldStub])
    with raises_input_error("simulator_in_subprocess"):
        RecordVectorEpisodes(envs, tmp_path)
    envs.close()


@pytest.mark.parametrize(
    ("suite", "task"),
    [("libero_10", "open the drawer"), ("libero_90", "KITCHEN SCENE2 open the drawer")],
)
def test_libero_task_name_keeps_scene_where_instructions_repeat(suite, task):
    file = f"bddl_files/{suite}/KITCHEN_SCENE2_open_the_drawer.bddl"
    assert EnvironmentProbe(SimpleNamespace(_observables={}, bddl_file_name=file)).task == task
