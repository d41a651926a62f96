"""Actions and chunk boundaries, from the recorder and the store to the metric."""

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from support.diagnostics import get_codes, raises_input_error
from support.environments import CountingEnv
from support.recordings import STORED_DIRECTORY
from support.studies import CUSTOM_POLICY, record_and_read, write_totes_study

from robotally import RecordEpisodes, Recorder, RecordVectorEpisodes, convert, motion, read

# Each step within a chunk of 3 changes the action by 1, and each boundary by 4.
ACTIONS = np.array([[0, 1, 2, 6, 7, 8, 12, 13], [5] * 8], float).T


def record_chunks(directory, has_clock=False):
    with Recorder(directory, policy="p", rate=None if has_clock else 10) as recorder:
        episode = recorder.episode(0)
        episode.step(ee=[0, 0, 0], t=0 if has_clock else None, initial=True)
        for step, action in enumerate(ACTIONS, 1):
            t = step / 10 if has_clock else None
            episode.step(ee=[step / 10, 0, 0], t=t, action=action, chunk_start=step % 3 == 1)
        episode.finish(True)


def measure_chunk_jump(source):
    return motion(source, metrics="chunk_jump").tables["episodes"]["chunk_jump"].to_list()


@pytest.mark.parametrize("has_clock", [False, True])
def test_recorded_chunks_survive_conversion(tmp_path, has_clock):
    record_chunks(tmp_path / "logs", has_clock)
    convert(tmp_path / "logs", output=tmp_path / "store")
    for name in ("logs", "store"):
        (trajectory,) = read(tmp_path / name).iter_trajectories()
        np.testing.assert_array_equal(trajectory.action[1:], ACTIONS)
        assert measure_chunk_jump(tmp_path / name) == [4]


@pytest.mark.parametrize("name", ["recorded", "converted"])
def test_stored_version_2_actions_open(name):
    assert measure_chunk_jump(STORED_DIRECTORY / "store-v2-actions" / name) == [4]


def test_version_1_log_has_no_actions():
    logs = STORED_DIRECTORY / "store-v1" / "recorded"
    assert all(trajectory.action is None for trajectory in read(logs).iter_trajectories())
    assert "no_action_chunks" in get_codes(motion(logs, metrics="duration_s,chunk_jump"))


def test_table_columns_are_found_by_name():
    steps = pl.DataFrame(ACTIONS, ["action_0", "action_1"], orient="row").with_columns(
        episode=0,
        t=pl.int_range(8) / 10,
        ee_x="action_0",
        ee_y=0.0,
        ee_z=0.0,
        chunk_start=pl.int_range(8) % 3 == 0,
    )
    assert measure_chunk_jump(steps) == [4]


def test_action_of_another_width_is_rejected_and_not_recorded(tmp_path):
    with Recorder(tmp_path, rate=10) as recorder, recorder.episode() as episode:
        episode.step(ee=[0, 0, 0], action=[1, 2])
        with raises_input_error("signal_width_mismatch"):
            episode.step(ee=[1, 0, 0], action=[1])
        episode.step(ee=[2, 0, 0])
    (trajectory,) = read(tmp_path).iter_trajectories()
    np.testing.assert_array_equal(trajectory.action, [[1, 2], [np.nan, np.nan]])


class ClippingEnv(CountingEnv):
    action_space = gym.spaces.Box(-9, 9, (2,))

    def step(self, action):
        action[:] = 0
        return super().step(0)


@pytest.mark.parametrize("is_vector", [False, True])
def test_wrappers_record_actions_as_given(tmp_path, is_vector):
    env = RecordEpisodes(ClippingEnv(), tmp_path)
    if is_vector:
        vector_env = gym.vector.SyncVectorEnv([ClippingEnv])
        env = RecordVectorEpisodes(vector_env, tmp_path)
    env.reset()
    for action in ACTIONS[:3]:
        env.step(np.array([action] if is_vector else action))
    env.close()
    (trajectory,) = read(tmp_path).iter_trajectories()
    np.testing.assert_array_equal(trajectory.action[1:], ACTIONS[:3])


def test_run_records_chunks_and_ignores_hold_actions(tmp_path):
    code = (
        "class Custom:\n    def __call__(self, observation):\n"
        "        return np.outer([0, 0.01, 0.02], [1, 0, 0, 0])\n"
    )
    tables = CUSTOM_POLICY + "[conditions.lag]\nlatency_ms = 200\n"
    study = write_totes_study(tmp_path, tables, episodes=1, environment="max_steps = 30", code=code)
    # Without latency a chunk returns by 0.02; with it, the chunk starts from the hold action, 0.
    assert measure_chunk_jump(record_and_read(study)) == pytest.approx([2, 0])
