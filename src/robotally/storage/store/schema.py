"""The schema of the Parquet store (docs/formats/store.md). `name=` gives a field's stored name."""

from typing import Any, Literal

import msgspec

from robotally.core.diagnostics import Severity
from robotally.episodes.batch import Signal

STORE_VERSION = 2
FORMAT_PREFIX = "robotally store of "  # precedes the original format in `Source.format`

EPISODE_INDEX = "episode_index"  # in the event and step tables: the row of the episode table
INPUT_NUMBER = "_input"  # in the episode table: the 1-based number of the original file
# The stored form of `RATE_SOURCE_OPTION` in the `rate_source` column, by store version.
STORED_RATE_OPTION_BY_VERSION = {1: "--rate", 2: "rate_option"}

type ClockColumn = Literal["t", "step"]


class StoredFile(msgspec.Struct):
    name: str
    size: int  # in bytes


class StepFile(StoredFile):
    min_episode_index: int = msgspec.field(name="first")
    max_episode_index: int = msgspec.field(name="last")
    widths: dict[Signal, int]
    clocks: list[ClockColumn]


class StoredSource(msgspec.Struct):
    """One converted source. It owns the next `episode_count` rows of the episode table."""

    episode_count: int = msgspec.field(name="episodes")
    step_files: list[StepFile] = msgspec.field(name="steps")
    format: str = msgspec.field(name="origin")
    units: dict[Signal, str]
    columns: dict[str, str]
    from_counts: bool = msgspec.field(name="counted", default=False)


class StoredExclusion(msgspec.Struct):
    code: str
    description: str
    count: int


class StoredDiagnostic(msgspec.Struct, omit_defaults=True):
    code: str
    message: str
    severity: Severity
    values: dict[str, Any] = {}
    file: str | None = None
    row: int | None = None


class BaseManifest(msgspec.Struct):
    """The fields that all versions of the manifest share."""

    version: int  # of the files on disk; a migration does not change it
    episode_file: StoredFile = msgspec.field(name="episodes")
    event_file: StoredFile = msgspec.field(name="events")
    sources: list[StoredSource] = msgspec.field(name="parts")

    @property
    def files(self) -> list[StoredFile]:
        step_files = (file for source in self.sources for file in source.step_files)
        return [self.episode_file, self.event_file, *step_files]


class Manifest(BaseManifest):
    exclusions: list[StoredExclusion]
    diagnostics: list[StoredDiagnostic]


def get_step_columns(signal: Signal, width: int) -> list[str]:
    """Return the names of the `width` columns of `signal` in a step file."""
    fixed_names = {
        "ee": ["ee_x", "ee_y", "ee_z"],
        "gripper": ["gripper"],
        "chunk_start": ["chunk_start"],
    }
    prefix = signal.removesuffix("s")
    return fixed_names.get(signal) or [f"{prefix}_{index}" for index in range(width)]
