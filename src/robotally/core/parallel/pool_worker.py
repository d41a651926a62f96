"""The entry point of a process pool's workers. It has few imports, to start quickly."""

import gc
import os
from collections.abc import Callable

from robotally.core.memory import raise_mmap_threshold
from robotally_client.ipc import serve_requests


def _run_job(job: Callable[[], object]) -> object:
    try:
        return job()
    except Exception:
        os._exit(1)  # The parent repeats the job, so the exception keeps its traceback.


def main() -> None:
    gc.set_threshold(200_000)
    raise_mmap_threshold()
    serve_requests(_run_job)
