"""The natural order of labels, in which numbers compare as numbers."""

import polars as pl


def rank_labels(column: pl.Series) -> pl.Series:
    """Replace text with its rank, under which "n4" precedes "n10" and "0.005" precedes "0.02".

    A column of any other type is returned unchanged.
    """
    if column.dtype != pl.String or not column.count():
        return column
    label = pl.col("label")
    labels = column.drop_nulls().unique().to_frame("label")
    # Pad the integer part of each number with zeros to a fixed width; a fraction sorts as text.
    padded = label.str.to_lowercase().str.replace_all(r"\d+(\.\d+)?", "\x01" + "0" * 11 + "${0}")
    natural_key = padded.str.replace_all(r"\x010*(\d{12,})", "${1}") + "\0" + label
    labels = labels.sort(label.cast(pl.Float64, strict=False), natural_key, nulls_last=True)
    return column.cast(pl.Enum(labels["label"])).to_physical()
