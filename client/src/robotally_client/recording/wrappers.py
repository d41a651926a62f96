"""Gymnasium wrappers that record every episode."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from robotally_client.errors import InputError, import_extra
from robotally_client.recording.episode_tracker import EpisodeTracker
from robotally_client.recording.probe import (
    EnvironmentProbe,
    Info,
    SignalsFunction,
    SuccessFunction,
    compute_rate,
)
from robotally_client.recording.recorder import Recorder

if TYPE_CHECKING:
    import gymnasium as gym
else:
    gym = import_extra("gymnasium", "sim")


class RecordEpisodes(gym.Wrapper[Any, Any, Any, Any]):
    """Records each episode of an environment, up to its first success.

    Args:
        env: The environment.
        folder: The output directory.
        rate: The control rate in Hz. Defaults to the environment's.
        signals: Maps (observation, info) to a dict with any of `ee`, `joints`, `fingers` and
            `gripper`. Defaults to automatic detection.
        success: Maps (observation, info) to the success flag. Defaults to automatic detection.
        **fields: Fields of every episode. Changes to `self.fields` apply from the next reset.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        folder: str | Path,
        *,
        rate: float | None = None,
        signals: SignalsFunction | None = None,
        success: SuccessFunction | None = None,
        **fields: object,
    ) -> None:
        if isinstance(env, gym.vector.VectorEnv):
            raise InputError(
                "env is a vector environment.",
                "Use RecordVectorEpisodes.",
                code="vector_environment",
            )
        super().__init__(env)
        self._recorder = Recorder(folder, rate=rate)
        probe = EnvironmentProbe(env, signals, success)
        self._tracker = EpisodeTracker(self._recorder, probe, fields)
        self.fields = self._tracker.fields
        self._action_shape = _get_action_shape(env)
        self._autoreset_wrappers = [
            wrapper
            for wrapper in _iter_wrappers(env)
            if isinstance(wrapper, gym.wrappers.Autoreset)
        ]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._tracker.truncate_episode()
        try:
            observation, info = self.env.reset(seed=seed, options=options)
        except Exception as error:
            self._tracker.record_error(error, during_reset=True)
            raise
        self._tracker.record_reset(observation, info, seed)
        return observation, info

    def step(self, action: Any) -> Any:
        is_autoreset = any(wrapper.autoreset for wrapper in self._autoreset_wrappers)
        recorded_action = _copy_action(action, self._action_shape)
        try:
            result = self.env.step(action)
        except Exception as error:
            self._tracker.record_error(error, during_reset=is_autoreset)
            raise
        observation, _, terminated, truncated, info = result
        if is_autoreset:
            self._tracker.record_reset(observation, info)
        else:
            self._tracker.record_step(observation, info, terminated, truncated, recorded_action)
        return result

    def finish_episode(self) -> None:
        """Record the running episode as a timeout, as the next reset would."""
        self._tracker.truncate_episode()

    def close(self) -> None:
        self._tracker.close()
        self._recorder.close()
        self.env.close()


