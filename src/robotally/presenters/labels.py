"""Group labels in sentences and in table views."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from robotally.analyses.grouping import get_field_name
from robotally.document.tables import Column
from robotally.episodes.fields import LABELS, UNNAMED


def format_group_label(row: Mapping[str, Any], keys: Sequence[str]) -> str:
    """Name the group `row` by its columns `keys`: "groot (camera_side left)"."""
    parts = [
        str(row[key]) if key in (*LABELS, "metric") else f"{get_field_name(key)} {row[key]}"
        for key in keys
        if row[key] is not None and (key != "suite" or row[key] != UNNAMED)
    ]
    return f"{parts[0]} ({', '.join(parts[1:])})" if len(parts) > 1 else "".join(parts)


def find_varying_keys(frame: pl.DataFrame, keys: Sequence[str], *required_keys: str) -> list[str]:
    """Return those of `keys` that have several values in `frame` or are in `required_keys`."""
    return [key for key in keys if key in required_keys or frame[key].n_unique() > 1]


def build_label_columns(
    frame: pl.DataFrame, keys: Sequence[str], *required_keys: str
) -> list[Column]:
    """Return a text column for each key that `find_varying_keys` selects."""
    return [
        Column(key, format_heading(get_field_name(key)))
        for key in find_varying_keys(frame, keys, *required_keys)
    ]


def format_heading(name: str) -> str:
    """Turn a snake_case `name` into a column heading."""
    return name.replace("_", " ").capitalize()
