"""Gymnasium environments in an importable module, so that a forkserver child can unpickle them."""

import gymnasium as gym
import numpy as np


class CountingEnv(gym.Env):
    """Terminates after `episode_length` steps, with success if that is odd. Action 1 raises.

    The observation is one array that is updated in place.
    """

    dt = 0.1
    action_space = gym.spaces.Discrete(2)
    observation_space = gym.spaces.Dict(ee=gym.spaces.Box(0, 99, (3,), np.float64))

    def __init__(self, episode_length=3):
        self.episode_length, self.position = episode_length, np.zeros(3)

    def reset(self, *, seed=None, options=None):
        self.position = np.zeros(3)
        return {"ee": self.position}, {}

    def step(self, action):
        if action:
            raise RuntimeError("simulated failure")
        self.position += 1
        terminated = bool(self.position[0] == self.episode_length)
        info = {"success": terminated and self.episode_length % 2 == 1}
        return {"ee": self.position}, 0, terminated, False, info
