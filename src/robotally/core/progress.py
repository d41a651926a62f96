"""A progress bar on stderr. It appears only on a terminal, and only after a delay."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_DELAY_SECONDS = 0.5


@contextmanager
def track_progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that adds its argument to the completed part of `total`."""
    show_time = time.monotonic() + _DELAY_SECONDS
    bar: Progress | None = None
    completed = 0.0

    def advance_progress(amount: float) -> None:
        nonlocal bar, completed
        completed += amount
        if bar is None and time.monotonic() > show_time and sys.stderr.isatty():
            bar = _start_progress_bar(description, total)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=completed)

    try:
        yield advance_progress
    finally:
        if bar is not None:
            bar.stop()


def _start_progress_bar(description: str, total: float) -> Progress:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(description, total=total)
    bar.start()
    return bar