class RecordVectorEpisodes(gym.vector.VectorWrapper):
    """`RecordEpisodes` for a vector environment in any autoreset mode, with the same parameters."""

    def __init__(
        self,
        env: gym.vector.VectorEnv,
        folder: str | Path,
        *,
        rate: float | None = None,
        signals: SignalsFunction | None = None,
        success: SuccessFunction | None = None,
        **fields: object,
    ) -> None:
        super().__init__(env)
        base_env = env.unwrapped
        self._recorder = Recorder(folder, rate=rate)
        self._trackers: list[EpisodeTracker] = []
        self._episode_ended = np.zeros(env.num_envs, bool)
        self._action_shape = _get_action_shape(env)
        if isinstance(base_env, gym.vector.SyncVectorEnv):
            # Only a wrapper on the sub-environment can read the simulator before its autoreset.
            base_env.envs = [
                RecordEpisodes(
                    sub_env, folder, rate=rate, signals=signals, success=success, **fields
                )
                for sub_env in base_env.envs
            ]
            return
        if isinstance(base_env, gym.vector.AsyncVectorEnv):
            if signals is None and any(
                any(base_env.call("has_wrapper_attr", name)) for name in ("tcp_center", "robots")
            ):
                raise InputError(
                    "The simulators of env run in other processes, where they cannot be read.",
                    "Apply RecordEpisodes in each environment's factory, or use a SyncVectorEnv.",
                    code="simulator_in_subprocess",
                )
            self._recorder.rate = rate or _get_common_rate(base_env)
        mode = env.metadata.get("autoreset_mode", gym.vector.AutoresetMode.NEXT_STEP)
        self._autoreset_mode = gym.vector.AutoresetMode(mode)
        probe = EnvironmentProbe(base_env, signals, success)
        self._trackers = [
            EpisodeTracker(self._recorder, probe, fields) for _ in range(env.num_envs)
        ]

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        reset_mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, infos = self.env.reset(seed=seed, options=options)
        for index, tracker in enumerate(self._trackers):
            if reset_mask[index]:
                env_seed = seed + index if isinstance(seed, int) else seed and seed[index]
                observation = _select_observation(observations, index)
                tracker.record_reset(observation, _select_info(infos, index), env_seed)
                self._episode_ended[index] = False
        return observations, infos

    def step(self, actions: Any) -> Any:
        recorded = _copy_action(actions, self._action_shape) if self._trackers else None
        result = self.env.step(actions)
        observations, _, terminations, truncations, infos = result
        for index, tracker in enumerate(self._trackers):
            observation, info = _select_observation(observations, index), _select_info(infos, index)
            terminated, truncated = bool(terminations[index]), bool(truncations[index])
            mode, action = self._autoreset_mode, None if recorded is None else recorded[index]
            if self._episode_ended[index] and mode is gym.vector.AutoresetMode.NEXT_STEP:
                tracker.record_reset(observation, info)
            elif (terminated or truncated) and mode is gym.vector.AutoresetMode.SAME_STEP:
                final_observation = info.get("final_obs", info.get("final_observation"))
                final_info = info.get("final_info", {})
                tracker.record_step(final_observation, final_info, terminated, truncated, action)
                tracker.record_reset(observation, info)
            else:
                tracker.record_step(observation, info, terminated, truncated, action)
            self._episode_ended[index] = terminated or truncated
        return result

    def close(self, **kwargs: Any) -> None:
        for tracker in self._trackers:
            tracker.close()
        self._recorder.close()
        self.env.close(**kwargs)


def _get_action_shape(env: Any) -> tuple[int, ...] | None:
    """Return the shape of a continuous action space. Other actions are not recorded."""
    space = getattr(env, "action_space", None)
    return space.shape if isinstance(space, gym.spaces.Box) else None


def _copy_action(action: Any, shape: tuple[int, ...] | None) -> Any:
    """Copy an array of the expected `shape`, since an environment may clip it in place."""
    if shape is None or not isinstance(action, (np.ndarray, list)):
        return None
    copy = np.array(action)
    return copy if copy.shape == shape else None


def _iter_wrappers(env: Any) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _get_common_rate(envs: gym.vector.AsyncVectorEnv) -> float | None:
    """Return the control rate in Hz if all sub-environments have the same `dt`."""
    step_durations = set(envs.get_attr("dt")) if all(envs.call("has_wrapper_attr", "dt")) else set()
    return compute_rate(step_durations.pop()) if len(step_durations) == 1 else None


def _select_observation(batch: Any, index: int) -> Any:
    """Return the observation of the sub-environment `index`."""
    if isinstance(batch, Mapping):
        return {key: _select_observation(values, index) for key, values in batch.items()}
    if isinstance(batch, tuple):
        return tuple(_select_observation(values, index) for values in batch)
    return batch[index]


def _select_info(infos: Info | Sequence[Info], index: int) -> Info:
    """Return the info of the sub-environment `index`.

    `infos` is either one dict per sub-environment, as `DictInfoToList` returns it, or a dict of
    arrays in which the mask `_key` marks the sub-environments that reported `key`.
    """
    if not isinstance(infos, Mapping):
        return infos[index]
    return {
        key: _select_info(values, index) if isinstance(values, Mapping) else values[index]
        for key, values in infos.items()
        if not key.startswith("_")
        and (f"_{key}" not in infos or infos[f"_{key}"][index])
        and (isinstance(values, (Mapping, list, tuple)) or np.ndim(values))
    }
