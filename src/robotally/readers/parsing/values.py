"""Parse numbers and durations in the formats that people type."""

import re
import unicodedata
from collections.abc import Callable, Collection

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.episodes.fields import BLANKS
from robotally.episodes.units import SECONDS_PER_UNIT

# Units in headers such as "Duration (mm:ss)", with the unit of their first component.
CLOCK_UNITS = {
    **dict.fromkeys(["m:ss", "mm:ss", "min:s", "min:sec"], "min"),
    **dict.fromkeys(["h:mm", "hh:mm", "h:mm:ss", "hh:mm:ss"], "h"),
}
FRACTION = r"^\s*(\d{1,9})\s*(?:/|of|out of)\s*(\d{1,9})\s*(?:\([^)]*\))?\s*$"
# The date with which a workbook stores a time that has no date.
WORKBOOK_TIME = re.compile(r"^(?:1899-12-3[01]|1904-01-01) ")

# Creates the error for one cell from its index in the column, a cause, a remedy and a code.
type CellErrorFactory = Callable[[int, str, str, str], InputError]
# Creates the parser of one cell from the column's distinct cells and its decimal mark.
type _ParserFactory = Callable[[Collection[str], str | None], Callable[[str], float]]

_NUMBER = r"[-+]?(?:\d[\d.,]{0,40}|[.,]\d{1,40})(?:e[-+]?\d{1,3})?"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:\{0}\d{{3}})+"  # {0} is the thousands separator
_QUANTITY = re.compile(rf"({_NUMBER}) ?([a-zμ]{{1,12}})\.? ?")
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d{1,9})?)")


class _CellError(Exception):
    """Its arguments are a cause, a remedy and a code."""


def has_fractions(column: pl.Series) -> bool:
    """Return whether `column` has a cell such as "6/10"."""
    return column.dtype == pl.String and bool(column.str.contains(FRACTION).any())


def parse_numbers(
    column: pl.Series, create_error: CellErrorFactory, decimal_comma: bool = False
) -> pl.Series:
    """Return `column` as Float64, with null for blank cells.

    `decimal_comma` states that other columns of the file have decimal commas.
    """
    return _parse_column(
        column, create_error, decimal_comma, lambda _, mark: lambda text: _parse_number(text, mark)
    )


def parse_durations(
    column: pl.Series, create_error: CellErrorFactory, unit: str | None, decimal_comma: bool = False
) -> pl.Series:
    """Return `column` in seconds. A cell is a number in `unit`, "3:45", "1:03:45" or "3m 45s"."""
    if column.dtype == pl.Time:
        return column.to_physical() / 1e9
    if column.dtype == pl.Duration:
        return column.dt.total_nanoseconds() / 1e9
    if unit in CLOCK_UNITS:
        is_number = column.cast(pl.String).str.contains(r"^\s*[\d.,]*[1-9][\d.,]*\s*$")
        if is_number.any():
            index = is_number.arg_true()[0]
            cause = f"is {column[index]}, but its unit is {unit}."
            raise create_error(index, cause, f"Write it as {unit}.", "invalid_duration")
    scale = SECONDS_PER_UNIT[CLOCK_UNITS.get(unit or "", unit or "s")]

    def create_parser(cells: Collection[str], mark: str | None) -> Callable[[str], float]:
        parse_clock = _create_clock_parser(cells, scale == 3600, column.name)
        return lambda text: (
            parse_clock(text) if ":" in text else _parse_duration(text, mark, scale, column.name)
        )

    return _parse_column(column, create_error, decimal_comma, create_parser, scale)


def _parse_column(
    column: pl.Series,
    create_error: CellErrorFactory,
    decimal_comma: bool,
    create_parser: _ParserFactory,
    scale: float = 1.0,
) -> pl.Series:
    if column.dtype.is_nested() or column.dtype.is_temporal() or column.dtype == pl.Binary:
        cause = f"holds values of type {column.dtype}, not numbers."
        raise create_error(0, cause, "Map another column.", "invalid_column_type")
    if not column.dtype.is_numeric() and column.dtype != pl.Boolean:
        column = column.cast(pl.String)
    numbers = column.cast(pl.Float64, strict=False)
    has_thousands_points = (
        decimal_comma
        and column.dtype == pl.String
        and column.str.contains(rf"^\s*{_GROUPED.format('.')}\s*$").any()
    )
    if numbers.null_count() == column.null_count() and not has_thousands_points:
        return numbers if scale == 1 else numbers * scale
    # Decimal commas and blank markers are common, so they are handled without a Python loop.
    text = column.str.strip_chars()
    text = text.set(text.str.to_lowercase().is_in(list(BLANKS)), None)
    has_points = text.str.contains(".", literal=True).any()
    if not has_points and (decimal_comma or _has_decimal_comma(text)):
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count() and not has_thousands_points:
        return numbers * scale

    cells = {cell: _normalize_cell(cell) for cell in text.drop_nulls().unique(maintain_order=True)}
    parse_cell = create_parser(cells.values(), _find_decimal_mark(cells.values(), decimal_comma))
    values = {}
    for cell, normalized in cells.items():
        try:
            values[cell] = parse_cell(normalized)
        except _CellError as error:
            index = text.index_of(cell) or 0
            cause, remedy, code = error.args
            raise create_error(index, f"is {column[index][:60]!r}, {cause}", remedy, code) from None
    return text.replace_strict(values, default=None, return_dtype=pl.Float64)


