"""Convert the resets and steps of one environment into episodes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from robotally_client.recording.episode import Episode
from robotally_client.recording.outcome_tracker import OutcomeTracker
from robotally_client.recording.probe import EnvironmentProbe, Info, compute_rate
from robotally_client.recording.recorder import Recorder


class EpisodeTracker:
    """Starts an episode at the first step after a reset, and finishes it at its first success."""

    def __init__(
        self, recorder: Recorder, probe: EnvironmentProbe, fields: Mapping[str, object]
    ) -> None:
        self.fields = dict(fields)
        self._recorder, self._probe = recorder, probe
        self._episode: Episode | None = None
        self._initial_signals: dict[str, Any] | None = None  # set from a reset to the next step
        self._episode_fields: dict[str, object] = {}
        self._outcome = OutcomeTracker({})
        self._previous_time: float | None = None
        self._step_count = 0
        self._min_truncation_steps = math.inf  # the shortest episode that the caller truncated

    def record_reset(self, observation: Any, info: Info, seed: int | None = None) -> None:
        """Truncate the running episode, and keep the initial state of the next one."""
        self.truncate_episode()
        signals = self._probe.read_signals(observation, info)
        self._initial_signals = {name: np.array(values) for name, values in signals.items()}
        self._outcome, self._step_count = OutcomeTracker(info), 0
        self._previous_time = self._probe.simulation_time
        # MetaWorld ignores the seed, so there it does not identify the initial state.
        start = seed if self._probe.metaworld is None else None
        self._episode_fields = {"task": self._probe.task, "start": start} | self.fields

    def record_step(
        self, observation: Any, info: Info, terminated: bool, truncated: bool, action: Any = None
    ) -> None:
        """Record one step. Steps between the first success and the next reset are ignored."""
        previous_time, time = self._previous_time, self._probe.simulation_time
        step_s = None if time is None or previous_time is None else time - previous_time
        self._previous_time = time
        if self._initial_signals is not None:
            self._start_episode(self._initial_signals, step_s)
        if (episode := self._episode) is None:
            return
        self._step_count += 1
        # An environment that resets itself inside its last step no longer has the final state.
        if not (terminated or truncated) or step_s is None or step_s > 0:
            episode.step(**{"action": action, **self._probe.read_signals(observation, info)})
        self._outcome.record_step(episode, self._probe.read_success(observation, info), info)
        if self._outcome.success or terminated or truncated:
            self._episode = None
            self._outcome.finish_episode(episode, terminated, steps=self._step_count)

    def truncate_episode(self) -> None:
        """Finish the running episode, if there is one, as a timeout."""
        episode, self._episode = self._episode, None
        if episode is not None:
            self._min_truncation_steps = min(self._min_truncation_steps, self._step_count)
            self._outcome.finish_episode(episode, terminated=False)

    def record_error(self, error: Exception, *, during_reset: bool) -> None:
        """Record an exception from the environment as an episode with the outcome `error`."""
        if during_reset:
            self._episode_fields = {"task": self._probe.task} | self.fields
            self._initial_signals = {}
        if self._initial_signals is not None:
            self._start_episode(self._initial_signals, None)
        episode, self._episode = self._episode, None
        if episode is not None:
            episode.record_error(error)

    def close(self) -> None:
        """Count the running episode only if it is as long as one that the caller truncated."""
        if self._step_count >= self._min_truncation_steps:
            self.truncate_episode()

    def _start_episode(self, initial_signals: Mapping[str, Any], step_s: float | None) -> None:
        # Unlike the declared rate, the simulator's clock is correct under an action-repeat wrapper.
        rate = self._recorder.rate or (
            compute_rate(step_s) if step_s and step_s > 0 else self._probe.rate
        )
        self._episode = self._recorder.episode(rate=rate, **self._episode_fields)
        self._episode.step(**initial_signals, initial=True)
        self._initial_signals = None
