"""Random access to large step tables in text, which can be parsed only from their start."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from robotally.core.errors import InputError
from robotally.episodes.batch import Batch, Ints, Signal
from robotally.episodes.collection import Episodes
from robotally.episodes.source import Source

MIN_SPOOLED_ROW_COUNT = 100_000  # a smaller table is parsed in a few tens of milliseconds


def spool_text_tables(episodes: Episodes) -> Episodes:
    """Parse each large text table once, into a temporary file that vanishes with the process."""
    return replace(episodes, sources=list(map(_spool_source, episodes.sources)))


def _spool_source(source: Source) -> Source:
    is_small = source.row_count < MIN_SPOOLED_ROW_COUNT
    if source.trajectories is None or is_small or "parquet" in source.format.lower():
        return source
    try:
        with tempfile.TemporaryFile() as file:  # the mappings keep its content
            batches = source.trajectories(np.arange(source.episodes.height), source.signals)
            spooled = [_spool_batch(batch, file) for batch in batches]
    except InputError:
        return source  # its measurement reports the error
    return replace(source, trajectories=partial(_iter_batches, spooled))


def _spool_batch(batch: Batch, file: IO[bytes]) -> Batch:
    """Append the arrays of `batch` to `file` as one matrix, and return views of its mapping."""
    clocks = {name: c for name, c in [("t", batch.t), ("step", batch.step)] if c is not None}
    arrays = [*clocks.values(), *(array for signal in batch.signals.values() for array in signal)]
    matrix, offset = np.array(arrays, np.float64), file.seek(0, 2)
    file.write(matrix.data)
    file.flush()
    rows = iter(np.asarray(np.memmap(file, np.float64, "c", offset, matrix.shape)))
    clocks = {name: next(rows) for name in clocks}
    signals = {name: [next(rows) for _ in signal] for name, signal in batch.signals.items()}
    return Batch(batch.index, batch.offsets, signals, clocks.get("t"), clocks.get("step"))


def _iter_batches(
    batches: Sequence[Batch], indices: Ints, signals: Collection[Signal]
) -> Iterator[Batch]:
    """Implement `Source.trajectories`."""
    for batch in batches:
        if len(matches := np.flatnonzero(np.isin(batch.index, indices))):
            yield _slice_batch(batch, matches[0], matches[-1] + 1, signals)


def _slice_batch(batch: Batch, first: int, stop: int, signals: Collection[Signal]) -> Batch:
    offsets = batch.offsets[first : stop + 1]

    def slice_rows(array: NDArray[Any]) -> NDArray[Any]:
        return array[offsets[0] : offsets[-1]]

    return Batch(
        batch.index[first:stop],
        offsets - offsets[0],
        {n: list(map(slice_rows, values)) for n, values in batch.signals.items() if n in signals},
        None if batch.t is None else slice_rows(batch.t),
        None if batch.step is None else slice_rows(batch.step),
    )
