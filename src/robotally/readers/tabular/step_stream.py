"""Stream a step table's rows as batches of whole episodes, in flat memory whatever their order."""

import io
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from robotally.core.errors import InputError
from robotally.episodes.batch import BATCH_ROWS, Batch, Floats, Ints, Signal
from robotally.episodes.fields import INDEX, ROW
from robotally.readers.parsing.cells import build_clock_expression
from robotally.readers.parsing.signals import SignalColumns
from robotally.readers.parsing.values import parse_numbers
from robotally.readers.tabular.columns import VECTOR_ELEMENT, Layout
from robotally.readers.tabular.step_boundaries import build_repeated_step_error
from robotally.readers.tabular.step_files import PART, POSITION
from robotally.readers.tabular.step_segments import FIRST, LAST, ROW_COUNT
from robotally.readers.tabular.table import wrap_read_errors

_VALUES_PER_ROW = 20  # the row counts below are for rows of up to this many values
_WINDOW_ROWS = 2_000_000
_BUCKET_ROWS = 300_000
_MAX_UNSPILLED_BYTES = 50_000_000

type _Chunks = Iterator[tuple[int, int, pl.DataFrame]]  # a range of episodes, and its rows


@dataclass(frozen=True)
class StepStream:
    """The rows of a step table.

    Attributes:
        frame: All data rows, with PART and ROW.
        layout: The roles of their columns.
        paths: The path of each part.
        row_offsets: By how much ROW exceeds each part's own numbering.
        keys: The columns that distinguish episodes.
        segments: The keys, episode index, row count and positions of each segment.
        seconds_per_unit: The scale of the time column; None if it is not a clock.
    """

    frame: pl.LazyFrame
    layout: Layout
    paths: Sequence[Path]
    row_offsets: Ints
    keys: Sequence[str]
    segments: pl.DataFrame
    seconds_per_unit: float | None

    def iter_batches(self, indices: Ints, requested: Collection[Signal]) -> Iterator[Batch]:
        """Implement `Source.trajectories`."""
        layout = self.layout
        if layout.signal_error is not None and requested:
            raise layout.signal_error
        signals = {name: value for name, value in layout.signals.items() if name in requested}
        headers = dict.fromkeys(c.column for coordinates in signals.values() for c in coordinates)
        clocks = {name: layout.fields[name] for name in ("t", "step") if name in layout.fields}
        columns = [
            *(pl.col(header).alias(f"={header}") for header in headers),
            *(
                build_clock_expression(h, layout.sample[h]).alias(name)
                for name, h in clocks.items()
            ),
            pl.col(POSITION),
        ]
        extents = (
            self.segments.group_by(INDEX)
            .agg(pl.sum(ROW_COUNT), pl.min(FIRST), pl.max(LAST))
            .sort(INDEX)
        )
        offsets = np.cumsum([0, *extents[ROW_COUNT]])
        is_contiguous = (extents[LAST] - extents[FIRST] + 1 == extents[ROW_COUNT]).all()
        divisor = 1 + sum(layout.widths[header] or 1 for header in headers) // _VALUES_PER_ROW
        iter_chunks = self._iter_contiguous if is_contiguous else self._iter_regrouped
        with wrap_read_errors(self.paths[0]):
            for first, last, rows in iter_chunks(columns, offsets, indices, divisor):
                local_offsets = offsets[first : last + 1] - offsets[first]
                yield self._build_batch(np.arange(first, last), local_offsets, rows, signals)

    def _iter_contiguous(
        self, columns: Sequence[pl.Expr], offsets: Ints, indices: Ints, divisor: int
    ) -> _Chunks:
        """Each episode's rows are adjacent, so only the last episode of a chunk is incomplete."""
        # Polars reads far ahead of a slow consumer, so Parquet is scanned one window at a time.
        # Text cannot be entered in the middle.
        window_rows = offsets[-1] if self.layout.table.is_text else _WINDOW_ROWS // divisor
        windows = offsets[indices] // window_rows
        for window in np.split(indices, np.flatnonzero(np.diff(windows)) + 1):
            first, buffer = int(window[0]), None
            rows = self.frame.slice(offsets[first], offsets[window[-1] + 1] - offsets[first])
            # Numbered after the slice; otherwise Polars reads every row before it.
            rows = rows.with_row_index(POSITION, offsets[first])
            for chunk in rows.select(columns).collect_batches(chunk_size=BATCH_ROWS // divisor):
                buffer = chunk if buffer is None else buffer.vstack(chunk)
                last = int(np.searchsorted(offsets, offsets[first] + buffer.height, "right")) - 1
                if last > first:
                    row_count = int(offsets[last] - offsets[first])
                    if np.searchsorted(window, first) < np.searchsorted(window, last):
                        yield first, last, buffer.head(row_count)
                    first, buffer = last, buffer.slice(row_count)

    def _iter_regrouped(
        self, columns: Sequence[pl.Expr], offsets: Ints, indices: Ints, divisor: int
    ) -> _Chunks:
        """Partition the rows into buckets of whole episodes, which spill to a temporary file."""
        buckets = offsets[:-1] // (_BUCKET_ROWS // divisor)
        join_keys = [PART, *self.keys]
        selection = self.layout.build_selection(self.layout.table.headers)
        labels = [column for column in selection if column.meta.output_name() in join_keys]
        episodes = self.segments.select(*join_keys, INDEX).unique()
        episodes = episodes.with_columns(_bucket=buckets[episodes[INDEX].to_numpy()])
        episodes = episodes.filter(pl.col("_bucket").is_in(np.unique(buckets[indices])))
        rows = (
            self.frame.with_row_index(POSITION)
            .select(*columns, *labels, PART)
            .join(episodes.lazy(), on=join_keys, nulls_equal=True)
            .drop(join_keys)
        )
        byte_ranges: dict[int, list[tuple[int, int]]] = {}
        with tempfile.SpooledTemporaryFile(_MAX_UNSPILLED_BYTES) as spill:
            for chunk in rows.collect_batches(
                chunk_size=_BUCKET_ROWS // divisor, maintain_order=False
            ):
                partitions = chunk.partition_by("_bucket", as_dict=True, include_key=False)
                for (bucket,), partition in partitions.items():
                    data = partition.write_ipc(None).getbuffer()
                    byte_ranges.setdefault(bucket, []).append((spill.tell(), spill.write(data)))
            for bucket, ranges in sorted(byte_ranges.items()):
                parts = []
                for start, size in ranges:
                    spill.seek(start)
                    parts.append(pl.read_ipc(io.BytesIO(spill.read(size))))
                first, last = np.searchsorted(buckets, [bucket, bucket + 1])
                sort_key = pl.col(INDEX) * 2**32 + pl.col(POSITION)
                yield int(first), int(last), pl.concat(parts, rechunk=True).sort(sort_key)

    def _build_batch(
        self, index: Ints, offsets: Ints, rows: pl.DataFrame, signals: SignalColumns
    ) -> Batch:
        order_name = next((name for name in ("step", "t") if name in rows.columns), None)
        if order_name is not None:
            rows = self._sort_episodes(rows, offsets, order_name)
        headers = {c.column for coordinates in signals.values() for c in coordinates}
        arrays = {header: self._read_values(rows, header) for header in sorted(headers)}
        values = {
            name: [
                arrays[c] if element is None else arrays[c][:, element]
                for c, element in coordinates
            ]
            for name, coordinates in signals.items()
        }
        t = step = None
        if self.seconds_per_unit is not None:
            t = rows["t"].to_numpy()
            t = t if self.seconds_per_unit == 1 else t * self.seconds_per_unit
        elif order_name is not None:
            counter = rows[order_name].to_numpy()
            spans = counter[offsets[1:] - 1] - counter[offsets[:-1]]
            step = None if (spans == np.diff(offsets) - 1).all() else counter
        return Batch(index, offsets, values, t, step, lambda row: self._locate_row(rows, row))

    def _sort_episodes(self, rows: pl.DataFrame, offsets: Ints, name: str) -> pl.DataFrame:
        """Sort the rows of each episode by the column `name`."""
        values = rows[name].to_numpy()
        descents = _find_descents(values, offsets)
        if not descents.size:
            return rows
        header = self.layout.fields[name]
        if np.isnan(values).any():
            location = self._locate_row(rows, int(np.isnan(values).argmax()))
            cause = f"{header} is blank or not a number."
            raise InputError(cause, "Fill it in.", *location, code="missing_timestamp")
        episodes = np.repeat(np.arange(len(offsets) - 1, dtype=np.uint32), np.diff(offsets))
        keys = pl.DataFrame({"episode": episodes, "value": values})
        order = (
            keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series().to_numpy()
        )
        ordered = values[order]
        if (repeats := _find_descents(ordered, offsets)).size:
            location = self._locate_row(rows, int(order[repeats[0]]))
            raise build_repeated_step_error(header, ordered[repeats[0]], *location)
        if name == "t" and (row := _find_clock_reversal(ordered, descents, offsets)) is not None:
            raise InputError(
                f"{header} runs backwards, from {values[row - 1]:.10g} to {values[row]:.10g}.",
                "Correct the timestamps, or sort the rows by time if they are only out of order.",
                *self._locate_row(rows, row),
                code="decreasing_timestamp",
            )
        return rows.rechunk()[order]

    def _read_values(self, rows: pl.DataFrame, header: str) -> NDArray[Any]:
        """Return a column with shape (rows,) or (rows, width), and NaN where it is blank."""
        column, width = rows[f"={header}"], self.layout.widths[header]

        def create_error(index: int, cause: str, remedy: str, code: str) -> InputError:
            location = self._locate_row(rows, index // (width or 1))
            return InputError(f"{header} {cause}", remedy, *location, code=code)

        if width is not None:
            if column.dtype == pl.String:
                column = column.str.extract_all(VECTOR_ELEMENT)
            if column.dtype != pl.List:
                return column.to_numpy()
            lengths = column.list.len()
            if (is_ragged := (lengths != width) & (lengths > 0)).any():
                row = is_ragged.arg_true()[0]
                cause = f"has {lengths[row]} values, where other rows have {width}."
                raise create_error(
                    row * width, cause, "Give every row the same number.", "ragged_vector"
                )
            if not (lengths == width).fill_null(False).all():
                blank = pl.Series([[None] * width], dtype=column.dtype)
                column = pl.select(pl.when(lengths > 0).then(column).otherwise(blank)).to_series()
            column = column.explode()
        if not column.dtype.is_float():
            column = parse_numbers(column, create_error, self.layout.table.decimal_comma)
        return column.to_numpy() if width is None else column.to_numpy().reshape(-1, width)

    def _locate_row(self, rows: pl.DataFrame, index: int) -> tuple[str, int]:
        part, row = self.frame.slice(rows[POSITION][index], 1).select(PART, ROW).collect().row(0)
        return str(self.paths[part]), int(row - self.row_offsets[part])


def _find_descents(values: Floats, offsets: Ints) -> Ints:
    """Return the rows whose value does not exceed that of the previous row of their episode."""
    is_rising = values[1:] > values[:-1]
    is_rising[offsets[1:-1] - 1] = True
    return np.flatnonzero(~is_rising) + 1


def _find_clock_reversal(ordered: Floats, descents: Ints, offsets: Ints) -> int | None:
    """Return a row at which time goes back in an episode that is otherwise in order.

    In shuffled rows it goes back often, and misplaced rows sort into an even clock.
    """
    episodes, first, counts = np.unique(
        np.searchsorted(offsets, descents, "right") - 1, return_index=True, return_counts=True
    )
    for episode, row, count in zip(episodes, descents[first], counts, strict=True):
        if 10 * count < offsets[episode + 1] - offsets[episode]:
            periods = np.diff(ordered[offsets[episode] : offsets[episode + 1]])
            if periods.max() > 1.02 * periods.min():
                return int(row)
    return None
