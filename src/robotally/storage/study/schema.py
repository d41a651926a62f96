"""The schema of a study file, apart from the tables that workers receive unchanged."""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, field

from robotally_client.rollout.specs import Name, StudySpec, TomlTable, VideoSelection

STUDY_VERSION = 1  # of the study file and of the manifest

type Seed = Annotated[int, Meta(ge=0, lt=2**31)]
type Sweep = float | Annotated[list[float], Meta(min_length=1)] | None


class StrengthRange(NamedTuple):
    """The valid strengths of a perturbation, from 0 to `maximum`."""

    maximum: float
    unit: str


STRENGTH_RANGES = {
    "object_layout": StrengthRange(0.5, "metres"),
    "robot_state": StrengthRange(0.5, "metres"),
    "camera_pose": StrengthRange(180, "degrees"),
    "lighting": StrengthRange(1, "a fraction"),
    "background": StrengthRange(1, "a fraction"),
    "image_noise": StrengthRange(1, "a fraction of full brightness"),
    "sensor_noise": StrengthRange(1000, "the observation's units"),
    "instruction": StrengthRange(1, "a fraction of the words"),
    "latency_ms": StrengthRange(600_000, "milliseconds"),
}
VISUAL_PERTURBATIONS = ("camera_pose", "lighting", "background", "image_noise")


class ConditionTable(TomlTable, kw_only=True):
    object_layout: Sweep = None
    robot_state: Sweep = None
    camera_pose: Sweep = None
    lighting: Sweep = None
    background: Sweep = None
    image_noise: Sweep = None
    sensor_noise: Sweep = None
    instruction: Sweep = None
    latency_ms: Sweep = None
    reword: Name | dict[str, Name] | None = None
    seed: Seed | None = None


class RootTable(TomlTable, kw_only=True):
    """Nested tables are validated separately, so that an error can name its table."""

    version: Annotated[int, Meta(ge=1)] = STUDY_VERSION
    episodes: Annotated[int, Meta(ge=1)]
    seed: Seed = 0
    python: Name | None = None
    ray_gpus: Annotated[float, Meta(ge=0, le=64)] = 0
    videos: VideoSelection = "none"
    environment: dict[str, Any]
    policies: Annotated[dict[str, Any], Meta(min_length=1)]
    conditions: dict[str, Any] = field(default_factory=dict)


class Study(StudySpec, kw_only=True):
    """A validated study file, with its sweeps expanded."""

    episodes: int  # for each policy, task and condition
    python: str | None  # the workers' interpreter, as the file spells it
    ray_gpus: float

    @property
    def episode_count(self) -> int:
        return self.episodes * len(self.tasks) * len(self.policies) * len(self.conditions)
