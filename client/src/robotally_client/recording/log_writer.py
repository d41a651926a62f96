"""Append entries to an episode log that belongs to one process."""

import os
import secrets
import threading
import time
import zlib
from contextlib import suppress
from io import FileIO
from pathlib import Path

import msgspec

from robotally_client.errors import InputError
from robotally_client.recording.log_format import (
    CHECKSUM,
    FRAME,
    HEADER,
    LOG_MAGIC,
    LOG_SUFFIX,
    LOG_VERSION,
    STORE_MANIFEST_NAME,
    EpisodeIdentity,
    LogEntry,
    get_episode_identity,
)
from robotally_client.recording.log_scanner import scan_log

# A write survives a process crash without fsync. fsync takes milliseconds, which is negligible
# for a real robot's episode but not for a simulated one, so its frequency is limited.
_MIN_SYNC_INTERVAL_S = 1.0


class LogWriter:
    """Writes one log file in `directory`. The file is created by the first `append`."""

    def __init__(self, directory: Path) -> None:
        if (directory / STORE_MANIFEST_NAME).exists():
            raise InputError(
                "This directory is a converted store.",
                "Record into another directory.",
                directory,
                code="directory_is_store",
            )
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _create_write_error(error, directory) from error
        self.directory = directory.absolute()
        self._stream: FileIO | None = None
        self._owner_pid = os.getpid()
        self._lock = threading.Lock()
        self._file_size = 0
        self._last_sync_time = 0.0

    def read_finished_identities(self) -> set[EpisodeIdentity]:
        """Return the identities of the finished episodes in all logs of the directory."""
        return {
            get_episode_identity(record.entry.fields)
            for file in self.directory.glob(f"*{LOG_SUFFIX}")
            if not file.name.startswith(".")
            for record in scan_log(file)
            if record.entry.finished
        }

    def append(self, entry: LogEntry, samples: bytes = b"") -> None:
        """Write `entry` and its `samples` completely, or raise and leave the log unchanged."""
        json_bytes = msgspec.json.encode(entry)
        frame = FRAME.pack(
            len(json_bytes), len(samples), zlib.crc32(json_bytes), zlib.crc32(samples)
        )
        data = memoryview(b"".join([frame, CHECKSUM.pack(zlib.crc32(frame)), json_bytes, samples]))
        with self._lock:
            stream = self._ensure_stream()
            try:
                stream.seek(self._file_size)
                written_size = 0
                while written_size < len(data):
                    written_size += stream.write(data[written_size:])
                is_sync_due = time.monotonic() - self._last_sync_time >= _MIN_SYNC_INTERVAL_S
                if entry.finished and is_sync_due:
                    self._sync_stream(stream, self._file_size + written_size)
            except OSError as error:
                with suppress(OSError):
                    stream.truncate(self._file_size)
                raise _create_write_error(error, self.directory) from error
            self._file_size += written_size

    def close(self) -> None:
        """Sync the file to disk and close it. A later `append` creates a new file."""
        with self._lock:
            stream, self._stream = self._stream, None
            if stream is not None:
                with stream:
                    if self._owner_pid == os.getpid():
                        self._sync_stream(stream, self._file_size)

    def _ensure_stream(self) -> FileIO:
        # After a fork, the child must not write to its parent's file.
        if self._stream is None or self._owner_pid != os.getpid():
            self._stream = _create_log_file(self.directory)
            self._file_size, self._owner_pid = HEADER.size, os.getpid()
        return self._stream

    def _sync_stream(self, stream: FileIO, synced_size: int) -> None:
        os.fsync(stream.fileno())
        stream.seek(0)
        stream.write(HEADER.pack(LOG_MAGIC, LOG_VERSION, synced_size))
        self._last_sync_time = time.monotonic()


def _create_log_file(directory: Path) -> FileIO:
    """Create an empty log atomically, so that no reader sees a file without a header."""
    timestamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    file = directory / f"{timestamp}-{secrets.token_hex(4)}{LOG_SUFFIX}"
    temporary_file = file.with_name(f".{file.name}")  # readers skip names that start with a dot
    try:
        with temporary_file.open("xb") as stream:
            stream.write(HEADER.pack(LOG_MAGIC, LOG_VERSION, HEADER.size))
            stream.flush()
            os.fsync(stream.fileno())
        return FileIO(temporary_file.replace(file), "r+")
    except OSError as error:
        with suppress(OSError):
            temporary_file.unlink()
        raise _create_write_error(error, directory) from error


def _create_write_error(error: OSError, directory: Path) -> InputError:
    return InputError(
        f"Cannot write the episode log: {error.strerror or error}.",
        "Record into a directory that is writable and has free space.",
        directory,
        code="write_failed",
        values={"errno": error.errno},
    )
