"""Find the header among the first rows of a text table."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from robotally.episodes.columns import extract_unit, normalize_column_name
from robotally.episodes.fields import ROW
from robotally.episodes.units import SECONDS_PER_UNIT
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.headers import KNOWN_HEADERS, resolve_field_name
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.parsing.values import CLOCK_UNITS
from robotally.readers.tabular.table import (
    MAX_COLUMN_COUNT,
    Table,
    check_column_count,
    deduplicate_headers,
)
from robotally_client.units import SI_SCALE_BY_UNIT

# The header is searched for in this many rows and then, if they have none, in the larger number.
HEADER_SEARCH_ROW_COUNTS = (60, 1000)

type Rows = Sequence[Sequence[str]]

_NUMBER = re.compile(r"[-+]?[\d.,:/ ]*\d(e[-+]?\d+)?")
_UNITS = {*SECONDS_PER_UNIT, *CLOCK_UNITS, *SI_SCALE_BY_UNIT}
_DIMENSIONLESS_UNITS = {"", "-", "n", "#", "count", "pcs", "unit", "units", "text", "%"}


class Header(NamedTuple):
    """The column names, and where they are."""

    names: list[str]
    data_start: int  # the index of the first data row
    title_indices: list[int]  # the non-blank rows above the header
    known_count: int  # how many of the names are fields


def list_mapped_names(options: SourceOptions) -> set[str]:
    """Return the normalized headers that `options.map` names, which identify the header row."""
    parts = (part for columns in options.map.values() for part in [columns, *columns.split(",")])
    return {normalize_column_name(re.sub(r"\[[-\d: ]*\]", "", part)) for part in parts} - {""}


def count_known_names(row: Sequence[str], mapped_names: Collection[str]) -> int:
    """Return how many distinct cells of `row` are names of fields."""
    cells = (cell for cell in row[:MAX_COLUMN_COUNT] if not cell[:1].isdigit())
    names = {normalize_column_name(cell[:100]) for cell in cells}
    return sum(name in KNOWN_HEADERS or name in mapped_names for name in names)


def find_header(rows: Rows, mapped_names: Collection[str]) -> Header:
    """Find the header in `rows`.

    Titles and a row of group names may be above it, and a row of units below it.
    """
    width = max(map(len, rows))
    rows = [[*(cell.strip() for cell in row), *[""] * (width - len(row))] for row in rows]
    index = first_index = _find_header_index(rows, mapped_names)
    names = list(rows[index])
    known_count = count_known_names(names, mapped_names)
    filled = [name for name in names if name]
    if index and len(set(filled)) < len(filled):
        group, first_index = "", index - 1
        for column, above in enumerate(rows[first_index]):
            group = above or group
            if filled.count(names[column]) > 1 or not names[column]:
                names[column] = f"{group if names[column] else above} {names[column]}".strip()
    units = [cell.strip("()[]").casefold() for cell in [*rows, []][index + 1]]
    if _UNITS & {*units} and {*units} <= _UNITS | _DIMENSIONLESS_UNITS:
        names = [
            f"{name} ({unit})" if unit in _UNITS and not extract_unit(name) else name
            for name, unit in zip(names, units, strict=True)
        ]
        index += 1
    titles = [i for i in range(first_index) if any(rows[i])]
    return Header(deduplicate_headers(names), index + 1, titles, known_count)


def convert_rows_to_grid(rows: Rows) -> pl.DataFrame:
    """Return the ragged text `rows` as a frame, with null for an empty cell."""
    width = max(map(len, rows))
    cells = [[cell or None for cell in [*row, *[""] * (width - len(row))]] for row in rows]
    return pl.DataFrame(cells, {str(index): pl.String for index in range(width)}, orient="row")


def build_grid_table(
    grid: pl.DataFrame, path: Path, format_name: str, options: SourceOptions, first_row: int = 1
) -> Table:
    """Return the table in `grid`, which holds text and starts at `first_row` of `path`."""
    check_column_count(grid.width, path)
    for row_count in HEADER_SEARCH_ROW_COUNTS:
        header = find_header(grid.head(row_count).fill_null("").rows(), list_mapped_names(options))
        if header.known_count > 1 or grid.height <= row_count:
            break
    rows = grid.rename(dict(zip(grid.columns, header.names, strict=True)))
    rows = rows.with_row_index(ROW, first_row).slice(header.data_start)
    titles = [first_row + index for index in header.title_indices]
    return Table(
        path, format_name, rows.lazy(), header.names, is_text=True, rows=rows, title_rows=titles
    )


def _find_header_index(rows: Rows, mapped_names: Collection[str]) -> int:
    """Return the first full row of text, unless a later row names more fields and is not data."""
    cell_counts = [sum(map(bool, row)) for row in rows]
    min_count = max(0.6 * max(cell_counts), min(2, max(cell_counts)))
    # A row such as "Operator:, Ana" is a title.
    candidates = [
        i for i, row in enumerate(rows) if _is_mostly_text(row) and not row[0].endswith(":")
    ]
    index = next((i for i in candidates if cell_counts[i] >= min_count), [*candidates, 0][0])
    known_count = count_known_names(rows[index], mapped_names)
    for candidate in candidates:
        row = rows[candidate]
        count = count_known_names(row, mapped_names)
        # "success" and "fail" name fields, but they are also values.
        is_named = (
            count > known_count
            and count_known_names([c for c in row if not parse_outcome(c)], mapped_names) > 0
        )
        is_wider = any(cell and not name for cell, name in zip(row, rows[index], strict=True))
        is_better = (is_named and (count > 1 or is_wider)) or (
            is_wider and count > max(1, known_count)
        )
        if is_better and (candidate < index or not _is_data_row(rows, candidate, index, is_wider)):
            index, known_count = candidate, count
    return index


def _is_data_row(rows: Rows, index: int, header_index: int, is_wider: bool) -> bool:
    """Return whether row `index` holds values of the columns that row `header_index` names."""
    row, header = rows[index], rows[header_index]
    others = [other for other in rows[header_index + 1 :] if other != row]
    for column, cell in enumerate(row):
        is_outcome = parse_outcome(cell) not in (None, "unlabelled")
        if is_outcome and resolve_field_name(header[column]) in ("outcome", "success"):
            return True
        # A header "success" may be above the value "success"; no other name recurs in its column.
        recurrences = rows[header_index + 1 : index] if is_outcome else others
        if cell and not is_wider and any(other[column] == cell for other in recurrences):
            return True
    return False


def _is_mostly_text(row: Sequence[str]) -> bool:
    cells = [cell for cell in row if cell]
    return 2 * sum(not _NUMBER.fullmatch(cell[:40]) for cell in cells) > len(cells)
