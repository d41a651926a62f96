"""Locate and check the interpreter that a study's `python` key selects."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

from robotally.core.errors import InputError
from robotally.core.parallel.child_process import start_python
from robotally_client.rollout import PROTOCOL_VERSION

_CHECK_TIMEOUT_S = 120
_VERSION_PREFIX = "robotally protocol "
_CHECK_CODE = f"""
from robotally_client import rollout
print("\\n{_VERSION_PREFIX}%s" % getattr(rollout, "PROTOCOL_VERSION", None), flush=True)
import robotally_client.rollout.worker
"""
_PATH_REMEDY = 'Set python to the executable of an environment, such as ".venv/bin/python".'


def find_interpreter(python: str | None, study_directory: Path) -> str | None:
    """Return the absolute path of the executable `python`, or None if `python` is None.

    Args:
        python: A command on PATH, or a path. "~" is expanded.
        study_directory: The absolute directory against which a relative path is resolved.

    Raises:
        InputError: The interpreter does not run, or has no compatible `robotally_client`.
    """
    if python is None:
        return None
    command = os.path.expanduser(python)  # noqa: PTH111 - Path would drop the prefix "./"
    if Path(command).name != command:
        command = str(study_directory / command)
    # Symbolic links stay unresolved: a virtual environment's python is a link to another.
    if (executable := shutil.which(command)) is None:
        raise InputError(
            f"python is {python!r}, but there is no executable {command}.",
            _PATH_REMEDY,
            code="interpreter_not_found",
            values={"python": python},
        )
    executable = str(Path(executable).absolute())
    _check_client(executable)
    return executable


def _check_client(executable: str) -> None:
    status, stdout, stderr = _run_check(executable)
    versions = [
        line.removeprefix(_VERSION_PREFIX)
        for line in stdout.splitlines()
        if line.startswith(_VERSION_PREFIX)
    ]
    install_command = shlex.join([executable, "-m", "pip", "install", "./client"])
    remedy = f"In a clone of this robotally, run: {install_command}"
    if versions and versions != [str(PROTOCOL_VERSION)]:
        raise InputError(
            f"The robotally_client of {executable} has worker protocol {versions[0]}; "
            f"this robotally needs {PROTOCOL_VERSION}.",
            remedy,
            code="incompatible_client",
            values={"python": executable, "version": versions[0], "expected": PROTOCOL_VERSION},
        )
    if status or not versions:
        detail = (stderr.strip().splitlines() or [f"exit status {status}"])[-1].rstrip(".")
        raise InputError(
            f"{executable} cannot import robotally_client's worker: {detail}.",
            remedy,
            code="client_not_installed",
            values={"python": executable},
        )


def _run_check(executable: str) -> tuple[int, str, str]:
    """Return the exit status, the standard output and the standard error of `_CHECK_CODE`."""
    try:
        with start_python(
            _CHECK_CODE,
            interpreter=executable,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=_CHECK_TIMEOUT_S)
            finally:
                process.kill()
    except (OSError, subprocess.TimeoutExpired) as error:
        detail = error.strerror if isinstance(error, OSError) else "it timed out"
        raise InputError(
            f"Cannot run {executable}: {detail}.",
            _PATH_REMEDY,
            code="interpreter_failed",
            values={"python": executable},
        ) from error
    return process.returncode, stdout.decode(errors="replace"), stderr.decode(errors="replace")
