import pickle

import mujoco
import numpy as np
import polars as pl
import pytest
from metaworld.env_dict import ALL_V3_ENVIRONMENTS
from metaworld.types import Task
from support.diagnostics import raises_input_error
from support.studies import EXAMPLES_DIRECTORY

import robotally
from robotally.runner.run import record_study
from robotally_client.rollout.environments import metaworld
from robotally_client.rollout.environments.gymnasium import Displacement, InitialState
from robotally_client.rollout.environments.metaworld import MetaWorldEnvironment
from robotally_client.rollout.experts import MetaWorldExpert
from robotally_client.rollout.specs import EnvironmentSpec, TaskSpec

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

QUICK_TASKS = ("pick-place-v3", "drawer-open-v3", "peg-insert-side-v3", "box-close-v3")
ALL_TASKS = [
    pytest.param(task, marks=() if task in QUICK_TASKS else pytest.mark.slow)
    for task in ALL_V3_ENVIRONMENTS
]


def create_environment(task):
    return MetaWorldEnvironment(EnvironmentSpec(kind="metaworld"), task, TaskSpec(id=task))


def create_state(seed, **distances):
    displacements = {
        name: Displacement(distance, np.random.default_rng(seed))
        for name, distance in distances.items()
    }
    return InitialState(0, 0, seed, displacements)


def collect_observations(environment, state, step_count=8):
    first, _ = environment.reset(state)
    return np.array([first, *(environment.step(np.ones(4))[0] for _ in range(step_count))])


@pytest.mark.parametrize("task", ALL_TASKS)
def test_baseline_matches_stock_metaworld_after_a_perturbed_episode(task):
    environment = create_environment(task)
    collect_observations(environment, create_state(2, object_layout=0.05, robot_state=0.05))
    actual = collect_observations(environment, create_state(1))
    stock = type(environment.env)()
    data = {"rand_vec": environment.env._last_rand_vec, "partially_observable": False}
    stock.set_task(Task(task, pickle.dumps({**data, "env_cls": type(stock)})))
    expected = [stock.reset()[0], *(stock.step(np.ones(4))[0] for _ in range(8))]
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(
    ("distances", "expected"),
    [({"object_layout": 0.03}, [0, 0.03, 0.03]), ({"robot_state": 0.04}, [0.04, 0, 0])],
)
def test_physical_perturbation_displaces_only_its_targets(distances, expected):
    environment = create_environment("pick-place-v3")
    baseline, _ = environment.reset(create_state(1))
    change = environment.reset(create_state(1, **distances))[0] - baseline
    hand_object_goal = np.linalg.norm([change[:3], change[4:7], change[-3:]], axis=1)
    assert hand_object_goal == pytest.approx(expected, abs=0.002)


@pytest.mark.parametrize("task", ALL_TASKS)
def test_perturbed_episode_shows_the_true_goal_and_ignores_history(task):
    environment = create_environment(task)
    runs = []
    for seed in (0, 1, 2, 0):
        state = create_state(seed, object_layout=0.1, robot_state=0.05)
        runs.append(collect_observations(environment, state, step_count=2))
        np.testing.assert_allclose(runs[-1][-1, -3:], environment.env._target_pos, atol=1e-12)
    np.testing.assert_array_equal(runs[0], runs[-1])


def test_expert_reaches_goals_outside_the_goal_space():
    environment, expert = create_environment("reach-v3"), MetaWorldExpert()
    expert.reset("reach-v3")
    goal_space, max_excess = environment.env.goal_space, 0
    for seed in range(6):
        observation, _ = environment.reset(create_state(seed, object_layout=0.1))
        goal = observation[-3:]
        max_excess = max(max_excess, *abs(goal - goal.clip(goal_space.low, goal_space.high)))
        for _ in range(100):
            observation, _, _, info = environment.step(expert(observation))
        assert info["success"]
    assert max_excess > 0.05, "the task's success radius"


def iter_layouts(task, distance):
    """Yield the simulator and the first observation of several perturbed episodes."""
    environment = create_environment(task)
    for seed in range(8):
        yield environment.env, environment.reset(create_state(seed, object_layout=distance))[0]


def test_object_does_not_start_inside_the_wall_of_its_bin():
    for env, _ in iter_layouts("bin-picking-v3", 0.1):
        mujoco.mj_forward(env.model, env.data)
        assert min(env.data.contact.dist, default=0) > -0.01


def test_object_stays_within_reach():
    for env, observation in iter_layouts("hammer-v3", 0.1):
        assert observation[5] > env.mocap_low[1] - 0.003


def test_task_does_not_start_solved():
    for env, _ in iter_layouts("plate-slide-back-v3", 0.15):
        assert not env.step(np.zeros(4))[-1]["success"]


def test_goal_stays_in_the_hole_of_the_table():
    for env, observation in iter_layouts("hand-insert-v3", 0.1):
        assert env.goal_space.contains(observation[-3:])


def test_goal_stays_in_its_cage():
    for env, observation in iter_layouts("plate-slide-side-v3", 0.1):
        assert abs(observation[-3:] - env.data.body("puck_goal").xpos).max() < 0.061


def test_puck_keeps_its_position_relative_to_its_cage():
    for env, _ in iter_layouts("plate-slide-back-side-v3", 0.1):
        assert env.data.body("puck_goal").xpos == pytest.approx([-0.25, 0.6, 0])


def test_infeasible_displacement_is_rejected(monkeypatch):
    monkeypatch.setattr(metaworld, "MAX_ATTEMPT_COUNT", 10)
    with raises_input_error("infeasible_perturbation"):
        create_environment("pick-out-of-hole-v3").reset(create_state(0, object_layout=0.5))


@pytest.mark.slow
def test_example_study_detects_noise_in_jerk_and_no_effect_of_reseeding(tmp_path):
    directory = record_study(EXAMPLES_DIRECTORY / "metaworld.toml", tmp_path, None, None)
    shifts = robotally.robustness(robotally.read(directory))["shifts"]
    jerk = shifts.filter(pl.col("metric") == "jerk_mean").rows_by_key("condition", named=True)
    (noise,), (reseeded,) = jerk["noise"], jerk["reseeded"]
    assert noise["change_pct_low"] > 0
    assert noise["tasks_increased"] >= 4
    assert reseeded["change_pct_low"] < 0 < reseeded["change_pct_high"]
    assert reseeded["tasks_increased"] == 0
