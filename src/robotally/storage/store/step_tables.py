"""Convert trajectories to the step tables of a store, and encode them as Parquet."""

import io
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from robotally.core.errors import InputError
from robotally.core.parallel.cluster import connect_to_ray
from robotally.core.parallel.threads import map_in_threads
from robotally.episodes.batch import BATCH_ROWS, SIGNALS, Batch, Ints, Signal
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import SOURCE
from robotally.storage.store.schema import EPISODE_INDEX, ClockColumn, get_step_columns

_MAX_PENDING_RAY_TASKS = 8


class StepTable(NamedTuple):
    """The rows of one step file: complete episodes of one source that have the same columns."""

    source_index: int
    widths: dict[Signal, int]
    clocks: list[ClockColumn]
    frame: pl.DataFrame


def iter_step_tables(episodes: Episodes) -> Iterator[StepTable]:
    """Yield the steps of `episodes`. Small batches are merged, to limit the number of files."""
    source_indices = episodes.table[SOURCE].to_numpy()
    pending_by_schema: dict[object, list[StepTable]] = {}
    pending_row_count = 0
    for _, episode_indices, batch in episodes.iter_batches(SIGNALS):
        if (episode_indices >= 0).any():
            source_index = int(source_indices[episode_indices.max()])
            table = _build_step_table(source_index, episode_indices, batch)
            key = (source_index, *table.frame.schema.items())
            pending_by_schema.setdefault(key, []).append(table)
            pending_row_count += table.frame.height
        if pending_row_count >= BATCH_ROWS // 2:
            yield from map(_concatenate_tables, pending_by_schema.values())
            pending_by_schema, pending_row_count = {}, 0
    yield from map(_concatenate_tables, pending_by_schema.values())


def encode_step_tables(
    tables: Iterable[StepTable], ray_address: str | None
) -> Iterator[tuple[StepTable, bytes]]:
    """Yield each table with its Parquet bytes, in order. Encoding overlaps with reading.

    With `ray_address`, the tables are encoded on that Ray cluster.
    """
    if ray_address is None:
        yield from map_in_threads(lambda table: (table, encode_parquet(table.frame)), tables, 1)
        return
    with connect_to_ray(ray_address) as ray:
        submit_task = ray.remote(encode_parquet).remote
        try:
            yield from map_in_threads(
                lambda table: (table, ray.get(submit_task(table.frame))),
                tables,
                _MAX_PENDING_RAY_TASKS,
            )
        except ray.exceptions.RayError as error:
            raise InputError(
                f"Ray could not encode the steps: {str(error).splitlines()[-1]}",
                "Install this version of robotally on every node.",
                code="ray_task_failed",
            ) from error


def encode_parquet(frame: pl.DataFrame) -> bytes:
    """Encode `frame` with LZ4. Measured floats compress poorly, so a slower codec gains little."""
    buffer = io.BytesIO()
    frame.write_parquet(buffer, compression="lz4", statistics=False)
    return buffer.getvalue()


def _build_step_table(source_index: int, episode_indices: Ints, batch: Batch) -> StepTable:
    """Convert `batch`, dropping the episodes whose entry in `episode_indices` is -1."""
    clocks: dict[ClockColumn, Any] = {"t": batch.t, "step": batch.step}
    clocks = {name: values for name, values in clocks.items() if values is not None}
    widths = {signal: len(batch.signals[signal]) for signal in SIGNALS if signal in batch.signals}
    columns: dict[str, Any] = {
        EPISODE_INDEX: np.repeat(episode_indices.astype(np.int32), np.diff(batch.offsets))
    }
    columns.update(clocks.items())
    for signal, width in widths.items():
        columns |= zip(get_step_columns(signal, width), batch.signals[signal], strict=True)
    # Polars requires contiguous arrays in native byte order.
    frame = pl.DataFrame(
        {
            name: np.ascontiguousarray(values, values.dtype.newbyteorder("="))
            for name, values in columns.items()
        }
    )
    if episode_indices.min() < 0:
        frame = frame.filter(pl.col(EPISODE_INDEX) >= 0)
    return StepTable(source_index, widths, list(clocks), frame)


def _concatenate_tables(tables: list[StepTable]) -> StepTable:
    return tables[0]._replace(frame=pl.concat([table.frame for table in tables], rechunk=True))
