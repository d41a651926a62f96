"""The runner's side of a worker process, which it kills if a policy exceeds its timeout."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

from robotally.core.parallel.child_process import ChildProcess
from robotally_client.rollout.protocol import (
    CALL_STATUS,
    Reply,
    Request,
    decode_reply,
    encode_message,
)

_POLL_INTERVAL_S = 0.25
_GRACE_PERIOD_S = 1.0  # lets the worker report the timeout itself, with the steps so far


class WorkerFailure(NamedTuple):
    """The worker ended without a reply."""

    cause: str
    timed_out: bool = False


class Worker:
    """One worker process.

    Args:
        module_directory: The worker's working directory, from which it imports modules.
        interpreter: The executable of another Python environment, or None for this one.
    """

    def __init__(self, module_directory: Path, interpreter: str | None) -> None:
        self._temporary_directory = create_temporary_directory()
        self._call_status_file = Path(self._temporary_directory.name, "call-status")
        self._call_status_file.write_bytes(bytes(CALL_STATUS.size))
        self._child = ChildProcess(
            "robotally_client.rollout.worker",
            module_directory,
            self._call_status_file,
            interpreter=interpreter,
            cwd=module_directory,
        )
        self._io_thread = ThreadPoolExecutor(1)

    def send_request(self, request: Request) -> Reply | WorkerFailure:
        """Wait for the reply to `request`. After a `WorkerFailure` the worker is unusable."""
        future = self._io_thread.submit(self._exchange_messages, request)
        last_status, first_seen_time = b"", 0.0
        while not wait([future], _POLL_INTERVAL_S).done:
            status = self._call_status_file.read_bytes()
            if status != last_status:
                last_status, first_seen_time = status, time.monotonic()
            _, timeout_s = CALL_STATUS.unpack(status)
            if timeout_s and time.monotonic() - first_seen_time > timeout_s + _GRACE_PERIOD_S:
                self._child.process.kill()
                return WorkerFailure("The policy timed out", timed_out=True)
        return future.result()

    def close(self) -> None:
        self._child.close()
        self._io_thread.shutdown(wait=False)
        self._temporary_directory.cleanup()

    def _exchange_messages(self, request: Request) -> Reply | WorkerFailure:
        try:
            return decode_reply(self._child.send_request(encode_message(request)))
        except ChildProcessError:
            return WorkerFailure(f"The worker exited with status {self._child.process.wait()}")


def create_temporary_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a directory for a worker's files."""
    return tempfile.TemporaryDirectory(prefix="robotally-", ignore_cleanup_errors=True)