def _has_decimal_comma(text: pl.Series) -> bool:
    return bool(text.str.contains(r"(?:^|[^\d,])0,\d|,(?:\d{1,2}|\d{4,})(?:\D|$)").any())


def _normalize_cell(cell: str) -> str:
    text = unicodedata.normalize("NFKC", cell[:200]).casefold().replace("−", "-")
    return re.sub(r"(?<=\d)[ '’](?=\d{3}(?!\d))", "", " ".join(text.split()))


def _find_decimal_mark(cells: Collection[str], decimal_comma: bool) -> str | None:
    """Return the column's decimal mark, or None if `cells` leave "1,234" ambiguous."""
    marks = set()
    for text in cells:
        for number in re.findall(_NUMBER, text):
            mark = max(".,", key=number.rfind)
            if mark in number and not re.fullmatch(_GROUPED.format(mark), number):
                marks.add(mark)
    if not marks and (decimal_comma or not any("," in text for text in cells)):
        return "," if decimal_comma else "."
    return marks.pop() if len(marks) == 1 else None


def _parse_number(text: str, decimal_mark: str | None) -> float:
    not_a_number = _CellError(
        "which is not a number.", "Write a plain number, or leave it blank.", "invalid_number"
    )
    if not re.fullmatch(_NUMBER, text):
        raise not_a_number
    mark = max(".,", key=text.rfind)
    if re.fullmatch(_GROUPED.format(mark), text):
        if text.count(mark) == 1 and decimal_mark is None:
            raise _CellError(
                f"where {mark!r} could mark decimals or thousands.",
                "Write it with a decimal point and no thousands separator.",
                "ambiguous_number",
            )
        if text.count(mark) > 1 or decimal_mark != mark:
            return float(text.replace(mark, ""))
    whole, _, fraction = text.rpartition(mark) if mark in text else (text, "", "")
    separator = ".,".replace(mark, "")
    if mark in whole or (
        separator in whole and not re.fullmatch(_GROUPED.format(separator), whole)
    ):
        raise not_a_number
    return float(whole.replace(separator, "") + (f".{fraction}" if mark in text else ""))


def _parse_duration(text: str, decimal_mark: str | None, scale: float, name: str) -> float:
    if re.fullmatch(_NUMBER, text):
        return _parse_number(text, decimal_mark) * scale
    quantities = _QUANTITY.findall(text)
    if (
        not quantities
        or _QUANTITY.sub("", text)
        or any(u not in SECONDS_PER_UNIT for _, u in quantities)
    ):
        raise _build_duration_error(name)
    return sum(
        _parse_number(number, decimal_mark) * SECONDS_PER_UNIT[unit] for number, unit in quantities
    )


def _build_duration_error(name: str) -> _CellError:
    remedy = (
        'Write it as 225, 3:45 or "3 min 45 s", or ignore the column with '
        f"{format_options(map={name: ''})}."
    )
    return _CellError("which is not a duration.", remedy, "invalid_duration")


def _create_clock_parser(
    cells: Collection[str], is_in_hours: bool, name: str
) -> Callable[[str], float]:
    """Parse "3:45" as minutes and seconds. A spreadsheet stores and exports it as 3:45:00."""
    clocks = [m for cell in cells if (m := _CLOCK.fullmatch(WORKBOOK_TIME.sub("", cell)))]
    # Whole minutes only: either every cell, or every cell of an hour or more.
    are_whole_minutes = all(match[1] and match[3] == "00" for match in clocks)
    max_minutes = max((60 * int(match[1] or 0) + int(match[2]) for match in clocks), default=0)
    long_clocks = [match for match in clocks if int(match[1] or 0)]
    was_retyped = not is_in_hours and (
        (are_whole_minutes and max_minutes > 10)
        or ({m[3] for m in long_clocks} == {"00"} and any(int(m[2]) for m in long_clocks))
    )

    def parse_clock(text: str) -> float:
        match = _CLOCK.fullmatch(WORKBOOK_TIME.sub("", text))
        if match is None:
            raise _build_duration_error(name)
        hours, minutes, seconds = int(match[1] or 0), int(match[2]), match[3].replace(",", ".")
        if was_retyped and match[1]:
            raise _CellError(
                "which could be minutes and seconds that a spreadsheet took for hours and minutes.",
                "Write the durations in seconds or, if hours are meant, pass "
                f"{format_options(units={name: 'h:mm:ss'})}.",
                "ambiguous_duration",
            )
        total = 3600 * hours + 60 * minutes + float(seconds)
        return total * 60 if is_in_hours and not match[1] else total

    return parse_clock
