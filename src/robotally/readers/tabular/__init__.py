"""Plain tables: CSV, workbooks, Parquet, JSON records and data frames. It implements `Reader`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.tabular.suffixes import TABLE_SUFFIXES

if TYPE_CHECKING:
    import polars as pl

IS_GENERAL = True


def matches_path(path: Path, head: bytes) -> bool:
    """Return whether `path` is a file with the suffix of a table."""
    if path.suffix.lower() == ".txt":  # Excel's "Unicode Text" is UTF-16 with tabs
        return head.startswith(b"\xff\xfe") and b"\t\0" in head
    return path.suffix.lower() in TABLE_SUFFIXES and (bool(head) or path.is_file())


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read every table in the files `paths`."""
    from robotally.readers.tabular.sources import read_tables

    return read_tables(paths, options)


def read_frame(
    frame: pl.DataFrame, path: Path, format_name: str, options: SourceOptions
) -> list[Source]:
    """Read `frame`, which another reader decoded from `path`, as a plain table."""
    from robotally.readers.tabular.sources import read_tables
    from robotally.readers.tabular.table import build_typed_table

    return read_tables([build_typed_table(frame.lazy(), path, format_name)], options)


def read_grid(
    rows: Sequence[Sequence[str]],
    path: Path,
    format_name: str,
    options: SourceOptions,
    first_row: int = 1,
) -> list[Source]:
    """Read the text cells `rows`, which include the header and start at `first_row` of `path`."""
    from robotally.readers.tabular.header import build_grid_table, convert_rows_to_grid
    from robotally.readers.tabular.sources import read_tables

    table = build_grid_table(convert_rows_to_grid(rows), path, format_name, options, first_row)
    return read_tables([table], options)
