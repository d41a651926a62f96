"""The validated study that the runner sends to its workers. docs/running.md defines each key.

The encoded field names are those of the study file and of the run directory's manifest.
"""

import hashlib
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias

from msgspec import Meta, Struct

Name: TypeAlias = Annotated[str, Meta(min_length=1, max_length=1000)]
Seconds: TypeAlias = Annotated[float, Meta(gt=0, le=86_400)]
VideoSelection: TypeAlias = Literal["none", "failures", "all"]

PHYSICAL_PERTURBATIONS = ("object_layout", "robot_state")


class TomlTable(Struct, forbid_unknown_fields=True, kw_only=True, omit_defaults=True):
    """The base of the schemas of a study file's tables."""


class TaskSpec(TomlTable, kw_only=True):
    id: Name | int | None = None
    options: dict[str, Any] = {}
    instruction: Name | None = None


class EnvironmentSpec(TomlTable, kw_only=True):
    kind: Literal["metaworld", "libero", "gymnasium"]
    tasks: list[Name | int] | dict[Name, TaskSpec] = []
    suite: Name | None = None
    max_steps: Annotated[int, Meta(ge=1, le=10_000_000)] | None = None
    timer: Literal["run", "item"] | None = None
    seconds_per_item: Seconds | None = None
    rate: Annotated[float, Meta(gt=0, le=100_000)] | None = None
    hold: list[float | Literal["last"]] | None = None
    cameras: Annotated[list[Name], Meta(max_length=16)] | None = None
    image_size: Annotated[int, Meta(ge=8, le=4096)] = 256


class PolicySpec(TomlTable, kw_only=True, rename={"import_path": "import"}):
    import_path: Name | None = None
    options: dict[str, Any] = {}
    server: Name | None = None
    api_key_env: Name | None = None
    rename: dict[str, str] = {}
    chunk: Annotated[int, Meta(ge=1)] | None = None
    timeout_s: Seconds = 120
    serving: Name | None = None


class ConditionSpec(Struct):
    """One condition, with one strength for each of its perturbations."""

    seed: int
    strengths: dict[str, float] = {}
    reword: str | dict[str, str] | None = None


class StudySpec(Struct, kw_only=True):
    """What a worker needs to run any episode of a study."""

    environment: EnvironmentSpec  # its `tasks` is empty
    tasks: dict[str, TaskSpec]
    policies: dict[str, PolicySpec]
    conditions: dict[str, ConditionSpec]
    default_step_limit: int | None  # the suite's, for a simulator that defines none
    default_seconds_per_item: dict[str, float]  # by timer
    videos: VideoSelection = "none"


class Job(NamedTuple):
    """One episode. Its result depends only on these fields and the study."""

    policy: str
    task: str
    condition: str
    episode_index: int


def derive_seed(study: StudySpec, job: Job, purpose: str) -> int:
    """Return a 31-bit seed that is equal for all policies, and all conditions with one seed."""
    key = repr((study.conditions[job.condition].seed, job.task, job.episode_index, purpose))
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4], "big") >> 1
