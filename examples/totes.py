"""A minimal multi-item environment and its policy: a template for your own."""

from typing import ClassVar

import gymnasium as gym
import numpy as np

SPEED = 0.1  # m/s for an action of 1
GRASP_RADIUS = 0.02  # m


class Totes(gym.Env):
    """A gripper carries items from one tote to another. Actions: velocity, and 1 to close."""

    metadata: ClassVar = {"perturbations": ["object_layout"]}
    dt = 0.05
    action_space = gym.spaces.Box(-1, 1, (4,), np.float64)
    observation_space = gym.spaces.Box(-np.inf, np.inf, (10,), np.float64)

    def __init__(self, items=6, distance=0.4):
        self.item_count, self.goal = items, np.array([distance, 0, 0])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.items = self.np_random.uniform(-0.1, 0.1, (self.item_count, 3)) * [1, 1, 0]
        self.items[:, 1] += (options or {}).get("object_layout", 0)
        self.hand, self.holding, self.moved_count = np.array([0, 0, 0.2]), False, 0
        return self._get_observation(), {"items_total": self.item_count, **self._get_info()}

    def step(self, action):
        velocity_gain = self.np_random.normal(1, 0.05, 3)
        self.hand = self.hand + SPEED * self.dt * velocity_gain * np.clip(action[:3], -1, 1)
        if self.holding:
            self.items[self.moved_count] = self.hand
        self.holding = action[3] > 0 and self._is_near(self.items[self.moved_count], self.hand)
        self.moved_count += not self.holding and self._is_near(
            self.items[self.moved_count], self.goal
        )
        return (
            self._get_observation(),
            0.0,
            self.moved_count == self.item_count,
            False,
            self._get_info(),
        )

    def _is_near(self, position, target):
        return bool(np.linalg.norm(position - target) < GRASP_RADIUS)

    def _get_observation(self):
        item = self.items[min(self.moved_count, self.item_count - 1)]
        return np.concatenate([self.hand, item, self.goal, [self.holding]])

    def _get_info(self):
        fingers = np.full(2, 0.01 if self.holding else 0.04)
        return {"ee": self.hand, "fingers": fingers, "items_moved": self.moved_count}


def picker(observation):
    """Return a chunk of five actions towards the next item or, if one is held, the goal."""
    hand, item, goal = observation[:9].reshape(3, 3)
    holding = observation[9] > 0.5
    displacement = (goal if holding else item) - hand
    arrived = np.linalg.norm(displacement) < GRASP_RADIUS / 2
    velocity = displacement / (5 * SPEED * Totes.dt)
    velocity /= max(1, np.linalg.norm(velocity))
    return np.tile([*velocity, 1 if holding != arrived else -1], (5, 1))
