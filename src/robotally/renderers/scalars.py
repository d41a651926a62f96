"""Flatten the tables of a document into named numbers, for experiment trackers."""

import hashlib
import re
from functools import lru_cache

import polars as pl
import polars.selectors as cs

from robotally.document.model import Document
from robotally.episodes.fields import UNNAMED

# Tables with one of these keys describe single episodes or samples of a curve.
_DETAIL_KEYS = frozenset(["episode", "time_s"])
_MAX_LABEL_LENGTH = 48  # MLflow allows 250 characters in a name
_MAX_ROW_NAME_LENGTH = 180


def render_scalars(document: Document) -> dict[str, float]:
    """Return each non-null number under the name "table/key/.../column"."""
    scalars: dict[str, float] = {}
    for table_name, frame in document.tables.items():
        keys = document.key_columns[table_name]
        if _DETAIL_KEYS.intersection([*keys, *frame.columns]):
            continue
        values = frame.drop(keys).select(cs.numeric() | cs.boolean()).cast(pl.Float64)
        if values.is_empty():
            continue
        # A name must not depend on the other rows, so that it is the same in every result.
        labels = frame.select(keys).cast(pl.String).rows() if keys else [()] * frame.height
        for row_labels, row in zip(labels, values.iter_rows(named=True), strict=True):
            parts = [_sanitize_name(label) for label in row_labels if label not in (None, UNNAMED)]
            prefix = _truncate_name("/".join([table_name, *parts]), _MAX_ROW_NAME_LENGTH)
            while any(f"{prefix}/{_sanitize_name(column)}" in scalars for column in row):
                prefix += "_"  # another row has the same labels in different columns
            scalars |= {
                f"{prefix}/{_sanitize_name(column)}": value
                for column, value in row.items()
                if value is not None
            }
    return scalars


@lru_cache(4096)
def _sanitize_name(label: str) -> str:
    """Replace unsafe characters. A hash keeps different labels apart if more than spaces change."""
    spaced = label.replace(" ", "_")
    safe = re.sub(r"[^A-Za-z0-9_.-]|^\.|(?<=\.)\.", "_", spaced)
    return _truncate_name(
        safe if safe == spaced else f"{safe}-{_hash_text(label)}", _MAX_LABEL_LENGTH
    )


def _truncate_name(name: str, max_length: int) -> str:
    return name if len(name) <= max_length else f"{name[: max_length - 7]}-{_hash_text(name)}"


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]
