"""Ordered maps over a thread pool, with bounded read-ahead."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

MAX_CORE_COUNT = 4
# After Polars installs its SIGINT handler, Ctrl-C interrupts only a wait that has a timeout.
# This is the longest that Windows accepts.
INTERRUPTIBLE_TIMEOUT_S = 49 * 86_400
_MIN_PARALLEL_ROWS = 100_000


def get_core_count() -> int:
    """Return the number of cores to use. It respects cgroup limits and POLARS_MAX_THREADS."""
    from polars import thread_pool_size

    return min(thread_pool_size(), MAX_CORE_COUNT)


def map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], threads: int | None = None
) -> Iterator[Output]:
    """Yield `function(item)` in order, with at most `threads` items computed in advance.

    This is faster than `map` only if `function` releases the global interpreter lock.
    `threads` defaults to `get_core_count()`.
    """
    threads = threads or get_core_count()
    pool = ThreadPoolExecutor(threads)
    try:
        yield from pool.map(function, items, timeout=INTERRUPTIBLE_TIMEOUT_S, buffersize=threads)
    finally:
        pool.shutdown(cancel_futures=True)


def map_columns[Item, Output](
    function: Callable[[Item], Output], columns: Iterable[Item], rows: int
) -> Iterator[Output]:
    """Yield `function(column)` in order, in threads if the columns have many `rows`.

    Most methods of a Polars Series use only one core.
    """
    is_long = rows >= _MIN_PARALLEL_ROWS
    return map_in_threads(function, columns) if is_long else map(function, columns)
