"""Withhold whatever names an episode's policy. Columns are allowed by name, never excluded."""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from robotally.explorer.columns import DETECTED_FAILURE, IS_REVIEWED, Column
from robotally.readers.normalization.explorer_labels import LABEL_FIELDS

HIDDEN_TEXT = "[hidden]"

_SCENE_FIELDS = ("suite", "task", "condition")
_TEXT_FIELDS = ("failure_mode", "note")


def select_blind_columns(table: pl.DataFrame, columns: Sequence[Column]) -> list[Column]:
    """Return the `columns` that may be shown.

    A suite, task or condition that only one policy has would identify it, so its column is
    withheld. Motion metrics are withheld, because sorting by jerk separates most policies.
    """
    min_count = min(2, table["policy"].n_unique())
    shared = [
        name
        for name in _SCENE_FIELDS
        if (table.group_by(name).agg(pl.col("policy").n_unique())["policy"] >= min_count).all()
    ]
    allowed = {*shared, *LABEL_FIELDS, "duration_s", DETECTED_FAILURE, IS_REVIEWED}
    return [column for column in columns if column.name in allowed]


def clear_recorded_text(table: pl.DataFrame) -> pl.DataFrame:
    """Remove the source's free text, which may describe a policy in any words."""
    return table.with_columns(pl.lit(None, pl.String).alias(name) for name in _TEXT_FIELDS)


def mask_policy_names(labels: pl.DataFrame, policies: Iterable[str]) -> pl.DataFrame:
    """Replace the names of `policies` in the text of `labels`, which predate this session."""
    names = "|".join(map(re.escape, sorted(policies, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", re.IGNORECASE)
    return labels.with_columns(
        pl.Series(name, [t and pattern.sub(HIDDEN_TEXT, t) for t in labels[name]], pl.String)
        for name in _TEXT_FIELDS
    )
