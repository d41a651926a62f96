"""Read the `meta.json` and `static.json` of an episode."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.versions import check_format_version
from robotally.readers.formats.positronic.layout import EDIT_LOG, UNFINISHED_MARKER, list_directory
from robotally.readers.parsing.json_documents import load_json

_JSON_FILES = ("meta.json", "static.json", EDIT_LOG)
_SCHEMA_VERSION = 1


class _Meta(msgspec.Struct):
    schema_version: int = _SCHEMA_VERSION
    uid: str | None = None
    created_ts_ns: int | None = None
    duration_ns: int | None = None


@dataclass(frozen=True)
class Recording:
    """One finished episode."""

    directory: Path
    file_names: Sequence[str]
    uid: str | None
    created_s: float | None  # Unix time
    duration_s: float | None
    static: dict[str, Any]

    @property
    def number(self) -> int:
        return int(self.directory.name)

    @property
    def parquet_names(self) -> list[str]:
        return [name for name in self.file_names if name.endswith(".parquet") and name[0] != "."]

    @property
    def json_files(self) -> list[Path]:
        return [self.directory / name for name in _JSON_FILES if name in self.file_names]


def open_recording(directory: Path, needs_uid: bool) -> Recording | None:
    """Return None if `directory` is unfinished, or empty, as a copy from S3 can leave it."""
    names = list_directory(directory)
    if UNFINISHED_MARKER in names or not names:
        return None
    static = load_json(directory / "static.json", dict[str, Any])
    meta = _Meta()
    if needs_uid or EDIT_LOG in names or "meta.json" in names:
        meta = load_json(meta_path := directory / "meta.json", _Meta)
        check_format_version("Positronic", meta.schema_version, _SCHEMA_VERSION, meta_path)
    created_ns = meta.created_ts_ns
    return Recording(
        directory,
        names,
        uid=meta.uid or (None if created_ns is None else f"ts-{created_ns}"),
        created_s=None if created_ns is None else created_ns / 1e9,
        duration_s=None if meta.duration_ns is None else meta.duration_ns / 1e9,
        static=static,
    )
