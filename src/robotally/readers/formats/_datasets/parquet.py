"""Scan many Parquet files in one query, and attribute a failure to the file that causes it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from robotally.core.errors import InputError
from robotally.episodes.batch import Ints
from robotally.readers.parsing.json_documents import RESTORE_REMEDY

PATH = "_path"  # the column with each row's file
type Query = Callable[[pl.LazyFrame], pl.LazyFrame]


def run_query(files: Sequence[Path], query: Query) -> pl.DataFrame:
    """Run `query` on `files`. It must give the same rows for any partition of `files`."""
    try:
        scan = pl.scan_parquet(
            list(files), glob=False, hive_partitioning=False, include_file_paths=PATH
        )
        return query(scan).collect()
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        if len(files) == 1:
            raise _build_read_error(files[0], error) from None
    # Bisection isolates a corrupt file, and reconciles files that differ only in their types.
    halves = files[: len(files) // 2], files[len(files) // 2 :]
    return pl.concat([run_query(half, query) for half in halves], how="diagonal_relaxed")


def get_numeric_widths(first_row: pl.DataFrame) -> dict[str, int | None]:
    """Return each numeric column's vector length, or None for a scalar."""
    widths: dict[str, int | None] = {}
    for name, dtype in first_row.schema.items():
        if not isinstance(dtype, pl.List | pl.Array):
            if dtype.is_numeric() or dtype == pl.Boolean:
                widths[name] = None
        elif (dtype.inner.is_numeric() or dtype.inner == pl.Boolean) and first_row[name].count():
            widths[name] = len(first_row[name][0])
    return widths


def cast_column(column: str, width: int | None, dtype: type[pl.DataType] = pl.Float64) -> pl.Expr:
    """Cast `column` for `to_matrix`. A row whose length is not `width` fails the query."""
    return pl.col(column).cast(dtype if width is None else pl.Array(dtype, width))


def get_float_type(scan: pl.LazyFrame, column: str) -> type[pl.DataType]:
    """Return Float32 if `column` is stored so, which halves its memory; otherwise Float64."""
    dtype = scan.collect_schema().get(column)
    return pl.Float32 if getattr(dtype, "inner", dtype) == pl.Float32 else pl.Float64


def to_matrix(values: pl.Series) -> NDArray[Any]:
    """Return `values` with the shape (rows, width), and NaN for nulls."""
    return values.to_numpy().reshape(len(values), -1)


def compute_run_offsets(keys: pl.Series) -> Ints:
    """Return the start of each run of equal `keys`, followed by `len(keys)`."""
    return np.append(0, np.cumsum(keys.rle().struct.field("len").to_numpy(), dtype=np.int64))


def _build_read_error(path: Path, error: BaseException) -> InputError:
    with suppress(OSError), path.open("rb") as file:
        if file.read(64).startswith(b"version https://git-lfs"):
            cause = "The file is a Git LFS pointer, not the data."
            return InputError(cause, "Run: git lfs pull", path, code="lfs_pointer")
    detail = str(error).partition("\n")[0][:200]
    cause = f"The Parquet file is truncated, corrupt or inconsistent with its dataset ({detail})."
    return InputError(cause, RESTORE_REMEDY, path, code="corrupt_file")
