"""Integrity checks on timestamps and signals. They apply to every input format."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.episodes.batch import Batch, Bools, Floats, Ints
from robotally.episodes.fields import FILE
from robotally.episodes.trajectories.segments import Segments

MAX_MAGNITUDE = 1e30  # a larger value overflows when its differences are squared
_MAX_GRID_ROWS = 20_000_000
_MAX_GRID_ROWS_PER_SAMPLE = 1000


class TrajectoryError(Exception):
    """Invalid data at the index `row` of a batch. `locate_errors` converts it to an InputError."""

    def __init__(self, cause: str, remedy: str, row: int, *, code: str) -> None:
        super().__init__(cause)
        self.cause, self.remedy, self.row, self.code = cause, remedy, int(row), code


@contextmanager
def locate_errors(table: pl.DataFrame, table_rows: Ints, batch: Batch) -> Iterator[None]:
    """Convert a `TrajectoryError` to an `InputError` that names the file, row and episode.

    Args:
        table: The episode table.
        table_rows: The row in `table` of each episode of `batch`.
        batch: The batch that is being processed.
    """
    try:
        yield
    except TrajectoryError as error:
        index = int(np.searchsorted(batch.offsets, error.row, "right")) - 1
        labels = table.row(int(table_rows[index]), named=True)
        episode, sample = labels["episode"], error.row - int(batch.offsets[index])
        file, row = batch.locate(error.row) if batch.locate else (labels[FILE], None)
        raise InputError(
            f"{error.cause} It is sample {sample} of episode {episode!r} ({labels['task']}).",
            error.remedy,
            file,
            row,
            code=error.code,
            values={"episode": episode, "sample": sample},
        ) from None


def format_exclusion_option() -> str:
    """Spell the option that excludes one episode."""
    return format_options(where={"episode!": Placeholder("ID")})


def check_timestamps(t: Floats, segments: Segments, is_selected: Bools) -> None:
    """Raise a `TrajectoryError` if a selected episode's timestamp is not finite, or decreases."""
    is_ordered = np.append(True, t[1:] >= t[:-1])
    is_ordered[segments.first_rows] = True
    if is_ordered.all() and np.isfinite(t[segments.first_rows] + t[segments.last_rows]).all():
        return
    is_invalid = ~(is_ordered & np.isfinite(t)) & np.repeat(is_selected, segments.row_counts)
    if not is_invalid.any():
        return
    row = int(is_invalid.argmax())
    if not np.isfinite(t[row]):
        cause = "The timestamp is blank or not a number."
        raise TrajectoryError(cause, "Fill it in.", row, code="missing_timestamp")
    options = format_options(map={"t": ""}, rate=Placeholder("HZ"))
    raise TrajectoryError(
        f"Time runs backwards, from {t[row - 1]:.10g} to {t[row]:.10g} s.",
        f"Correct the timestamps, or ignore them with {options}.",
        row,
        code="decreasing_timestamp",
    )


def check_grid_size(t: Floats, segments: Segments, rate: float, batch_rows: Ints) -> None:
    """Raise a `TrajectoryError` if a gap in `t` would make the grid at `rate` Hz exhaust memory.

    `batch_rows` is the batch row of each episode's first sample.
    """
    grid_rows = (t[segments.last_rows] - t[segments.first_rows]) * rate
    limit = np.minimum(_MAX_GRID_ROWS, _MAX_GRID_ROWS_PER_SAMPLE * segments.row_counts)
    if (is_too_long := grid_rows > limit).any():
        index = is_too_long.argmax()
        periods = np.diff(t[segments.offsets[index] : segments.offsets[index + 1]])
        raise TrajectoryError(
            f"Time jumps by {periods.max():.4g} s.",
            "Correct the timestamps, or split the episode.",
            batch_rows[index] + periods.argmax() + 1,
            code="timestamp_jump",
        )


def check_finite(name: str, values: Floats, segments: Segments, batch_rows: Ints) -> None:
    """Raise a `TrajectoryError` if the signal `name` is missing or infinite in part of an episode.

    A signal that is NaN throughout an episode was not recorded, which is valid.

    Args:
        name: The signal's name.
        values: Shape (coordinates, rows).
        segments: The episodes in `values`.
        batch_rows: The batch row of each episode's first sample.
    """
    if values.min() > -MAX_MAGNITUDE and values.max() < MAX_MAGNITUDE:
        return
    is_recorded = ~np.logical_and.reduceat(np.isnan(values).all(axis=0), segments.first_rows)
    is_invalid = ~(np.abs(values) < MAX_MAGNITUDE).all(axis=0)
    rows = np.flatnonzero(is_invalid & np.repeat(is_recorded, segments.row_counts))
    if len(rows):
        index = segments.find_episodes(rows)[0]
        raise TrajectoryError(
            f"{name} is blank, NaN or infinite.",
            f"Correct or remove the row, or exclude the episode with {format_exclusion_option()}.",
            batch_rows[index] + rows[0] - segments.first_rows[index],
            code="non_finite_signal",
        )
