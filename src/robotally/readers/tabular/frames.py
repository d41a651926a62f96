"""Polars and pandas data frames."""

from pathlib import Path
from typing import Any

import polars as pl

from robotally.core.errors import InputError
from robotally.readers.tabular.table import Table, build_typed_table, deduplicate_headers


def convert_frame(frame: Any, name: str) -> Table:
    """Return the table of a Polars or pandas `frame`. Its rows are numbered from 1."""
    if hasattr(frame, "reset_index") and hasattr(frame, "columns"):
        has_named_index = bool({*frame.index.names} - {None, *frame.columns})
        flat = frame.reset_index(drop=not has_named_index, allow_duplicates=True)
        headers = deduplicate_headers(list(map(str, flat.columns)))
        frame = pl.DataFrame([_convert_column(h, flat.iloc[:, i]) for i, h in enumerate(headers)])
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame):
        raise InputError(
            f"An input must be a path or a data frame, got {type(frame).__name__}.",
            "Pass paths, or Polars or pandas frames, as separate arguments.",
            code="invalid_input_type",
        )
    return build_typed_table(frame.lazy(), Path(name), "frame")


def _convert_column(name: str, column: Any) -> pl.Series:
    """Convert a pandas column through NumPy and lists, which does not need pyarrow."""
    values = column.to_numpy()
    if values.dtype.kind in "mM":
        return pl.Series(name, values.astype(f"{values.dtype.kind}8[us]"))
    if values.dtype.kind != "O":
        return pl.Series(name, values, nan_to_null=True)
    cells = [
        cell.tolist() if hasattr(cell, "tolist") else cell
        for cell in column.astype(object).where(column.notna(), None)
    ]
    types = {type(cell) for cell in cells} - {type(None)}
    if not (types <= {list, tuple} or types <= {int, float} or types == {bool}):
        cells = [cell if cell is None else str(cell) for cell in cells]
    return pl.Series(name, cells, strict=False)
