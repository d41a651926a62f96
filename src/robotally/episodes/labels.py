"""Label equality: labels that differ only in case, whitespace or a final full stop are equal."""

from collections.abc import Iterable

import polars as pl


def normalize_label_column(labels: pl.Expr) -> pl.Expr:
    """Return the comparison key of each label."""
    collapsed = labels.str.normalize("NFKC").str.replace_all(r"\s+", " ")
    return collapsed.str.strip_chars(" \0\u200b\ufeff").str.strip_suffix(".").str.to_lowercase()


def normalize_labels(labels: Iterable[str]) -> list[str]:
    """Return the comparison key of each label, in order."""
    # A command-line argument can contain lone surrogates, which Polars rejects.
    texts = [label.encode(errors="replace").decode() for label in labels]
    column = pl.lit(pl.Series(texts, dtype=pl.String))
    return pl.select(normalize_label_column(column)).to_series().to_list()


def normalize_label(label: str) -> str:
    """Return the comparison key of one label. Prefer `normalize_labels` in a loop."""
    return normalize_labels([label])[0]


def find_label(name: str, labels: Iterable[str]) -> str | None:
    """Return the label that `name` denotes; an exact match takes precedence."""
    candidates = list(labels)
    if name in candidates:
        return name
    key, *candidate_keys = normalize_labels([name, *candidates])
    return candidates[candidate_keys.index(key)] if key in candidate_keys else None
