"""Column names. Those that differ only in case, separators or a bracketed unit are equal."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING
from unicodedata import normalize

if TYPE_CHECKING:  # the processes that read HDF5 start sooner without Polars
    import polars as pl

_UNIT = re.compile(r"\s*[(\[]\s*([^\d()\[\]][^()\[\]]{0,15}?)\s*[)\]]\s*$")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z][a-z]|ID)")


@cache
def normalize_column_name(name: str) -> str:
    """Return `name` in snake case: "itemsMoved" and "Items moved (n)" give "items_moved"."""
    words = _CAMEL_CASE_BOUNDARY.sub("_", _UNIT.sub("", normalize("NFKC", name)))
    return re.sub(r"[\W_]+", "_", words.casefold()).strip("_")


def extract_unit(name: str) -> str | None:
    """Return the bracketed unit at the end of the column name `name`, in lower case."""
    match = _UNIT.search(normalize("NFKC", name))
    return match[1].casefold() if match else None


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """Return the first of `columns` that `name` denotes; an exact match takes precedence."""
    candidates = list(columns)
    if name.strip() in candidates:
        return name.strip()
    key = normalize_column_name(name).replace("_", "")
    matches = (c for c in candidates if normalize_column_name(c).replace("_", "") == key)
    return next(matches, None)


def find_varying_columns(table: pl.DataFrame, names: Sequence[str]) -> list[str]:
    """Return those of `names` that have more than one value in `table`.

    Unlike `table[name]`, this does not materialize a column that was created from a literal.
    """
    ends = table.head(1000).vstack(table.tail(1000)).select(names)
    return [
        name
        for name in names
        if ends[name].n_unique() > 1 or table.select(name).unique().height > 1
    ]
