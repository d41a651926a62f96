"""The tables that the episodes came from. A trial number is an identity only within its table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.episodes.account import Unused
from robotally.episodes.fields import FILE, SOURCE, WORKSHEET
from robotally.episodes.source import Source
from robotally.readers.parsing.path_labels import build_file_template

TABLE = "_table"  # the index of an episode's `Origin`


@dataclass(frozen=True)
class Origin:
    """One file or worksheet of a plain table, or one whole source of another format."""

    index: int
    path: Path
    worksheet: str
    source: Source

    @property
    def name(self) -> str:
        """The worksheet's name, or else the file's stem."""
        return self.worksheet or self.path.stem

    @cached_property
    def directory(self) -> Path:
        """The absolute directory of the file."""
        return self.path.parent.resolve()

    def __str__(self) -> str:
        return f"{self.path} ({self.worksheet})" if self.worksheet else str(self.path)


@dataclass
class AssemblyLog:
    """Collects what the steps of the assembly report."""

    diagnostics: list[Diagnostic] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)
    excluded: Counter[ExclusionReason] = field(default_factory=Counter)

    def add_unused(self, origin: Origin, code: str, reason: str, rows: Sequence[int] = ()) -> None:
        """Record that `origin`, or only its `rows`, adds no episode."""
        file = str(origin.path)
        if rows:
            entry = Unused("row", file, tuple(map(str, rows)), code, reason, origin.worksheet)
        elif origin.worksheet:
            entry = Unused("worksheet", file, (origin.worksheet,), code, reason)
        else:
            entry = Unused("file", file, (), code, reason)
        self.unused.append(entry)
        self.diagnostics.append(Diagnostic(code, f"Not counted again: {entry}.", file=file))


def assign_origins(
    table: pl.DataFrame, sources: Sequence[Source]
) -> tuple[pl.DataFrame, list[Origin]]:
    """Add TABLE to `table`, and return the origin that each of its values denotes."""
    first = sources[table[SOURCE][0]]
    is_single_table = len(first.files) < 2 and WORKSHEET not in table.columns
    if len(sources) == 1 and (is_single_table or not first.row_kind):
        return table.with_columns(pl.lit(0, pl.UInt32).alias(TABLE)), [
            Origin(0, first.path, "", first)
        ]
    is_plain = pl.col(SOURCE).is_in([i for i, source in enumerate(sources) if source.row_kind])
    worksheet = pl.col(WORKSHEET).fill_null("") if WORKSHEET in table.columns else pl.lit("")
    keys = table.select(
        SOURCE,
        pl.when(is_plain).then(FILE).otherwise(pl.lit("")).alias(FILE),
        worksheet.alias(WORKSHEET),
    )
    distinct = keys.unique().sort(FILE, WORKSHEET, SOURCE).with_row_index(TABLE)
    origins = [
        Origin(index, Path(file) if file else sources[source].path, name, sources[source])
        for index, source, file, name in distinct.rows()
    ]
    indices = keys.join(distinct, on=keys.columns, how="left", maintain_order="left")[TABLE]
    return table.with_columns(indices), origins


def build_overlap_error(cause: str, code: str, origin: Origin, other: Origin) -> InputError:
    """Return the error for two tables that may or may not hold the same runs."""
    remedy = "If they hold the same runs, remove one of them."
    options = []
    if origin.path == other.path:
        remedy += " Otherwise give each a column named session, with different values."
    else:
        template = build_file_template("session", [origin.path, other.path])
        options.append({"from_path": template})
        remedy += f" If they are different runs, pass {format_options(from_path=template)}."
    return InputError(
        cause, remedy, origin.path, code=code, values={"other": str(other), "options": options}
    )
