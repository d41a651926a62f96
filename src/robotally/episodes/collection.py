"""The episodes that every analysis takes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from robotally.core.diagnostics import (
    Diagnostic,
    ExclusionReason,
)
from robotally.core.errors import InputError
from robotally.core.text import format_count, format_list
from robotally.episodes.account import Account
from robotally.episodes.batch import SIGNALS, Batch, Ints, Signal
from robotally.episodes.columns import find_column
from robotally.episodes.fields import BLANKS, FIELDS_BY_NAME, FILE, INDEX, KEY, ROW, SOURCE
from robotally.episodes.source import Source
from robotally.episodes.trajectories.iterator import EpisodeTrajectory, assemble_trajectories

EVENTS_SCHEMA = pl.Schema({KEY: pl.UInt32, "time_s": pl.Float64, "kind": pl.String})


@dataclass(frozen=True, repr=False)
class Episodes:
    """Episodes from any number of sources, validated and in a canonical order.

    `table` has one row per episode: every column of `fields.FIELDS`, the bookkeeping columns,
    and the sources' other columns as text. `events` is sorted by episode and time.
    """

    table: pl.DataFrame
    events: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=EVENTS_SCHEMA))
    sources: Sequence[Source] = ()
    diagnostics: Sequence[Diagnostic] = ()
    excluded: Mapping[ExclusionReason, int] = field(default_factory=dict)  # episode counts
    account: Account = field(default_factory=Account)
    # Expensive results by KEY, shared with every subset, so that trajectories are read once.
    cache: dict[str, object] = field(default_factory=dict, compare=False)

    def __len__(self) -> int:
        return self.table.height

    def __repr__(self) -> str:
        policies = format_list(self.table["policy"].unique(maintain_order=True))
        return f"<{format_count(len(self), 'episode')} of {policies}>"

    @property
    def files(self) -> list[Path]:
        """Every file that was read."""
        return sorted({file for source in self.sources for file in source.files or [source.path]})

    def filter_rows(self, predicate: pl.Expr, reason: ExclusionReason) -> Episodes:
        """Return the episodes that satisfy `predicate`; count the others under `reason`."""
        table = self.table.filter(predicate)
        if table.height == len(self):
            return self
        excluded_count = self.excluded.get(reason, 0) + len(self) - table.height
        events = self.events.filter(pl.col(KEY).is_in(table[KEY].implode()))
        return replace(
            self, table=table, events=events, excluded={**self.excluded, reason: excluded_count}
        )

    def resolve_column(self, name: str) -> str:
        """Return the column that `name` denotes: a field, or the header that it was read from."""
        visible = [column for column in self.table.columns if not column.startswith("_")]
        headers = {
            header: field for source in self.sources for field, header in source.columns.items()
        }
        if (column := find_column(name, visible)) is not None:
            return column
        if (header := find_column(name, headers)) is not None and headers[header] in visible:
            return headers[header]
        recorded = [column for column in visible if self.table[column].count()]
        raise InputError(
            f"There is no field {name!r}.",
            f"Use one of {format_list(recorded, 30)}.",
            code="unknown_field",
            values={"field": name},
        )

    def get_numeric_column(self, name: str) -> pl.Series:
        """Return the field or extra column `name` as Float64, null where it is not recorded.

        Raises:
            InputError: A value is not a finite number, or is outside the bounds of its field.
        """
        column = self.table[self.resolve_column(name)]
        numbers = column.cast(pl.Float64, strict=False).fill_nan(None)
        is_blank = column.is_null() | column.cast(pl.String).str.to_lowercase().is_in(list(BLANKS))
        is_valid, expected = numbers.is_finite(), "a number"
        if (field := FIELDS_BY_NAME.get(column.name)) and field.bounds:
            is_valid = numbers.is_between(*field.bounds)
            expected = "a number from {:g} to {:g}".format(*field.bounds)
        invalid = (~is_blank & ~is_valid.fill_null(False)).arg_true()
        if len(invalid):
            value = column[invalid[0]]
            raise InputError(
                f"{column.name} must be {expected}, got {value!r}.",
                "Correct the value, or leave it blank.",
                *self.table.select(FILE, ROW).row(invalid[0]),
                code="invalid_numeric_column",
                values={"column": column.name, "value": value},
            )
        return numbers

    def iter_trajectories(self) -> Iterator[EpisodeTrajectory]:
        """Yield the labels and signals of each episode that has a trajectory, in reading order."""
        return assemble_trajectories(self.table, self.iter_batches(SIGNALS))

    def iter_batches(self, signals: Collection[Signal]) -> Iterator[tuple[Source, Ints, Batch]]:
        """Stream trajectories, each batch with its episodes' rows in `table`, or -1 if absent."""
        indices = self.table.select(SOURCE, INDEX).with_row_index("row")
        for (source_index,), part in sorted(indices.partition_by(SOURCE, as_dict=True).items()):
            source = self.sources[source_index]
            if source.trajectories is not None:
                rows = np.full(source.episodes.height, -1)
                rows[part[INDEX].to_numpy()] = part["row"].to_numpy()
                for batch in source.trajectories(np.flatnonzero(rows >= 0), signals):
                    yield source, rows[batch.index], batch
