"""The adapter of MetaWorld's 50 tasks, with the goal in the observation."""

import difflib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from robotally_client.errors import InputError, import_extra
from robotally_client.recording.probe import Info
from robotally_client.rollout.environments.feasibility import (
    MAX_ATTEMPT_COUNT,
    POSITION_TOLERANCE_M,
    Penetrations,
    create_infeasibility_error,
    has_deeper_penetration,
    measure_penetrations,
)
from robotally_client.rollout.environments.gymnasium import (
    Environment,
    InitialState,
    sample_direction,
)
from robotally_client.rollout.specs import PHYSICAL_PERTURBATIONS, EnvironmentSpec, TaskSpec
from robotally_client.text import format_list

_OBJECT_XY, _GOAL_XY = slice(4, 6), slice(36, 38)  # in an observation
# Positions of a layout that must not move, because the rest of the scene would not follow.
_FIXED_POSITION_INDICES = {
    "hand-insert-v3": 1,  # the goal, which lies in the table's hole
    "plate-slide-back-side-v3": 0,  # the cage, in front of which the puck starts
}


class _StateSummary(NamedTuple):
    """The properties of an initial state that a perturbation must not worsen."""

    penetrations: Penetrations
    reach_excess_m: Any  # of the object and the goal beyond the hand's horizontal range; shape (2,)
    is_solved: bool

    def is_feasible(self, reference: "_StateSummary") -> bool:
        return not (
            has_deeper_penetration(self.penetrations, reference.penetrations)
            or any(self.reach_excess_m > reference.reach_excess_m + POSITION_TOLERANCE_M)
            or (self.is_solved and not reference.is_solved)
        )


