"""A Python child process that answers requests, can be killed, and exits with its parent."""

import os
import pickle
import site
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from robotally_client.ipc import READY_LINE, send_message

# The processes already occupy the cores, and results must not depend on a thread count.
_THREAD_LIMITS = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
# The equivalent of -P, which Python 3.10 lacks: no import from the working directory.
_PRELUDE = "import sys; sys.path[:] = filter(None, sys.path)\n"


def start_python(
    code: str, *arguments: str | Path, interpreter: str | None = None, **popen_options: Any
) -> subprocess.Popen[bytes]:
    """Start a process that runs `code`, with `sys` imported and `arguments` in `sys.argv[1:]`.

    Args:
        interpreter: The executable of another Python environment, which then imports nothing
            from this one. By default the process has this interpreter and its `sys.path`.
        popen_options: Keyword arguments of `subprocess.Popen`.
    """
    environment = _THREAD_LIMITS | os.environ
    if interpreter is None:
        search_path = [Path(entry).absolute() for entry in sys.path]
    else:
        search_path = _list_external_python_path()
        environment.pop("PYTHONHOME", None)
    environment["PYTHONPATH"] = os.pathsep.join(map(str, search_path))
    # multiprocessing would import the caller's script again in the child.
    return subprocess.Popen(
        [interpreter or sys.executable, "-c", _PRELUDE + code, *arguments],
        env=environment,
        start_new_session=True,  # Only the parent receives Ctrl-C.
        **popen_options,
    )


def _list_external_python_path() -> list[Path]:
    """Return the entries of PYTHONPATH that are outside this environment's library directories."""
    import msgspec

    library_directories = [
        Path(directory).resolve()
        for directory in (
            *site.getsitepackages(),
            site.getusersitepackages(),
            str(Path(msgspec.__file__).parents[1]),  # may be outside site-packages
        )
    ]
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = [Path(entry).resolve() for entry in entries]
    return [path for path in paths if not any(map(path.is_relative_to, library_directories))]


class ChildProcess:
    """A process that runs `main(*arguments)` of `module`, which calls `ipc.serve_requests`.

    `options` are those of `start_python`.
    """

    def __init__(self, module: str, *arguments: str | Path, **options: Any) -> None:
        code = f"from {module} import main; main(*sys.argv[1:])"
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process: Any = start_python(code, *arguments, **pipes, **options)
        self._is_ready = False

    def send_request(self, request: object) -> Any:
        """Return the reply to `request`. Raise `ChildProcessError` if the process exits first."""
        try:
            send_message(self.process.stdin, request)
            if not self._is_ready:
                self._is_ready = any(line.endswith(READY_LINE) for line in self.process.stdout)
            return pickle.load(self.process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            raise ChildProcessError from error

    def close(self) -> None:
        """Kill the process, and wait for its exit."""
        self.process.kill()
        self.process.wait()
        with suppress(OSError):
            self.process.stdin.close()
