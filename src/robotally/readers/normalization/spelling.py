"""Give each label one spelling."""

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_list
from robotally.episodes.fields import FIELDS
from robotally.episodes.labels import normalize_label_column

_FREE_TEXT_FIELDS = ("episode", "outcome", "outcome_word", "video", "rate_source", "note")


def unify_spellings(table: pl.DataFrame) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """Replace each label with the most common spelling among the labels that are equal to it."""
    replacements: list[tuple[str, str]] = []
    texts = [name for name, dtype in table.schema.items() if dtype == pl.String]
    labels = pl.col([name for name in texts if name[0] != "_" and name not in _FREE_TEXT_FIELDS])
    key = normalize_label_column(pl.col("spelling"))
    for distinct in table.select(labels.unique().drop_nulls().implode()):
        name, spellings = distinct.name, distinct[0].to_frame("spelling")
        if spellings.height < 2 or spellings.select(key.n_unique()).item() == spellings.height:
            continue
        counts = table[name].drop_nulls().alias("spelling").value_counts()
        counts = counts.sort("count", "spelling", descending=[True, False])
        counts = counts.select("spelling", common=pl.col("spelling").first().over(key))
        rare = counts.filter(pl.col("spelling") != pl.col("common"))
        table = table.with_columns(table[name].replace(rare["spelling"], rare["common"]))
        replacements += rare.rows() if name in FIELDS else []
    message = f"Read {format_list(f'{rare!r} as {common!r}' for rare, common in replacements)}."
    diagnostic = Diagnostic("labels_unified", message, values={"spellings": dict(replacements)})
    return table, [diagnostic] if replacements else []
