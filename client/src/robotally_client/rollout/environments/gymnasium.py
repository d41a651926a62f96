"""The adapter of any Gymnasium environment, which the other simulators' adapters extend."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from robotally_client.errors import InputError, import_extra
from robotally_client.recording.probe import EnvironmentProbe, Info
from robotally_client.rollout.imports import import_object
from robotally_client.rollout.specs import PHYSICAL_PERTURBATIONS, EnvironmentSpec, TaskSpec
from robotally_client.text import format_list


class Displacement(NamedTuple):
    """A physical perturbation: a distance in a random direction."""

    distance_m: float
    rng: np.random.Generator


class InitialState(NamedTuple):
    """Identifies an initial state and its physical perturbations."""

    episode_index: int
    condition_seed: int
    episode_seed: int
    displacements: Mapping[str, Displacement]  # by the names in PHYSICAL_PERTURBATIONS


class Environment:
    """The environment of one task. No episode may depend on earlier episodes.

    Attributes:
        env: The simulator's own environment.
        instruction: The unperturbed language instruction.
        step_limit: The study's `max_steps`, else the simulator's limit, else None.
        rate: The control rate, in Hz.
        hold_action: The action that keeps the robot stationary; "last" repeats a component.
        video_cameras: The camera of videos, in a study that has no `cameras`.
    """

    hold_action: Sequence[float | str] | None = None
    video_cameras: Sequence[str] = ()

    def __init__(self, spec: EnvironmentSpec, task_name: str, task: TaskSpec) -> None:
        self.instruction = task_name
        self.step_limit: int | None = None
        self.env = self._create_env(spec, task)
        self.probe = EnvironmentProbe(self.env)
        self.instruction = task.instruction or self.instruction
        self.step_limit = spec.max_steps or self.step_limit
        self.hold_action = spec.hold or self.hold_action
        self.rate = spec.rate or self.probe.rate or 0.0
        if not self.rate:
            raise InputError(
                f"The task {task_name} declares no control rate.",
                "Add rate = HZ to [environment].",
                code="no_control_rate",
                values={"task": task_name},
            )
        if self.hold_action is not None and (len(self.hold_action),) != self.action_shape:
            raise InputError(
                f"hold has {len(self.hold_action)} values; actions have shape {self.action_shape}.",
                "Give one value for each component of an action.",
                code="invalid_hold_action",
            )

    @classmethod
    def get_task_labels(
        cls, spec: EnvironmentSpec, tasks: Mapping[str, TaskSpec]
    ) -> dict[str, str]:
        """Return the recorded label of each task. Raise an `InputError` for an unknown task."""
        gym = import_extra("gymnasium", "sim")
        for task in tasks.values():
            if _is_import_path(task):
                import_object(str(task.id))
            elif ":" not in str(task.id):
                try:
                    gym.spec(str(task.id))
                except gym.error.Error as error:
                    raise InputError(
                        str(error),
                        'For an unregistered environment, write "module:Class".',
                        code="unknown_task",
                        values={"task": task.id},
                    ) from error
        return {name: name for name in tasks}

    @property
    def action_shape(self) -> tuple[int, ...] | None:
        """None if actions are not float arrays; such actions are passed on without validation."""
        space = self.env.action_space
        return space.shape if space.dtype is not None and space.dtype.kind == "f" else None

    @property
    def physics(self) -> tuple[Any, Any]:
        """MuJoCo's `MjModel` and `MjData`."""
        unwrapped = self.env.unwrapped
        if not hasattr(unwrapped, "model") or not hasattr(unwrapped, "data"):
            raise InputError(
                "cameras needs a MuJoCo environment.", "Remove cameras.", code="cameras_unsupported"
            )
        return unwrapped.model, unwrapped.data

    def check_perturbations(self, perturbations: set[str]) -> None:
        """Raise an `InputError` if one of `perturbations` would have no effect."""
        if "latency_ms" in perturbations and self.hold_action is None:
            raise InputError(
                "latency_ms needs the action that keeps the robot stationary.",
                'Add it to [environment]; "last" repeats a value: hold = [0, 0, 0, "last"].',
                code="missing_hold_action",
            )
        requested = perturbations.intersection(PHYSICAL_PERTURBATIONS)
        if unsupported := sorted(requested.difference(self._supported_perturbations)):
            raise InputError(
                f"This environment cannot apply {format_list(unsupported)}.",
                'List it in metadata["perturbations"], and read it from reset\'s options.',
                code="unsupported_perturbation",
                values={"perturbations": unsupported},
            )

    def get_start_label(self, state: InitialState) -> str:
        """Return the episode's field `start`, which is equal for equal unperturbed states."""
        return f"{state.condition_seed}:{state.episode_index}"

    def reset(self, state: InitialState) -> tuple[Any, Info]:
        """Reset to `state`, and return the observation and the info."""
        options = {name: distance_m for name, (distance_m, _) in state.displacements.items()}
        observation, info = self.env.reset(seed=state.episode_seed, options=options or None)
        return observation, info

    def step(self, action: Any) -> tuple[Any, bool, bool, Info]:
        """Apply `action`, and return the observation, terminated, truncated and the info."""
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, terminated, truncated, info

    def orient_image(self, image: Any) -> Any:
        """Convert an upright `image` to the orientation of the simulator's own observations."""
        return image

    @property
    def _supported_perturbations(self) -> Sequence[str]:
        return tuple(self.env.metadata.get("perturbations", ()))

    def _create_env(self, spec: EnvironmentSpec, task: TaskSpec) -> Any:
        if _is_import_path(task):
            return import_object(str(task.id))(**task.options)
        # Disable the registered step limit, which could be lower than the study's.
        limit = {"max_episode_steps": -1} if spec.timer or spec.max_steps else {}
        env = import_extra("gymnasium", "sim").make(str(task.id), **limit, **task.options)
        self.step_limit = env.spec.max_episode_steps
        return env


def sample_direction(rng: np.random.Generator, dimension_count: int) -> Any:
    """Return a uniform random unit vector, shape (3,). Its z is 0 if `dimension_count` is 2."""
    vector = np.pad(rng.standard_normal(dimension_count), (0, 3 - dimension_count))
    return vector / np.linalg.norm(vector)


def _is_import_path(task: TaskSpec) -> bool:
    """Distinguish "module:Class" from Gymnasium's registry syntax, "module:Name-v0"."""
    return str(task.id).partition(":")[2].isidentifier()
