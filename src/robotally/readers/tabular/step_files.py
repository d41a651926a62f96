"""Step tables that have the same columns, concatenated lazily."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from robotally.episodes.batch import Ints
from robotally.episodes.fields import ROW
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.table import Table, wrap_read_errors

PART = "_part"  # the index of the file or worksheet that a row is from
POSITION = "_position"  # the index of a row among the rows of all parts


@dataclass
class StepFiles:
    """The parts are `tables`, and then `relatives`, which are never opened individually."""

    layout: Layout
    tables: list[Table] = field(default_factory=list)
    relatives: list[Path] = field(default_factory=list)

    def add_relative(self, path: Path) -> bool:
        """Add `path` if it is in the first table's family, and return whether it was added."""
        first = self.layout.table
        is_relative = (
            path.suffix == first.path.suffix and first.family and first.family.includes(path)
        )
        self.relatives += [path] if is_relative else []
        return bool(is_relative)

    @property
    def paths(self) -> list[Path]:
        """The path of each part."""
        return [*(table.path for table in self.tables), *self.relatives]

    @property
    def names(self) -> list[str]:
        """The name of each part, which is the id of an episode that has a part to itself."""
        return [*(table.name for table in self.tables), *(path.stem for path in self.relatives)]

    def scan_rows(self) -> pl.LazyFrame:
        """Return every row, with PART. The relatives' ROW continues from file to file."""
        frames = [
            table.frame.with_columns(pl.lit(index, pl.UInt32).alias(PART))
            for index, table in enumerate(self.tables)
        ]
        if self.relatives and (family := self.layout.table.family):
            paths = [path.absolute() for path in self.relatives]
            index = pl.col(PART).cast(pl.Enum(map(str, paths))).to_physical().cast(pl.UInt32)
            rows = family.scan(paths, PART).with_row_index(ROW, family.first_row)
            frames.append(rows.with_columns(index + len(self.tables)))
        return pl.concat(frames, how="vertical_relaxed") if len(frames) > 1 else frames[0]

    def compute_row_offsets(self, first_rows: pl.DataFrame) -> Ints:
        """Return by how much ROW exceeds each part's own numbering, given its first ROW."""
        offsets = np.zeros(len(self.tables) + len(self.relatives), np.int64)
        if family := self.layout.table.family:
            offsets[first_rows[PART].to_numpy()] = first_rows[ROW].to_numpy() - family.first_row
            offsets[: len(self.tables)] = 0
        return offsets

    def check_each_part(self) -> None:
        """Raise the error of the first part that cannot be read on its own."""
        family = self.layout.table.family
        frames = [table.frame for table in self.tables]
        frames += [family.scan([path], None) for path in self.relatives if family]
        for path, frame in zip(self.paths, frames, strict=True):
            with wrap_read_errors(path):
                frame.select(pl.all().last()).collect()
