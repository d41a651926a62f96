"""Run jobs in sequence, and keep the current policy and environment loaded between them."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

from robotally_client.errors import InputError, import_extra
from robotally_client.recording.episode import Episode
from robotally_client.rollout.cameras import CameraRig
from robotally_client.rollout.environments import ENVIRONMENT_CLASSES
from robotally_client.rollout.environments.gymnasium import Environment
from robotally_client.rollout.imports import format_exception
from robotally_client.rollout.openpi import OpenpiPolicy
from robotally_client.rollout.policies import ImportedPolicy, Policy
from robotally_client.rollout.protocol import EpisodeReply
from robotally_client.rollout.rollout import Rollout
from robotally_client.rollout.specs import EnvironmentSpec, Job, PolicySpec, StudySpec
from robotally_client.rollout.video import VideoEncoder


class EpisodeRunner:
    """An invalid study raises `InputError`; any other exception becomes an episode's outcome.

    Args:
        study: The study that all jobs belong to.
        set_watchdog: Receives the timeout (s) before each call of a policy, and 0 after it.
    """

    def __init__(self, study: StudySpec, set_watchdog: Callable[[float], None]) -> None:
        self._study, self._set_watchdog = study, set_watchdog
        if study.videos != "none":
            import_extra("av", "video")
        self._environment_class = ENVIRONMENT_CLASSES[study.environment.kind]
        self.task_labels = self._environment_class.get_task_labels(study.environment, study.tasks)
        self._policies = {
            name: _create_policy(spec, study.environment) for name, spec in study.policies.items()
        }
        self._policy: Policy | None = None
        self._task = ""
        self._environment: Environment | None = None
        self._cameras: CameraRig | None = None
        self._video_cameras: CameraRig | None = None  # for a study that has no cameras

    def run_episode(self, job: Job, fields: Mapping[str, Any]) -> EpisodeReply:
        """Run `job`, and return its log entry, which includes `fields`."""
        policy = self._load_policy(job.policy)
        environment = self._load_environment(job.task)
        replies: list[EpisodeReply] = []
        episode = Episode(
            {**fields, **_get_simulator_versions(environment)},
            lambda entry, samples: replies.append(EpisodeReply(entry, samples)),
            rate=environment.rate,
        )
        video = None if self._study.videos == "none" else self._create_video_encoder(environment)
        try:
            rollout = Rollout(
                self._study, job, environment, self._cameras, policy, self._set_watchdog, video
            )
            rollout.record_episode(episode)
        except InputError:
            raise
        except Exception as error:
            episode.record_error(error)
            frame = traceback.extract_tb(error.__traceback__)[-1]
            location = f"{frame.filename}, line {frame.lineno}"
            replies[0].error_summary = f"{format_exception(error)} ({location})"
        is_success = replies[0].entry.fields["outcome"] == "success"
        if video is not None and (self._study.videos == "all" or not is_success):
            replies[0].video = video.finish_video()
        return replies[0]

    def _create_video_encoder(self, environment: Environment) -> VideoEncoder:
        """Prefer the policy's camera, then the environment's `render`, then MuJoCo's renderer."""
        if self._cameras is not None:
            return VideoEncoder(self._cameras.render_video_frame, environment.rate)
        if getattr(environment.env, "render_mode", None) == "rgb_array":
            return VideoEncoder(environment.env.render, environment.rate)
        if environment.probe.simulation_time is None:
            raise InputError(
                "videos needs a MuJoCo environment, or one that renders images.",
                'Add render_mode = "rgb_array" to the options of the task, or remove videos.',
                code="videos_unsupported",
            )
        if self._video_cameras is None:
            image_size = self._study.environment.image_size
            self._video_cameras = CameraRig(environment, environment.video_cameras, image_size)
        return VideoEncoder(self._video_cameras.render_video_frame, environment.rate)

    def _load_policy(self, name: str) -> Policy:
        policy = self._policies[name]
        if self._policy is not None and self._policy is not policy:
            self._policy.release_resources()
        self._policy = policy
        policy.load_resources()
        return policy

    def _load_environment(self, task: str) -> Environment:
        if self._environment is not None and self._task == task:
            return self._environment
        for cameras in filter(None, (self._cameras, self._video_cameras)):
            cameras.close()
        if self._environment is not None:
            self._environment.env.close()
        self._environment = self._cameras = self._video_cameras = None
        spec = self._study.environment
        try:
            environment = self._environment_class(spec, task, self._study.tasks[task])
        except InputError:
            raise
        except Exception as error:
            cause = f"Cannot create the task {task}: {format_exception(error)}."
            raise InputError(cause, code="task_creation_failed", values={"task": task}) from error
        conditions = self._study.conditions.values()
        perturbations = {name for condition in conditions for name in condition.strengths}
        environment.check_perturbations(perturbations)
        if spec.cameras:
            self._cameras = CameraRig(environment, spec.cameras, spec.image_size)
            self._cameras.check_perturbations(perturbations)
        self._environment, self._task = environment, task
        return environment


def _create_policy(spec: PolicySpec, environment: EnvironmentSpec) -> Policy:
    if spec.import_path is None:
        return OpenpiPolicy(spec, environment)
    return ImportedPolicy(spec.import_path, spec.options, spec.chunk)


def _get_simulator_versions(environment: Environment) -> dict[str, str]:
    """Return MuJoCo's version, if it is used: trajectories differ between its versions."""
    if environment.probe.simulation_time is None:
        return {}
    import mujoco

    return {"mujoco": mujoco.__version__}
