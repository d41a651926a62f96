"""Read the signals, the clock and the success flag of a Gymnasium environment."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from robotally_client.fields import STATE_SIGNALS
from robotally_client.libero import parse_task_name

Info: TypeAlias = Mapping[str, Any]
SignalsFunction: TypeAlias = Callable[[Any, Info], Mapping[str, Any]]
SuccessFunction: TypeAlias = Callable[[Any, Info], object]

_ROBOSUITE_KEY_BY_SIGNAL = {
    "ee": "robot0_eef_pos",
    "joints": "robot0_joint_pos",
    "fingers": "robot0_gripper_qpos",
}
_MAX_WRAPPER_DEPTH = 32


class EnvironmentProbe:
    """Reads MetaWorld and robosuite (including LIBERO) environments under any wrappers.

    Other environments provide `ee`, `joints`, `fingers` or `gripper` in the info or observation.

    Attributes:
        metaworld: The unwrapped MetaWorld environment, or None.
        robosuite: The unwrapped robosuite environment, or None.
        read_signals: Maps (observation, info) to signals by name; `signals`, if that is passed.
        read_success: Maps (observation, info) to a success flag or None; `success`, if passed.
    """

    def __init__(
        self,
        env: Any,
        signals: SignalsFunction | None = None,
        success: SuccessFunction | None = None,
    ) -> None:
        self._unwrapped = getattr(env, "unwrapped", env)
        self.metaworld = self._unwrapped if hasattr(type(self._unwrapped), "tcp_center") else None
        self.robosuite = _find_robosuite_env(self._unwrapped)
        self.read_signals = signals or self._read_default_signals
        self.read_success = success or self._read_default_success

    @property
    def task(self) -> str | None:
        """The task name, or None if the environment has none."""
        if self.metaworld is not None:
            from metaworld.env_dict import ALL_V3_ENVIRONMENTS

            name_by_class = {cls: name for name, cls in ALL_V3_ENVIRONMENTS.items()}
            classes = type(self.metaworld).__mro__
            names = (name_by_class[cls] for cls in classes if cls in name_by_class)
            return next(names, classes[0].__name__)
        if self.robosuite is not None:
            bddl_file = Path(getattr(self.robosuite, "bddl_file_name", ""))
            return parse_task_name(bddl_file) or type(self.robosuite).__name__
        return getattr(getattr(self._unwrapped, "spec", None), "id", None)

    @property
    def simulation_time(self) -> float | None:
        """MuJoCo's clock in seconds, or None in other simulators."""
        simulation = self._unwrapped if self.robosuite is None else self.robosuite.sim
        seconds = getattr(getattr(simulation, "data", None), "time", None)
        return seconds if isinstance(seconds, float) else None

    @property
    def rate(self) -> float | None:
        """The control rate in Hz from `control_freq` or `dt`, never from `render_fps`."""
        for env in (self.robosuite, self._unwrapped):
            if frequency := getattr(env, "control_freq", None):
                return float(frequency)
        return compute_rate(step_s) if (step_s := getattr(self._unwrapped, "dt", None)) else None

    @cached_property
    def _metaworld_views(self) -> tuple[Any, ...]:
        """Views of MuJoCo's state. `tcp_center` would look up both sites by name at each step."""
        data = self._unwrapped.data
        fingertips = (data.site(f"{side}EndEffector").xpos for side in ("right", "left"))
        return *fingertips, data.qpos[:7], data.qpos[7:9]

    def _read_default_signals(self, observation: Any, info: Info) -> Mapping[str, Any]:
        if self.metaworld is not None:
            right_tip, left_tip, joints, fingers = self._metaworld_views
            return {"ee": (right_tip + left_tip) / 2.0, "joints": joints, "fingers": fingers}
        if self.robosuite is not None:
            sensors = self.robosuite._observables
            keys = _ROBOSUITE_KEY_BY_SIGNAL.values()
            return _extract_robosuite_signals(
                {key: sensors[key].obs for key in keys if key in sensors}
            )
        observation = observation if isinstance(observation, Mapping) else {}
        named_signals = {
            signal: mapping[signal]
            for mapping in (observation, info)
            for signal in STATE_SIGNALS
            if signal in mapping
        }
        return _extract_robosuite_signals(observation) | named_signals

    def _read_default_success(self, observation: Any, info: Info) -> object:
        flag = info.get("success", info.get("is_success"))
        if flag is None and self.robosuite is not None:
            return self.robosuite._check_success()
        return flag


def compute_rate(step_s: float) -> float:
    """Convert a step duration to Hz, without the rounding error of a simulator's clock."""
    return float(f"{1 / step_s:.9g}")


def _extract_robosuite_signals(observation: Mapping[str, Any]) -> dict[str, Any]:
    signals = {
        signal: observation[key]
        for signal, key in _ROBOSUITE_KEY_BY_SIGNAL.items()
        if key in observation
    }
    if len(signals.get("fingers", ())) != 2:  # other grippers report linkage angles
        signals.pop("fingers", None)
    return signals


def _find_robosuite_env(env: Any) -> Any:
    """Follow the `env` or `_env` attribute of Gymnasium, LIBERO and robosuite wrappers."""
    for _ in range(_MAX_WRAPPER_DEPTH):
        attributes = getattr(env, "__dict__", {})
        if "_observables" in attributes:
            return env
        env = attributes.get("env", attributes.get("_env"))
    return None
