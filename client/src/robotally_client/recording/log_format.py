"""The schema of the episode log (docs/formats/store.md).

A log is `HEADER`, then for each entry: `FRAME`, the checksum of `FRAME`, the JSON of a
`LogEntry`, and the samples.
"""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np

from robotally_client.errors import InputError
from robotally_client.fields import IDENTITY, Signal

LOG_VERSION = 2  # it only adds the signals "action" and "chunk_start" to version 1
LOG_SUFFIX = ".rtlog"
LOG_MAGIC = b"robotally log\r\n\0"
STORE_MANIFEST_NAME = "robotally-store.json"  # marks a Parquet store, which holds no logs

HEADER = struct.Struct("<16sIQ")  # LOG_MAGIC, LOG_VERSION, the byte count synced to disk
FRAME = struct.Struct("<IQII")  # JSON size, samples size, JSON checksum, samples checksum
CHECKSUM = struct.Struct("<I")  # CRC-32
SAMPLE_DTYPE = np.dtype("<f8")

EpisodeIdentity: TypeAlias = tuple[object, ...]


class Track(msgspec.Struct, gc=False):
    """Signals that share their sample times.

    The samples are the times, shape (row_count,), if `has_clock`; then each signal in `widths`,
    shape (row_count, width).
    """

    row_count: int = msgspec.field(name="rows")
    widths: dict[Signal, int]
    has_clock: bool = msgspec.field(name="clocked")

    @property
    def value_count(self) -> int:
        return self.row_count * (self.has_clock + sum(self.widths.values()))


class LogEntry(msgspec.Struct, omit_defaults=True, gc=False):
    """An episode has one entry when it starts, with its labels, and one when it is finished."""

    fields: dict[str, Any]
    finished: bool = False
    events: list[tuple[float, str]] = []  # (seconds since the start, kind)
    tracks: list[Track] = []
    units: dict[Signal, str] = {}


def get_episode_identity(fields: Mapping[str, object]) -> EpisodeIdentity:
    """Return the values of the `IDENTITY` fields, with None for a missing one."""
    return tuple(map(fields.get, IDENTITY))


def create_corruption_error(file: Path, detail: str) -> InputError:
    """Create the error for a stored `file` that differs from what was written."""
    return InputError(
        f"This store file is damaged: {detail}.",
        "Restore it from a backup.",
        file,
        code="corrupt_file",
        values={"detail": detail},
    )
