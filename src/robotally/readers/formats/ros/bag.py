"""Open a bag with `rosbags`, and attribute a failure to the file that causes it."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from robotally.core.errors import InputError, import_extra
from robotally.core.text import format_list
from robotally.readers.formats.ros.layout import METADATA, list_storage_files
from robotally.readers.parsing.json_documents import RESTORE_REMEDY

_REINDEX_REMEDY = "If the recorder was killed, try: ros2 bag reindex, or mcap recover."
_LISTED_FILE = re.compile(r"""(?m)^\s*- ["']?(?:.*/)?([^/:]+\.(?:mcap|db3)(?:\.zstd)?)["']?\s*$""")


class Bag:
    """An open bag. All times are nanoseconds on the recorder's clock."""

    def __init__(self, path: Path, reader: Any) -> None:
        self.path, self._reader = path, reader
        self.files = [path / METADATA, *list_storage_files(path)] if path.is_dir() else [path]
        self.start_ns: int = reader.start_time
        self.end_ns: int = reader.end_time
        self.message_types: dict[str, str] = {
            connection.topic: connection.msgtype
            for connection in reader.connections
            if connection.msgcount
        }

    def count_messages(self, topics: Collection[str]) -> int:
        """Return the total number of messages on `topics`."""
        return sum(connection.msgcount for connection in self._list_connections(topics))

    def iter_messages(
        self, topics: Collection[str], start_ns: int | None = None, end_ns: int | None = None
    ) -> Iterator[tuple[Any, int, bytes]]:
        """Yield the connection, receive time and serialized content of each message on `topics`."""
        connections = self._list_connections(topics)
        return iter(self._reader.messages(connections, start_ns, end_ns) if connections else ())

    def _list_connections(self, topics: Collection[str]) -> list[Any]:
        return [connection for connection in self._reader.connections if connection.topic in topics]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open the bag `path`, and convert the errors of `rosbags` in the block to `InputError`."""
    _validate_container(path)
    if path.is_dir():
        _validate_file_list(path)
    rosbag2 = import_extra("rosbags.rosbag2", "ros")
    try:
        with _open_uri_safe_path(path) as safe_path, rosbag2.Reader(safe_path) as reader:
            yield Bag(path, reader)
    except InputError:
        raise
    except Exception as error:  # each parser of rosbags raises its own exception type
        detail = " ".join(str(error).split())[:200] or type(error).__name__
        if "Profile is not ros2" in detail:
            cause = "The MCAP file does not contain ROS 2 messages."
            remedy = "Export its signals to Parquet or CSV."
            raise InputError(cause, remedy, path, code="unsupported_mcap_profile") from None
        raise InputError(
            f"The bag is truncated or corrupt ({detail}).",
            f"{RESTORE_REMEDY} {_REINDEX_REMEDY}",
            _find_corrupt_file(path, rosbag2),
            code="corrupt_file",
        ) from None


@contextmanager
def _open_uri_safe_path(path: Path) -> Iterator[Path]:
    """Yield `path` or a link to it: rosbags does not escape `#`, `?` and `%` in its SQLite URI."""
    if not re.search(r"[#?%]", str(path)):
        yield path
        return
    with TemporaryDirectory() as directory:
        link = Path(directory, "bag" if path.is_dir() else f"bag{path.suffix}")
        link.symlink_to(path.resolve())
        yield link


def _validate_container(path: Path) -> None:
    if path.suffix == ".bag":
        remedy = "Convert it with rosbags-convert."
        raise InputError("The file is a ROS 1 bag.", remedy, path, code="ros1_bag")
    if path.suffix == ".zstd" and path.is_file():
        cause = "The file is a compressed part of a bag."
        remedy = f"Pass the directory with it and its {METADATA}, or decompress it with zstd -d."
        raise InputError(cause, remedy, path, code="compressed_bag_file")
    for log in path.glob("*.db3-wal") if path.is_dir() else [Path(f"{path}-wal")]:
        if log.exists() and log.stat().st_size:
            cause = (
                "The write-ahead log has messages that are not in the bag, which was not closed."
            )
            remedy = "Stop the recorder, or run: sqlite3 FILE.db3 VACUUM"
            raise InputError(cause, remedy, log, code="unclosed_bag")


def _validate_file_list(directory: Path) -> None:
    metadata = directory / METADATA
    listed = set(_LISTED_FILE.findall(metadata.read_text(encoding="utf-8", errors="replace")))
    present = {path.name for path in list_storage_files(directory)}
    unlisted = sorted(name for name in present - listed if f"{name}.zstd" not in listed)
    values = {"unlisted": unlisted}
    if missing := sorted(listed - present):
        cause = f"The file is missing, and {METADATA} lists it."
        remedy = f"If it was renamed to {format_list(unlisted)}, restore its name."
        remedy = remedy if unlisted else RESTORE_REMEDY
        raise InputError(cause, remedy, directory / missing[0], code="missing_file", values=values)
    if unlisted:
        cause = f"The metadata does not list {format_list(unlisted)}, which is in the bag."
        remedy = "Run ros2 bag reindex, or move that file."
        raise InputError(cause, remedy, metadata, code="unlisted_bag_file", values=values)


def _find_corrupt_file(path: Path, rosbag2: Any) -> Path:
    """Return the storage file that fails on its own, or the only compressed one, or `path`."""
    files = list_storage_files(path) if path.is_dir() else []
    uncompressed = [file for file in files if file.suffix != ".zstd"]
    for file in uncompressed:
        try:
            with _open_uri_safe_path(file) as safe_path, rosbag2.Reader(safe_path) as reader:
                for _ in reader.messages():
                    pass
        except Exception:
            return file
    return files[0] if len(files) == 1 and not uncompressed else path
