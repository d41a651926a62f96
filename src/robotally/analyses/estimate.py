"""What an analysis returns: typed values and tables, with no sentences."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import polars as pl

from robotally.episodes.collection import Episodes

# Scores that agree to this many digits are tied; later digits depend on the order of a sum.
TIE_SIGNIFICANT_DIGITS = 12


class ResultTable(NamedTuple):
    """A table of a result. The columns `keys` identify a row; column order means nothing."""

    frame: pl.DataFrame
    keys: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The base class of the result of an analysis.

    A subclass adds a `ResultTable` field for each public table, under the table's name, and typed
    fields for whatever else its presenter reports.
    """

    episodes: Episodes  # those used, which account for the excluded ones

    @property
    def result_tables(self) -> dict[str, ResultTable]:
        """The public tables by name, in order of declaration."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, ResultTable)}


def replace_non_finite(frame: pl.DataFrame) -> pl.DataFrame:
    """Replace NaN and infinity with null."""
    floats = pl.col(pl.Float64)
    return frame.with_columns(pl.when(floats.is_finite()).then(floats))
