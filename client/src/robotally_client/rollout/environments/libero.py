"""The adapter of LIBERO. It initialises episodes as vla-eval and openpi do."""

import importlib
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from robotally_client.errors import InputError
from robotally_client.recording.probe import Info
from robotally_client.rollout.environments.feasibility import (
    MAX_ATTEMPT_COUNT,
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
from robotally_client.rollout.imports import format_exception
from robotally_client.rollout.specs import PHYSICAL_PERTURBATIONS, EnvironmentSpec, TaskSpec

_SETTLE_STEP_COUNT = 10
_SETTLE_ACTION = [0.0] * 6 + [-1.0]  # stationary, with the gripper open
_IK_STEP_COUNT = 50
_MAX_PLACEMENT_ATTEMPTS = 50
_FREE_JOINT = 0  # mjtJoint.mjJNT_FREE


class LiberoEnvironment(Environment):
    """Episode n starts from LIBERO's initial state n, plus an offset that depends on the seed."""

    hold_action = (0, 0, 0, 0, 0, 0, "last")
    action_shape = (7,)
    video_cameras = ("agentview",)
    _supported_perturbations = PHYSICAL_PERTURBATIONS

    @classmethod
    def get_task_labels(
        cls, spec: EnvironmentSpec, tasks: Mapping[str, TaskSpec]
    ) -> dict[str, str]:
        suite = load_suite(str(spec.suite))
        definitions = {
            name: suite.get_task(_parse_task_index(suite, task)) for name, task in tasks.items()
        }
        # Other harnesses record the instruction, but LIBERO-90's instructions are not unique.
        attribute = "name" if spec.suite == "libero_90" else "language"
        return {
            name: getattr(definition, attribute) if name.isdigit() else name
            for name, definition in definitions.items()
        }

    @property
    def physics(self) -> tuple[Any, Any]:
        return self.env.sim.model._model, self.env.sim.data._data

    def get_start_label(self, state: InitialState) -> str:
        # A stride of half the state count minimises the overlap between seeds 0 and 1.
        stride = len(self._initial_states) // 2 | 1
        offset = state.condition_seed * stride + state.condition_seed // 2
        return str((offset + state.episode_index) % len(self._initial_states))

    def reset(self, state: InitialState) -> tuple[Any, Info]:
        self.env.seed(state.episode_seed)  # Initial states omit the fixtures' random poses.
        self.env.reset()
        robot = self.env.robots[0]
        robot.gripper.current_action = np.zeros(robot.gripper.dof)  # A soft reset keeps it.
        self.env.set_init_state(self._initial_states[int(self.get_start_label(state))])
        if "robot_state" in state.displacements:
            self._displace_hand(*state.displacements["robot_state"])
        for _ in range(_SETTLE_STEP_COUNT):
            observation, *_ = self.env.step(_SETTLE_ACTION)
        if "object_layout" in state.displacements:
            self._displace_objects(*state.displacements["object_layout"])
            observation = self.env.set_init_state(self.env.get_sim_state())
        return observation, {}

    def step(self, action: Any) -> tuple[Any, bool, bool, Info]:
        observation, _, success, _ = self.env.step(action)
        return observation, False, False, {"success": success}

    def orient_image(self, image: Any) -> Any:
        return np.ascontiguousarray(image[::-1])

    def _displace_hand(self, distance_m: float, rng: np.random.Generator) -> None:
        """Translate the hand in a direction that causes no collision."""
        robot = self.env.robots[0]
        qpos, joints = self.env.sim.data.qpos, robot._ref_joint_pos_indexes
        reference, original_angles = self._measure_contacts(), qpos[joints].copy()
        for _ in range(MAX_ATTEMPT_COUNT):
            self._translate_hand(distance_m * sample_direction(rng, 3))
            if not has_deeper_penetration(self._measure_contacts(), reference):
                robot.controller.update_initial_joints(qpos[joints].copy())
                return
            qpos[joints] = original_angles
            self.env.sim.forward()
        raise create_infeasibility_error(self.instruction, "robot_state", distance_m)

    def _translate_hand(self, offset_m: Any) -> None:
        """Move the hand by `offset_m`, shape (3,), by differential inverse kinematics."""
        sim, robot = self.env.sim, self.env.robots[0]
        site, joints = robot.controller.eef_name, robot._ref_joint_pos_indexes
        twist = np.pad(offset_m, (0, 3)) / _IK_STEP_COUNT  # with constant orientation
        for _ in range(_IK_STEP_COUNT):
            rows = [sim.data.get_site_jacp(site), sim.data.get_site_jacr(site)]
            jacobian = np.reshape(rows, (6, -1))[:, robot._ref_joint_vel_indexes]
            sim.data.qpos[joints] += np.linalg.pinv(jacobian, rcond=1e-2) @ twist
            sim.forward()

    def _displace_objects(self, distance_m: float, rng: np.random.Generator) -> None:
        """Translate each free object horizontally, in a direction that preserves all contacts."""
        model, data = self.physics
        reference = self._measure_contacts()
        for address in model.jnt_qposadr[model.jnt_type == _FREE_JOINT]:
            position = data.qpos[address : address + 3]
            original_position = position.copy()
            for _ in range(_MAX_PLACEMENT_ATTEMPTS):
                position[:] = original_position + distance_m * sample_direction(rng, 2)
                contacts = self._measure_contacts()
                has_same_pairs = contacts.keys() == reference.keys()
                if has_same_pairs and not has_deeper_penetration(contacts, reference):
                    break
            else:
                position[:] = original_position

    def _measure_contacts(self) -> Penetrations:
        self.env.sim.forward()
        return measure_penetrations(*self.physics)

    def _create_env(self, spec: EnvironmentSpec, task: TaskSpec) -> Any:
        from unittest.mock import patch

        suite = load_suite(str(spec.suite))
        index = _parse_task_index(suite, task)
        definition = suite.get_task(index)
        # LIBERO's state files contain NumPy arrays, which PyTorch 2.6 rejects by default.
        with patch.dict(os.environ, TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"):
            self._initial_states = suite.get_task_init_states(index)
        self.instruction = definition.language
        bddl_directory = Path(_import_libero("").get_libero_path("bddl_files"))
        return _import_libero(".envs.env_wrapper").ControlEnv(
            bddl_file_name=str(bddl_directory / definition.problem_folder / definition.bddl_file),
            use_camera_obs=False,  # `CameraRig` renders only when the policy is queried.
            has_offscreen_renderer=False,
            hard_reset=False,
            ignore_done=True,
            **task.options,
        )


@cache
def load_suite(name: str) -> Any:
    """Return LIBERO's benchmark object of the suite `name`."""
    return _import_libero(".benchmark").get_benchmark_dict()[name]()


def _import_libero(submodule: str) -> Any:
    try:
        return importlib.import_module(f"libero.libero{submodule}")
    except Exception as error:
        raise InputError(
            f"Cannot import LIBERO: {format_exception(error)}.",
            "Set the study's python to an interpreter in which `import libero.libero.envs` works.",
            code="missing_dependency",
            values={"module": "libero"},
        ) from error


def _parse_task_index(suite: Any, task: TaskSpec) -> int:
    if not str(task.id).isdecimal() or int(str(task.id)) >= suite.n_tasks:
        raise InputError(
            f"This LIBERO suite has no task {task.id!r}.",
            f"Give a task index from 0 to {suite.n_tasks - 1}.",
            code="unknown_task",
            values={"task": task.id},
        )
    return int(str(task.id))
