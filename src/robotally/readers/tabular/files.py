"""Open any file that may hold plain tables."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from robotally.core.errors import InputError
from robotally.readers.options import SourceOptions
from robotally.readers.tabular.delimited import open_delimited
from robotally.readers.tabular.suffixes import (
    JSON_SUFFIXES,
    PARQUET_SUFFIXES,
    TEXT_SUFFIXES,
    WORKBOOK_SUFFIXES,
)
from robotally.readers.tabular.table import FileFamily, Table, build_typed_table, wrap_read_errors

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_tables(path: Path, options: SourceOptions) -> list[Table]:
    """Return the tables in the file `path`; none if it is valid but holds no table."""
    try:
        with path.open("rb") as file:
            head = file.read(64)
    except OSError as error:
        cause = f"Cannot read the file: {error.strerror}."
        raise InputError(cause, "Check the path.", path, code="unreadable_file") from error
    suffix = path.suffix.lower()
    if head.startswith(b"PAR1") or suffix in PARQUET_SUFFIXES:
        return [_open_parquet(path)]
    if head.startswith(_WORKBOOK_SIGNATURES) or suffix in WORKBOOK_SUFFIXES:
        from robotally.readers.tabular.workbook import open_workbook

        return open_workbook(path, options)
    if suffix in JSON_SUFFIXES or (suffix not in TEXT_SUFFIXES and head.startswith(b'{"')):
        from robotally.readers.tabular.json_records import open_json

        return open_json(path, options.encoding)
    return open_delimited(path, options)


def _open_parquet(path: Path) -> Table:
    def scan_files(paths: list[Path], path_column: str | None = None) -> pl.LazyFrame:
        return pl.scan_parquet(
            paths, glob=False, hive_partitioning=False, include_file_paths=path_column
        )

    def read_schema(file: Path) -> pl.Schema:
        with wrap_read_errors(file):
            return scan_files([file]).collect_schema()

    schema = read_schema(path)
    table = build_typed_table(scan_files([path]), path, "Parquet")
    family = FileFamily(lambda other: read_schema(other) == schema, scan_files, 1)
    return replace(table, family=family) if table.headers == schema.names() else table
