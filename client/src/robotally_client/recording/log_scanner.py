"""Decode the entries of a log. The recorder needs them to resume, and robotally to read."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec

from robotally_client.recording.log_format import (
    CHECKSUM,
    FRAME,
    HEADER,
    LOG_MAGIC,
    LOG_VERSION,
    LogEntry,
    create_corruption_error,
)
from robotally_client.versions import check_format_version

_DECODER = msgspec.json.Decoder(LogEntry)


class LogRecord(NamedTuple):
    """An entry and the location of its samples."""

    entry: LogEntry
    file: Path
    samples_offset: int
    samples_size: int
    samples_checksum: int


def scan_log(file: Path) -> Iterator[LogRecord]:
    """Yield each complete entry of `file`, without loading the synced samples.

    An invalid entry after the synced size is a write that a crash interrupted, and ends the scan.

    Raises:
        InputError: The synced part is corrupt, or the version is unsupported.
    """
    with file.open("rb") as stream:
        header = stream.read(HEADER.size)
        if len(header) < HEADER.size or not header.startswith(LOG_MAGIC):
            raise create_corruption_error(file, "it has no episode log header")
        _, version, synced_size = HEADER.unpack(header)
        check_format_version("episode log", version, LOG_VERSION, file)
        file_size = os.fstat(stream.fileno()).st_size
        if file_size < synced_size:
            detail = f"it is truncated to {file_size:,} of {synced_size:,} bytes"
            raise create_corruption_error(file, detail)
        offset = HEADER.size
        while offset < file_size:
            is_synced = offset < synced_size
            record = _read_record(stream, offset, file, file_size, is_synced)
            if record is None:
                if is_synced:
                    detail = f"the entry at byte {offset:,} fails its checksum"
                    raise create_corruption_error(file, detail)
                return
            yield record
            offset = record.samples_offset + record.samples_size


def _read_record(
    stream: BinaryIO, offset: int, file: Path, file_size: int, is_synced: bool
) -> LogRecord | None:
    """Read the entry at `offset`, or return None if it is incomplete or fails a checksum."""
    stream.seek(offset)
    frame = stream.read(FRAME.size)
    if len(frame) < FRAME.size or stream.read(CHECKSUM.size) != CHECKSUM.pack(zlib.crc32(frame)):
        return None
    json_size, samples_size, json_checksum, samples_checksum = FRAME.unpack(frame)
    samples_offset = offset + FRAME.size + CHECKSUM.size + json_size
    if samples_offset + samples_size > file_size:
        return None
    if zlib.crc32(json_bytes := stream.read(json_size)) != json_checksum:
        return None
    if not is_synced and zlib.crc32(stream.read(samples_size)) != samples_checksum:
        return None
    try:
        entry = _DECODER.decode(json_bytes)
    except msgspec.DecodeError as error:
        raise create_corruption_error(file, str(error)) from error
    return LogRecord(entry, file, samples_offset, samples_size, samples_checksum)
