"""A process pool, for work that holds the global interpreter lock, as msgspec and h5py do."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from itertools import accumulate, pairwise
from math import ceil

from robotally.core.parallel.child_process import ChildProcess
from robotally.core.parallel.threads import MAX_CORE_COUNT, get_core_count, map_in_threads

_MIN_PARALLEL_SECONDS = 0.25  # Less work than this does not amortise the start of a process.
_CHUNK_SECONDS = 0.05
_WORKER_MODULE = "robotally.core.parallel.pool_worker"


class _ProcessPool:
    """Starts a process for each concurrent job, and reuses it."""

    def __init__(self) -> None:
        self.total_seconds = 0.0  # the estimated cost of all jobs so far
        self._is_usable = not hasattr(sys, "frozen") and bool(sys.executable)
        self._children: list[ChildProcess] = []
        self._idle_children: list[ChildProcess] = []

    def run_job[Output](self, job: Callable[[], Output]) -> Output:
        """Run `job` in a child process or, after any child has failed, in this process."""
        if self._is_usable:
            try:
                child = self._acquire_child()
                output: Output = child.send_request(job)
            except OSError:
                self._is_usable = False
            else:
                self._idle_children.append(child)
                return output
        return job()

    def close(self) -> None:
        self._is_usable = False
        for child in self._children:
            child.close()
            child.process.stdout.close()

    def _acquire_child(self) -> ChildProcess:
        with suppress(IndexError):
            return self._idle_children.pop()
        child = ChildProcess(_WORKER_MODULE, stderr=subprocess.DEVNULL, pipesize=2**20)
        self._children.append(child)
        return child


_shared_pool: ContextVar[_ProcessPool | None] = ContextVar("shared_pool", default=None)


@contextmanager
def share_process_pool() -> Iterator[None]:
    """Make all calls of `map_in_processes` within this context reuse the same processes."""
    pool = _ProcessPool()
    try:
        with _shared_pool.set(pool):
            yield
    finally:
        pool.close()


def map_in_processes[Item, Output](
    function: Callable[[Sequence[Item]], Output], items: Sequence[Item], seconds: Sequence[float]
) -> Iterator[tuple[slice, Output]]:
    """Apply `function` to consecutive chunks of `items`, in other processes if that is faster.

    Args:
        function: A picklable function of one chunk. It should not import Polars.
        items: Picklable inputs.
        seconds: The estimated CPU time of each item.

    Yields:
        Each chunk's slice of `items` and its output, in order.
    """
    shared_pool = _shared_pool.get()
    pool = shared_pool or _ProcessPool()
    pool.total_seconds += sum(seconds)
    chunks = _split_into_chunks(seconds)
    jobs = (partial(function, items[chunk]) for chunk in chunks)
    try:
        if pool.total_seconds < _MIN_PARALLEL_SECONDS or get_core_count() == 1:
            yield from zip(chunks, (job() for job in jobs), strict=True)
        else:
            yield from zip(chunks, map_in_threads(pool.run_job, jobs), strict=True)
    finally:
        if shared_pool is None:
            pool.close()


def _split_into_chunks(seconds: Sequence[float]) -> list[slice]:
    """Return slices of about equal cost. They, and so the results, ignore the core count."""
    total_seconds = sum(seconds)
    chunk_count = 1
    if total_seconds > _CHUNK_SECONDS:
        chunk_count = MAX_CORE_COUNT * ceil(total_seconds / _CHUNK_SECONDS / MAX_CORE_COUNT)
    chunk_ids = [
        int(chunk_count * offset / (total_seconds or 1))
        for offset in accumulate(seconds[:-1], initial=0.0)
    ]
    starts = [i for i in range(len(seconds)) if i == 0 or chunk_ids[i] != chunk_ids[i - 1]]
    return [slice(*bounds) for bounds in pairwise([*starts, len(seconds)])]