class MetaWorldEnvironment(Environment):
    """MetaWorld ignores the seed of `reset`.

    Its initial state is a layout: the vector `_last_rand_vec` of one or two 3-D positions, from
    which each task places its objects and its goal.
    """

    hold_action = (0, 0, 0, "last")
    video_cameras = ("corner4",)
    _supported_perturbations = PHYSICAL_PERTURBATIONS

    @classmethod
    def get_task_labels(
        cls, spec: EnvironmentSpec, tasks: Mapping[str, TaskSpec]
    ) -> dict[str, str]:
        known_ids = import_extra("metaworld.env_dict", "sim").ALL_V3_ENVIRONMENTS
        for task in tasks.values():
            if task.id not in known_ids:
                similar_ids = difflib.get_close_matches(str(task.id), known_ids, 3, 0)
                raise InputError(
                    f"MetaWorld has no task {task.id!r}.",
                    f"The most similar are {format_list(similar_ids)}.",
                    code="unknown_task",
                    values={"task": task.id},
                )
        return {name: name for name in tasks}

    def reset(self, state: InitialState) -> tuple[Any, Info]:
        env = self.env
        env.seed(state.episode_seed)
        env.hand_init_pos = self._default_hand_position.copy()
        self._shift_cage(np.zeros(3))
        self._sample_layout(partial(type(env)._get_state_rand_vec, env))
        baseline_layout = env._last_rand_vec.copy()
        observation, info = self._reset_simulator()
        perturbations: dict[str, Callable[[float, np.random.Generator], None]] = {
            "object_layout": partial(self._displace_layout, baseline_layout),
            "robot_state": self._displace_hand,
        }
        for name, (distance_m, rng) in state.displacements.items():
            reference = self._inspect_state(observation)
            for _ in range(MAX_ATTEMPT_COUNT):
                perturbations[name](distance_m, rng)
                observation, info = self._reset_simulator()
                if self._inspect_state(observation).is_feasible(reference):
                    break
            else:
                raise create_infeasibility_error(self._task_id, name, distance_m)
        return observation, info

    def _reset_simulator(self) -> tuple[Any, Info]:
        with self._skip_hand_settling():
            observation, info = self.env.reset()
        return observation, info

    def _inspect_state(self, observation: Any) -> _StateSummary:
        env = self.env
        positions = np.array([observation[_OBJECT_XY], observation[_GOAL_XY]])
        nearest_reachable = positions.clip(env.mocap_low[:2], env.mocap_high[:2])
        try:
            is_solved = bool(env.evaluate_state(observation, np.zeros(4))[1]["success"])
        except ValueError:  # A reward function rejects a start within the radius of its target.
            is_solved = True
        return _StateSummary(
            measure_penetrations(env.model, env.data),
            np.linalg.norm(positions - nearest_reachable, axis=1),
            is_solved,
        )

    def _displace_layout(self, layout: Any, distance_m: float, rng: np.random.Generator) -> None:
        """Translate each movable position of `layout` horizontally, in its own direction."""
        positions = layout.reshape(-1, 3)
        distances = np.full(len(positions), distance_m)
        if self._task_id in _FIXED_POSITION_INDICES:
            distances[_FIXED_POSITION_INDICES[self._task_id]] = 0
        self._sample_layout(
            lambda: np.ravel(positions + [d * sample_direction(rng, 2) for d in distances])
        )
        self._shift_cage(self.env._last_rand_vec[-3:] - layout[-3:])

    def _displace_hand(self, distance_m: float, rng: np.random.Generator) -> None:
        position = self._default_hand_position + distance_m * sample_direction(rng, 3)
        self.env.hand_init_pos = position.clip(self.env.mocap_low, self.env.mocap_high)

    def _shift_cage(self, goal_offset: Any) -> None:
        """Keep the goal of plate-slide-side inside its cage, which that task never moves."""
        if self._cage_position is not None:
            self.env.model.body("puck_goal").pos = self._cage_position + goal_offset

    @contextmanager
    def _skip_hand_settling(self) -> Iterator[None]:
        """Skip the simulation in the next `_reset_hand`, which dominates `reset_model`'s time.

        Sampling does not depend on it, and `reset` calls `reset_model` twice and discards the
        physics of the first call.
        """
        env = self.env

        def reset_hand_without_settling() -> None:
            del env._reset_hand
            env._reset_hand(0)

        env._reset_hand = reset_hand_without_settling
        try:
            yield
        finally:
            vars(env).pop("_reset_hand", None)

    def _sample_layout(self, propose_layout: Callable[[], Any]) -> None:
        """Freeze the first result of `propose_layout` that the task's rejection sampler accepts."""
        env = self.env

        def get_next_layout() -> Any:
            env._last_rand_vec = propose_layout()
            return env._last_rand_vec.copy()

        env._freeze_rand_vec = False
        env._get_state_rand_vec = get_next_layout
        try:
            with self._skip_hand_settling():
                env.reset_model()
        finally:
            del env._get_state_rand_vec
            env._freeze_rand_vec = True

    def _create_env(self, spec: EnvironmentSpec, task: TaskSpec) -> Any:
        env = import_extra("metaworld.env_dict", "sim").ALL_V3_ENVIRONMENTS[task.id](**task.options)
        # The effect of `set_task`, without the 50 resets that generate MetaWorld's `Task` objects.
        env._set_task_called = env.seeded_rand_vec = True
        env._partially_observable = False
        del env.sawyer_observation_space
        # `step` clips observations to this space, whose goal bounds cover only unperturbed goals.
        env.sawyer_observation_space.low[-3:] = -np.inf
        env.sawyer_observation_space.high[-3:] = np.inf
        self._task_id = str(task.id)
        has_static_cage = self._task_id == "plate-slide-side-v3"
        self._cage_position = env.model.body("puck_goal").pos.copy() if has_static_cage else None
        self.step_limit, env.max_path_length = env.max_path_length, sys.maxsize
        self.instruction = self._task_id.removesuffix("-v3").replace("-", " ")
        self._default_hand_position = np.array(env.hand_init_pos, np.float64)
        return env
