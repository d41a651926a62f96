import numpy as np
import polars as pl
import pytest
from support.kinematics import T
from support.simulate import build_step_study, build_trajectory

import robotally
from robotally.episodes.batch import Batch
from robotally.episodes.trajectories.iterator import assemble_trajectories


def test_trajectories_have_labels_and_time_first_arrays():
    steps = build_step_study(0, episodes=3).with_columns(camera=pl.lit("left"))
    trajectories = list(robotally.read(steps, where={"episode": [0, 2]}).iter_trajectories())
    assert len(trajectories) == 6
    for trajectory in trajectories:
        rows = steps.filter(task=trajectory.task, episode=int(trajectory.episode))
        assert trajectory.t == pytest.approx(rows["t"].to_numpy())
        assert trajectory.ee.tolist() == rows.select("x", "y", "z").to_numpy().tolist()
        assert trajectory.joints.tolist() == rows.select("q0", "q1").to_numpy().tolist()
        assert (
            trajectory.gripper.tolist()
            == (rows["finger_0"].abs() + rows["finger_1"].abs()).to_list()
        )
        assert (trajectory.action, trajectory.labels["camera"]) == (None, "left")


def test_trajectory_is_in_si_units_and_has_time_only_with_rate():
    frame = build_trajectory(T, 1000 * T, clock=False)
    (trajectory,) = robotally.read(frame, units={"ee": "mm"}).iter_trajectories()
    assert trajectory.ee[:, 0] == pytest.approx(T)
    assert trajectory.t is trajectory.joints is trajectory.gripper is None
    (trajectory,) = robotally.read(frame, rate=20).iter_trajectories()
    assert trajectory.t == pytest.approx(T)


def test_trajectory_omits_last_row_after_reset():
    (trajectory,) = robotally.read(build_trajectory(T, np.append(T[:-1], 0))).iter_trajectories()
    assert trajectory.ee[:, 0] == pytest.approx(T[:-1])


def test_signal_with_own_clock_is_interpolated_onto_arm_clock():
    episodes = robotally.read(build_trajectory(T, T, gripper=0.0))
    (source,), index = episodes.sources, np.array([0])
    batches = [
        Batch(index, np.array([0, 2]), {"gripper": [np.array([0.0, 4.0])]}, np.array([5.0, 7.0])),
        Batch(index, np.array([0, 41]), {"ee": [T, T, T]}, T + 5),
    ]
    (trajectory,) = assemble_trajectories(episodes.table, [(source, index, b) for b in batches])
    assert np.array([trajectory.t, trajectory.gripper]) == pytest.approx(np.array([T, 2 * T]))
