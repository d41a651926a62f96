"""Convert scalar JSON values to label columns, for the `by`, `where` and `map` options."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

_SCALAR_TYPES = frozenset({str, int, float, bool})
_MAX_LABEL_LENGTH = 500  # a longer string is an embedded file, such as a robot's URDF


def build_label_column(values: Iterable[object]) -> pl.Series:
    """Return JSON `values` as a string column; null, arrays and objects become null."""
    labels = [str(value) if type(value) in _SCALAR_TYPES else None for value in values]
    return pl.Series(labels, dtype=pl.String)


def build_label_table(records: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    """Return a string column for each key that has a scalar value in any of `records`."""
    rows = [
        {
            key: str(value)
            for key, value in record.items()
            if isinstance(value, int | float)
            or (isinstance(value, str) and len(value) <= _MAX_LABEL_LENGTH)
        }
        for record in records
    ]
    keys = sorted({key for row in rows for key in row if not key.startswith("_")})
    return pl.DataFrame([pl.Series(key, [row.get(key) for row in rows], pl.String) for key in keys])
