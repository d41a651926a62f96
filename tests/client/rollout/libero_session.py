"""Compare the LIBERO adapter with stock LIBERO, and record a wrapped episode in argv[1]/wrapped.

It runs in an environment that has LIBERO and the client.
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from bowl_policy import BowlPolicy
from libero.libero import get_libero_path
from libero.libero.envs import OffScreenRenderEnv

from robotally_client import RecordEpisodes
from robotally_client.rollout.cameras import CameraRig
from robotally_client.rollout.environments.gymnasium import Displacement, InitialState
from robotally_client.rollout.environments.libero import LiberoEnvironment, load_suite
from robotally_client.rollout.specs import EnvironmentSpec, TaskSpec

suite = load_suite("libero_spatial")
task = suite.get_task(0)


class StockLibero(gym.Env):
    """LIBERO as vla-eval and openpi initialise it, in a Gymnasium adapter such as LeRobot's."""

    def __init__(self):
        bddl = Path(get_libero_path("bddl_files"), task.problem_folder, task.bddl_file)
        self._env = OffScreenRenderEnv(
            bddl_file_name=str(bddl), camera_heights=64, camera_widths=64
        )

    def reset(self, *, seed=None, options=None):
        self._env.seed(0)
        self._env.reset()
        self._env.set_init_state(suite.get_task_init_states(0)[0])
        return [self._env.step([0] * 6 + [-1])[0] for _ in range(10)][-1], {}

    def step(self, action):
        observation, reward, done, _ = self._env.step(action)
        return observation, reward, done, False, {}


with RecordEpisodes(StockLibero(), Path(sys.argv[1], "wrapped")) as env:
    policy, done = BowlPolicy(), False
    policy.reset()
    observation = stock_observation = env.reset()[0]
    while not done:
        observation, _, done, _, _ = env.step(policy(observation))

spec = EnvironmentSpec(kind="libero", suite="libero_spatial")
environment = LiberoEnvironment(spec, "0", TaskSpec(id=0))
cameras = CameraRig(environment, ["agentview", "robot0_eye_in_hand"], 64)
displacements = {"object_layout": Displacement(0.02, np.random.default_rng(0))}
observation, _ = environment.reset(InitialState(0, 0, 0, displacements))
for name in ("akita_black_bowl_1_pos", "plate_1_pos"):
    assert abs(np.linalg.norm(observation[name] - stock_observation[name]) - 0.02) < 0.001

# With these seeds the first sampled direction ends among the objects.
for seed in (6, 7):
    displacements = {"robot_state": Displacement(0.35, np.random.default_rng(seed))}
    observation, _ = environment.reset(InitialState(0, 0, 0, displacements))
    for name in (key for key in observation if key.endswith(("_1_pos", "_2_pos"))):
        np.testing.assert_allclose(observation[name], stock_observation[name], atol=0.001)

environment.reset(InitialState(0, 0, 0, {}))
baseline_images = cameras.render_images()
for name, image in baseline_images.items():
    assert np.abs(image.astype(int) - stock_observation[name]).mean() < 1, name
state = environment.env.get_sim_state()
for name, strength in {"camera_pose": 15, "lighting": 0.6, "background": 0.8}.items():
    cameras.perturb_appearance({name: strength}, {name: np.random.default_rng(0)})
    image = cameras.render_images()["agentview_image"]
    assert np.abs(image.astype(int) - baseline_images["agentview_image"]).mean() > 5, name
    np.testing.assert_array_equal(environment.env.get_sim_state(), state)
    cameras.restore_appearance()
cameras.close()
