"""Group and sort episodes by their labels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from robotally.episodes.batch import Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import LABELS
from robotally.episodes.label_order import rank_labels

# A `by` field is copied to a column with this prefix, which no computed column can collide with.
_KEY_PREFIX = "by:"
# Analyses give these fields their own meaning, and never compute a column of the same name.
_UNPREFIXED_KEYS = (*LABELS, "serving")


def add_group_keys(
    episodes: Episodes, by: str | Sequence[str], *implicit_keys: str
) -> tuple[Episodes, list[str]]:
    """Resolve the user's `by` fields to key columns that cannot collide with computed columns.

    Args:
        episodes: The episodes to group.
        by: Field names or file headers; commas may separate them.
        implicit_keys: The fields by which the analysis groups in any case. They are omitted.

    Returns:
        `episodes` with the key columns, and the names of those columns. `get_field_name` gives
        the name to show; result tables get that name when they are presented.
    """
    names = [by] if isinstance(by, str) else by or []
    columns = (episodes.resolve_column(part) for name in names for part in name.split(","))
    column_by_key = {
        column if column in _UNPREFIXED_KEYS else _KEY_PREFIX + column: column
        for column in columns
        if column not in implicit_keys
    }
    if copies := [episodes.table[c].alias(key) for key, c in column_by_key.items() if key != c]:
        episodes = replace(episodes, table=episodes.table.with_columns(copies))
    return episodes, list(column_by_key)


def get_field_name(key: str) -> str:
    """Return the name of the field that the key column `key` holds."""
    return key.removeprefix(_KEY_PREFIX)


def is_selection_key(column: str) -> bool:
    """Return whether the values of the result column `column` select episodes, or name a metric."""
    return column in (*_UNPREFIXED_KEYS, "metric") or column.startswith(_KEY_PREFIX)


def sort_by_labels(frame: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Sort `frame` by the columns `keys`, with numbers in labels in numeric order."""
    sort_columns = [rank_labels(column) for column in frame.select(keys)]
    return frame.sort(sort_columns, nulls_last=True, maintain_order=True) if keys else frame


def group_rows(frame: pl.DataFrame, keys: Sequence[str]) -> tuple[pl.DataFrame, Ints]:
    """Return the sorted distinct values of `keys`, and the group index of each row of `frame`."""
    if not keys or frame.is_empty():
        return frame.select(keys).head(1), np.zeros(frame.height, np.int64)
    # Episodes are sorted by their labels, so equal keys form few contiguous segments.
    is_boundary = pl.any_horizontal(pl.col(key).ne_missing(pl.col(key).shift()) for key in keys)
    starts = np.union1d(0, frame.select(is_boundary.arg_true()).to_series().to_numpy())
    segments = frame.select(keys)[starts]
    groups = sort_by_labels(segments.unique(), keys)
    segments = segments.join(
        groups.with_row_index("_group"), keys, "left", nulls_equal=True, maintain_order="left"
    )
    group_indices = segments["_group"].to_numpy().astype(np.int64)
    return groups, np.repeat(group_indices, np.diff(starts, append=frame.height))
