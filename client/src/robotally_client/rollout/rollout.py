"""The control loop of one episode."""

import math
import random
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from robotally_client.errors import InputError
from robotally_client.recording.episode import Episode
from robotally_client.recording.outcome_tracker import OutcomeTracker
from robotally_client.recording.probe import Info
from robotally_client.rollout.cameras import CameraRig
from robotally_client.rollout.environments.gymnasium import Displacement, Environment, InitialState
from robotally_client.rollout.observation_perturbations import (
    add_image_noise,
    add_sensor_noise,
    add_typos,
)
from robotally_client.rollout.policies import Policy
from robotally_client.rollout.specs import PHYSICAL_PERTURBATIONS, Job, StudySpec, derive_seed
from robotally_client.rollout.video import VideoEncoder


class Rollout:
    """One job. `set_watchdog` receives the timeout (s) before each policy call, and 0 after it."""

    def __init__(
        self,
        study: StudySpec,
        job: Job,
        environment: Environment,
        cameras: CameraRig | None,
        policy: Policy,
        set_watchdog: Callable[[float], None],
        video: VideoEncoder | None = None,
    ) -> None:
        self._study, self._job = study, job
        self._environment, self._cameras, self._video = environment, cameras, video
        self._policy, self._set_watchdog = policy, set_watchdog
        self._condition = study.conditions[job.condition]
        self._strengths = {
            name: value for name, value in self._condition.strengths.items() if value
        }
        self._rngs = {
            name: np.random.default_rng(derive_seed(study, job, name)) for name in self._strengths
        }
        self._timeout_s = study.policies[job.policy].timeout_s
        self._action_shape = environment.action_shape
        self._query_count = 0
        self._inference_s = 0.0
        self._last_action = np.zeros(self._action_shape or ())

    def record_episode(self, episode: Episode) -> None:
        """Run to the end and finish `episode`. Exceptions of the policy or simulator propagate."""
        environment, probe = self._environment, self._environment.probe
        observation, info = self._reset_environment(episode)
        tracker = OutcomeTracker(info)
        timer = self._study.environment.timer
        if tracker.items_total is not None and not self._study.environment.max_steps:
            timer = timer or "run"
        is_single_item = timer is not None and tracker.items_total is None
        if is_single_item:
            tracker.items_total = 1
        last_step = step_budget = self._compute_step_budget(timer, tracker.items_total, episode)
        episode.step(**probe.read_signals(observation, info), initial=True)
        if self._video is not None:
            self._video.record_step()
        self._call_with_timeout(self._policy.start_episode, self._build_context())
        actions: deque[Any] = deque()
        terminated = truncated = has_success_flag = False
        step_count = 0
        while not (tracker.success or terminated or truncated) and step_count < last_step:
            if not actions:
                actions = self._query_policy(observation)
            self._last_action, chunk_start = actions.popleft()
            # The environment may clip the action in place.
            action = None if self._action_shape is None else self._last_action.copy()
            observation, terminated, truncated, info = environment.step(self._last_action)
            step_count += 1
            signals = probe.read_signals(observation, info)
            episode.step(**{"action": action, "chunk_start": chunk_start, **signals})
            if self._video is not None:
                self._video.record_step()
            success_flag = probe.read_success(observation, info)
            if is_single_item:
                info = {"items_moved": bool(success_flag)}
                has_success_flag |= success_flag is not None
            if tracker.record_step(episode, success_flag, info) and timer == "item":
                last_step = step_count + step_budget
        if is_single_item and not has_success_flag:
            raise InputError(
                f"{self._job.task} reports neither success nor items, so a timer cannot score it.",
                'Put "success" in its info, or use max_steps.',
                code="no_success_signal",
                values={"task": self._job.task},
            )
        inference_ms = 1000 * self._inference_s / self._query_count
        tracker.finish_episode(episode, terminated, inference_ms=f"{inference_ms:.4g}")

    def _reset_environment(self, episode: Episode) -> tuple[Any, Info]:
        seed = derive_seed(self._study, self._job, "start")
        _seed_global_generators(seed)
        displacements = {
            name: Displacement(self._strengths[name], self._rngs[name])
            for name in PHYSICAL_PERTURBATIONS
            if name in self._strengths
        }
        state = InitialState(self._job.episode_index, self._condition.seed, seed, displacements)
        episode.fields["start"] = self._environment.get_start_label(state)
        if self._cameras is not None:
            self._cameras.restore_appearance()
        observation, info = self._environment.reset(state)
        if self._cameras is not None:
            self._cameras.perturb_appearance(self._strengths, self._rngs)
        return observation, info

    def _compute_step_budget(
        self, timer: str | None, item_count: int | None, episode: Episode
    ) -> int:
        """Return the step limit of the episode or, under the item timer, of each item."""
        if item_count is not None:
            episode.fields["items_total"] = int(item_count)
        if timer is None:
            step_limit = self._environment.step_limit or self._study.default_step_limit
            if step_limit is None:
                raise InputError(
                    f"The task {self._job.task} has no step limit.",
                    "Add max_steps or timer to [environment].",
                    code="no_step_limit",
                    values={"task": self._job.task},
                )
            episode.fields["step_limit"] = step_limit
            return step_limit
        default_seconds = self._study.default_seconds_per_item[timer]
        seconds = self._study.environment.seconds_per_item or default_seconds
        episode.fields["timer"] = timer
        if timer == "run":
            seconds = episode.fields["time_limit_s"] = seconds * (item_count or 1)
        return max(1, math.floor(round(seconds * self._environment.rate, 6)))

    def _build_context(self) -> dict[str, Any]:
        """Return the policy's task, instruction and seed, and seed the global generators."""
        instruction, reword = self._environment.instruction, self._condition.reword
        if reword is not None:
            template = reword if isinstance(reword, str) else reword[self._job.task]
            instruction = template.replace("{instruction}", instruction)
        if fraction := self._strengths.get("instruction"):
            instruction = add_typos(instruction, fraction, self._rngs["instruction"])
        seed = derive_seed(self._study, self._job, "policy")
        _seed_global_generators(seed)
        task_id = (
            self._study.tasks[self._job.task].id if self._environment.probe.metaworld else None
        )
        return {"task": task_id or self._job.task, "instruction": instruction, "seed": seed}

    def _query_policy(self, observation: Any) -> deque[Any]:
        """Return the hold actions that simulate latency, followed by the policy's actions.

        Each is paired with whether it starts a chunk, which is None for a hold action.
        """
        policy_input = self._build_policy_input(observation)
        output, seconds = self._call_with_timeout(self._policy.compute_actions, policy_input)
        self._inference_s += seconds
        self._query_count += 1
        chunk = self._validate_actions(output)
        actions: deque[Any] = deque((action, index == 0) for index, action in enumerate(chunk))
        if latency_ms := self._strengths.get("latency_ms"):
            # Round the cumulative delay, so that the mean delay equals `latency_ms`.
            delay_steps = latency_ms * self._environment.rate / 1000
            previous_total = int((self._query_count - 1) * delay_steps + 0.5)
            hold_count = int(self._query_count * delay_steps + 0.5) - previous_total
            pairs = zip(self._environment.hold_action or (), self._last_action, strict=True)
            hold = np.array([last if value == "last" else value for value, last in pairs], float)
            actions.extendleft([(hold, None)] * hold_count)
        return actions

    def _build_policy_input(self, observation: Any) -> Any:
        if sigma := self._strengths.get("sensor_noise"):
            observation = add_sensor_noise(observation, sigma, self._rngs["sensor_noise"])
        if self._cameras is None:
            return observation
        images = self._cameras.render_images()
        if sigma := self._strengths.get("image_noise"):
            rng = self._rngs["image_noise"]
            images = {name: add_image_noise(image, sigma, rng) for name, image in images.items()}
        state = observation if isinstance(observation, Mapping) else {"state": observation}
        return {**state, **images}

    def _call_with_timeout(
        self, function: Callable[[Any], Any], argument: Any
    ) -> tuple[Any, float]:
        """Return `function(argument)` and its duration (s), or raise `TimeoutError`."""
        start_time = time.perf_counter()
        self._set_watchdog(self._timeout_s)
        try:
            output = function(argument)
        except TimeoutError:
            if time.perf_counter() - start_time < self._timeout_s:
                raise
        finally:
            self._set_watchdog(0)
        seconds = time.perf_counter() - start_time
        if seconds >= self._timeout_s:
            raise create_timeout_error(self._timeout_s)
        return output, seconds

    def _validate_actions(self, output: Any) -> Any:
        """Return the actions to execute, shape (action_count, *action_shape)."""
        if self._action_shape is None:
            return [output]
        actions = np.array(output, float)
        if actions.shape == self._action_shape:
            actions = actions[None]
        if actions.shape[1:] != self._action_shape or not len(actions):
            raise ValueError(
                f"The policy returned shape {actions.shape}; "
                f"the action shape is {self._action_shape}."
            )
        if not all(map(math.isfinite, actions.ravel().tolist())):
            raise ValueError("The policy returned an action that is not finite.")
        return actions[: self._policy.chunk_size]


def create_timeout_error(timeout_s: float) -> TimeoutError:
    """Create the error of a policy call that exceeded `timeout_s`."""
    return TimeoutError(f"The policy did not return within {timeout_s:g} s.")


def _seed_global_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
