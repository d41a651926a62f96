"""CSV, TSV and other delimited text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import polars as pl

from robotally.core.encoding import decode_text
from robotally.core.errors import InputError
from robotally.episodes.fields import ROW
from robotally.readers.options import SourceOptions
from robotally.readers.tabular.header import (
    HEADER_SEARCH_ROW_COUNTS,
    Header,
    count_known_names,
    find_header,
    list_mapped_names,
)
from robotally.readers.tabular.table import FileFamily, Table, check_column_count, wrap_read_errors

MAX_IN_MEMORY_BYTES = (
    2_000_000  # a longer file is streamed, and its dialect is found in this prefix
)
MAX_TRANSCODED_BYTES = 500_000_000
_NATIVE_ENCODINGS = ("utf_8", "utf-8", "ascii")  # which Polars reads directly
_SEPARATORS = ",;\t|"


def open_delimited(path: Path, options: SourceOptions) -> list[Table]:
    """Return the table in the file `path`, or none if the file is empty."""
    with path.open("rb") as file:
        prefix = file.read(MAX_IN_MEMORY_BYTES)
    is_complete = len(prefix) < MAX_IN_MEMORY_BYTES
    text, encoding = decode_text(
        prefix if is_complete else _cut_at_line_end(prefix), path, options.encoding
    )
    if not text.strip():
        return []
    is_streamed = not is_complete and encoding in _NATIVE_ENCODINGS and "\n" in text
    if not is_complete and not is_streamed:
        if path.stat().st_size > MAX_TRANSCODED_BYTES:
            cause = f"A file over {MAX_TRANSCODED_BYTES:,} bytes must be in UTF-8."
            raise InputError(cause, "Save it as UTF-8.", path, code="file_too_large")
        text = decode_text(path.read_bytes(), path, options.encoding)[0]
    text = text.replace("\r\n", "\n").replace("\r", "\n")

    separator, rows, line_numbers, header = _find_dialect(text, path, list_mapped_names(options))
    skipped_lines = line_numbers[header.data_start - 1]
    is_padded = not is_streamed and re.search(rf'{re.escape(separator)} +"', text)
    if is_padded:
        text = re.sub(rf'("(?:[^"]|"")*")|(?<={re.escape(separator)}) +(?=")', r"\1", text)

    def scan_files(source: list[Path] | bytes, path_column: str | None = None) -> pl.LazyFrame:
        return pl.scan_csv(
            source,
            has_header=False,
            separator=separator,
            skip_lines=skipped_lines,
            schema=dict.fromkeys(header.names, pl.String),
            missing_columns="insert",
            raise_if_empty=False,
            glob=False,
            include_file_paths=path_column,
        )

    frame = scan_files([path] if is_streamed else text.encode()).with_row_index(
        ROW, skipped_lines + 1
    )
    _check_row_widths(rows, header, path, skipped_lines)
    try:
        with wrap_read_errors(path):
            collected = None if is_streamed else frame.collect()
    except InputError:
        _check_row_widths(_parse_rows(text, separator, path, None)[0], header, path, skipped_lines)
        raise
    preamble = b"".join(islice(io.BytesIO(prefix), skipped_lines))
    family = None
    if (
        encoding in _NATIVE_ENCODINGS
        and b"\r" not in preamble.replace(b"\r\n", b"")
        and preamble.endswith(b"\n")
        and not is_padded
    ):
        family = FileFamily(
            lambda other: _has_prefix(other, preamble), scan_files, skipped_lines + 1
        )
    cells = (cell for row in rows[header.data_start :] for cell in row)
    table = Table(
        path,
        "CSV",
        frame if collected is None else collected.lazy(),
        header.names,
        is_text=True,
        decimal_comma=separator == ";" and any(re.fullmatch(r"\s*-?\d+,\d+\s*", c) for c in cells),
        rows=collected,
        family=family,
        title_rows=[line_numbers[index] for index in header.title_indices],
    )
    return [table]


def _find_dialect(
    text: str, path: Path, mapped_names: Collection[str]
) -> tuple[str, list[list[str]], list[int], Header]:
    """Return the separator, the first rows, the line on which each ends, and the header."""
    for row_count in HEADER_SEARCH_ROW_COUNTS:
        start = "\n".join(text.split("\n", 4 * row_count)[: 4 * row_count])
        candidates = [s for s in _SEPARATORS if s in start or s == ","]
        parsed = {s: _parse_rows(start, s, path, row_count) for s in candidates}
        separator = max(candidates, key=lambda s: _score_rows(parsed[s][0], mapped_names))
        rows, line_numbers = parsed[separator]
        check_column_count(max(map(len, rows)), path)
        header = find_header(rows, mapped_names)
        if header.known_count > 1 or len(rows) < row_count:
            break
    return separator, rows, line_numbers, header


def _has_prefix(path: Path, prefix: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(prefix)) == prefix


def _cut_at_line_end(data: bytes) -> bytes:
    """Truncate `data` without splitting a character, in UTF-16 too."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r"))
    return data[: end - (end % 2 if b"\0" in data[:64] else 0)] if end > 0 else data


def _parse_rows(
    text: str, separator: str, path: Path, max_count: int | None
) -> tuple[list[list[str]], list[int]]:
    """Return up to `max_count` rows, and the line on which each ends."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        numbered = [(row, reader.line_num) for row in islice(reader, max_count)]
    except csv.Error as error:
        if max_count is not None and separator != ",":
            return [[]], [0]
        cause, remedy = f"The file is not a table ({error}).", "Look for an unclosed quote."
        raise InputError(cause, remedy, path, reader.line_num, code="invalid_csv") from error
    return [row for row, _ in numbered] or [[]], [line for _, line in numbered] or [0]


def _score_rows(rows: list[list[str]], mapped_names: Collection[str]) -> tuple[int, int, int]:
    """The correct separator splits a header into known names, and most rows to one width."""
    split_rows = [row for row in rows if len(row) > 1]
    width, count = next(iter(Counter(map(len, split_rows)).most_common(1)), (0, 0))
    known_counts = (count_known_names(row, mapped_names) for row in split_rows[:20])
    return max(known_counts, default=0), count, width


def _check_row_widths(
    rows: list[list[str]], header: Header, path: Path, skipped_lines: int
) -> None:
    """Reject a cell beyond the header, which means that the cells before it have shifted."""
    width = len(rows[header.data_start - 1])
    for number, row in enumerate(rows[header.data_start :], skipped_lines + 1):
        if any(cell.strip() for cell in row[width:]) or len(row) > len(header.names):
            raise InputError(
                f"The row has {len(row)} cells, but the header has {width}.",
                "Put quotes around a cell that contains the separator, such as a decimal comma.",
                path,
                number,
                code="too_many_cells",
            )
