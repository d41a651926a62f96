"""Atomic output: a file or directory appears complete or not at all."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from robotally.core.errors import InputError


class _Terminated(BaseException):
    """SIGTERM arrived while a temporary directory existed."""


@contextmanager
def open_atomic_output(target: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path for a file or a directory, which becomes `target` on success.

    An existing `target` keeps its permissions, and a symbolic link is written through. Raises
    `InputError` if `target` is one of `inputs`, or if it cannot be written.
    """
    if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
        cause = "The output would replace one of the inputs."
        raise InputError(cause, "Choose another output name.", target, code="output_is_input")
    destination = target.resolve()
    try:
        # A sibling of the destination, so that the rename stays within one file system.
        # Readers skip names that start with a dot.
        with (
            _unwind_on_sigterm(),
            tempfile.TemporaryDirectory(
                prefix=".robotally-", dir=destination.parent, ignore_cleanup_errors=True
            ) as directory,
        ):
            temporary_path = Path(directory, destination.name or "output")
            yield temporary_path
            _sync_files(temporary_path)
            if destination.exists():
                shutil.copymode(destination, temporary_path)
            temporary_path.replace(destination)
    except OSError as error:
        raise InputError(
            f"Cannot write here: {error.strerror or error}.",
            "Choose a directory that exists, is writable and has free space.",
            target,
            code="unwritable_output",
        ) from error


@contextmanager
def _unwind_on_sigterm() -> Iterator[None]:
    """Run cleanup code before the default action of SIGTERM ends the process."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def raise_terminated(*_: object) -> None:
        raise _Terminated

    signal.signal(signal.SIGTERM, raise_terminated)
    try:
        yield
    except _Terminated:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _sync_files(path: Path) -> None:
    for file_path in path.rglob("*") if path.is_dir() else [path]:
        if file_path.is_file():
            with file_path.open("rb+") as file:
                os.fsync(file.fileno())
