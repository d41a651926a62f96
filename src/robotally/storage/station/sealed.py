"""The sealed subdirectory: tokens, the server lock and whatever could unblind the operator."""

import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec
from filelock import FileLock, Timeout

from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output
from robotally_client.station_protocol import SEALED_DIRECTORY

_PROCESS_RECORD_FILE = "robot-processes.json"

type ProcessIdentity = tuple[int, float]  # (pid, Unix time of creation)


class ProcessRecord(msgspec.Struct):
    """Identifies a start command's processes until the robot is known to have stopped."""

    run: str  # the code
    server: ProcessIdentity
    marker: str
    processes: set[ProcessIdentity]


@contextmanager
def acquire_server_lock(directory: Path) -> Iterator[None]:
    """Exclude a second server, which would also drive the robot. A crash releases the lock."""
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_prepare_path(directory, "lock"), blocking=False))
        except Timeout as error:
            cause, remedy = "Another server is running on this station.", "Use it, or stop it."
            raise InputError(cause, remedy, directory, code="station_locked") from error
        yield


def write_sealed_file(directory: Path, name: str, text: str) -> None:
    """Atomically write the file `name`, readable by this user only."""
    with open_atomic_output(_prepare_path(directory, name)) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_text(f"{text}\n", encoding="utf-8")


def load_token(directory: Path, role: Literal["operator", "robot"]) -> str:
    """Return the stored token of `role`; generate it on first use."""
    path = _prepare_path(directory, f"{role}-token")
    token = path.read_text(encoding="utf-8").strip() if path.exists() else ""
    if not token:
        token = secrets.token_urlsafe(18)
        write_sealed_file(directory, path.name, token)
    return token


def open_command_log(directory: Path) -> BinaryIO:
    """Open the output file of the robot's commands for appending."""
    return _prepare_path(directory, "commands.log").open("ab")


def write_process_record(directory: Path, record: ProcessRecord) -> None:
    write_sealed_file(directory, _PROCESS_RECORD_FILE, msgspec.json.encode(record).decode())


def read_process_record(directory: Path) -> ProcessRecord | None:
    """Return the record that an earlier server left, if it did not stop the robot."""
    path = _prepare_path(directory, _PROCESS_RECORD_FILE)
    try:
        return msgspec.json.decode(path.read_bytes(), type=ProcessRecord) if path.exists() else None
    except ValueError as error:
        cause = f"Cannot read the record of the robot's processes ({error})."
        remedy = "Make sure that no policy is running, then delete this file."
        raise InputError(cause, remedy, path, code="corrupt_process_record") from error


def delete_process_record(directory: Path) -> None:
    _prepare_path(directory, _PROCESS_RECORD_FILE).unlink(missing_ok=True)


def _prepare_path(directory: Path, name: str) -> Path:
    (directory / SEALED_DIRECTORY).mkdir(mode=0o700, exist_ok=True)
    return directory / SEALED_DIRECTORY / name
