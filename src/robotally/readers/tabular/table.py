"""A table under its header, before its rows and columns are interpreted."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.episodes.account import Unused
from robotally.episodes.fields import ROW

SAMPLE_ROW_COUNT = 2000
MAX_COLUMN_COUNT = 5000


class NotEpisodesError(InputError):
    """A valid table about something else. In a directory or a workbook it is skipped."""


@dataclass(frozen=True)
class FileFamily:
    """Files with the same schema. One scan of thousands is much faster than a scan of each."""

    includes: Callable[[Path], bool]
    # Takes the paths, and the name of a column in which to put each row's path.
    scan: Callable[[list[Path], str | None], pl.LazyFrame]
    first_row: int


@dataclass(frozen=True)
class Table:
    """One file, worksheet or data frame.

    Attributes:
        path: The file, or the name of a data frame.
        format: The container, such as "CSV".
        frame: The columns `headers` and ROW. A batch of files also has FILE.
        headers: The distinct column names.
        worksheet: The worksheet's name, in a workbook that has several.
        is_text: Whether all cells are text, as in a file that people edit and annotate.
        decimal_comma: Whether the file has decimal commas.
        rows: The collected `frame`, if it is in memory.
        family: How to read other files with the same schema.
        title_rows: The numbers of the non-blank rows above the header.
        is_own_output: Whether the file states that robotally wrote it.
        skip_reason: Why the worksheet must not be read, if there is a reason.
    """

    path: Path
    format: str
    frame: pl.LazyFrame
    headers: Sequence[str]
    worksheet: str = ""
    is_text: bool = False
    decimal_comma: bool = False
    rows: pl.DataFrame | None = None
    family: FileFamily | None = None
    title_rows: Sequence[int] = ()
    is_own_output: bool = False
    skip_reason: str = ""

    @property
    def name(self) -> str:
        """The worksheet's name, or else the file's stem."""
        return self.worksheet or self.path.stem

    def read_sample(self) -> pl.DataFrame:
        """Return the first `SAMPLE_ROW_COUNT` rows."""
        if self.rows is not None:
            return self.rows.head(SAMPLE_ROW_COUNT)
        sample = self.frame.head(SAMPLE_ROW_COUNT)
        if self.family is not None:
            # Numbered after the slice; otherwise Polars decodes whole row groups.
            sample = self.family.scan([self.path], None).head(SAMPLE_ROW_COUNT)
            sample = sample.with_row_index(ROW, self.family.first_row)
        with wrap_read_errors(self.path):
            return sample.collect()

    def read_rows(self) -> pl.DataFrame:
        """Return all rows."""
        with wrap_read_errors(self.path):
            return self.frame.collect() if self.rows is None else self.rows


@dataclass
class TableLog:
    """Collects the diagnostics and the unused parts of one table."""

    table: Table
    diagnostics: list[Diagnostic] = field(default_factory=list)
    unused: list[Unused] = field(default_factory=list)

    def add_note(self, code: str, message: str, *, is_warning: bool = False, **values: Any) -> None:
        """Record a diagnostic about the table."""
        severity: Literal["warning", "note"] = "warning" if is_warning else "note"
        self.diagnostics.append(
            Diagnostic(code, message, severity=severity, values=values, file=self.table.path)
        )

    def add_unused(
        self,
        kind: Literal["row", "column"],
        names: Iterable[object],
        code: str,
        reason: str,
        *,
        is_reported: bool = True,
    ) -> None:
        """Record unused rows or columns. With `is_reported`, every result mentions them."""
        if listed := tuple(dict.fromkeys(map(str, names))):
            entry = Unused(kind, str(self.table.path), listed, code, reason, self.table.worksheet)
            self.unused.append(entry)
            if is_reported:
                self.add_note(code, f"Not used: {entry}.", kind=kind, names=list(listed))


def build_ambiguity_error(
    cause: str, readings: Sequence[tuple[str, dict[str, Any]]], code: str, file: str | Path,
    row: int | None = None,
) -> InputError:  # fmt: skip
    """Return an error whose remedy lists `readings`: each a description and its options."""
    choices = "; ".join(f"{format_options(**options)} for {text}" for text, options in readings)
    values = {"options": [options for _, options in readings]}
    return InputError(cause, f"Pass {choices}.", file, row, code=code, values=values)


@contextmanager
def wrap_read_errors(path: Path | str) -> Iterator[None]:
    """Convert an error that Polars or the operating system raises for `path` to an `InputError`."""
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        reason = (str(error).strip().splitlines() or ["unreadable"])[0][:200].rstrip(".")
        cause = f"The file is corrupt, truncated or not a table ({reason})."
        raise InputError(cause, "Save or copy it again.", path, code="corrupt_file") from error


def build_typed_table(frame: pl.LazyFrame, path: Path, format_name: str) -> Table:
    """Return the table of a `frame` that has its own column names and types."""
    with wrap_read_errors(path):
        names = frame.collect_schema().names()
    check_column_count(len(names), path)
    headers = deduplicate_headers(names)
    renamed = {name: header for name, header in zip(names, headers, strict=True) if name != header}
    frame = frame.rename(renamed) if renamed else frame
    return Table(path, format_name, frame.with_row_index(ROW, 1), headers)


def check_column_count(column_count: int, path: Path) -> None:
    """Raise an `InputError` if `column_count` exceeds `MAX_COLUMN_COUNT`."""
    if column_count > MAX_COLUMN_COUNT:
        cause = f"The table has {column_count:,} columns; the limit is {MAX_COLUMN_COUNT:,}."
        raise InputError(cause, "Keep the columns that you need.", path, code="too_many_columns")


def deduplicate_headers(names: Sequence[str]) -> list[str]:
    """Return unique names that are neither bookkeeping columns nor Polars patterns."""
    headers: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        header = " ".join(name.split()).lstrip("_^*") or f"column {number}"
        while header in headers:
            header = f"{header} [{number}]"
        headers[header] = None
    return list(headers)
