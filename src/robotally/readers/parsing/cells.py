"""Convert columns of any type to labels or to points in time."""

from pathlib import Path

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.episodes.fields import BLANKS, FILE, ROW
from robotally.episodes.units import SECONDS_PER_UNIT
from robotally.readers.parsing.values import CLOCK_UNITS, CellErrorFactory

_LONG_COLUMN_ROWS = 10_000
_ISO_FORMATS = ("%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%dT%H:%M", "%Y-%m-%d")


def build_error_factory(table: pl.DataFrame, name: str) -> CellErrorFactory:
    """Return a factory of errors about the column `name` of a `table` that has FILE and ROW."""

    def create_error(index: int, cause: str, remedy: str, code: str) -> InputError:
        file, row = table[FILE][index], table[ROW][index]
        return InputError(f"{name} {cause}", remedy, file, row, code=code, values={"column": name})

    return create_error


def find_first_true(mask: pl.Series) -> int | None:
    """Return the index of the first true value of `mask`, or None."""
    return mask.arg_true()[0] if mask.any() else None


def convert_to_text(column: pl.Series) -> pl.Series:
    """Return `column` as trimmed text, with null for an empty cell and "3" for 3.0."""
    if column.dtype.is_float():
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype != pl.String:
        return column.cast(pl.String)
    cells = select_distinct_cells(column)
    return (
        column if cells is not column and _trim_cells(cells).equals(cells) else _trim_cells(column)
    )


def list_distinct_words(column: pl.Series, max_count: int = 50) -> list[str]:
    """Return up to `max_count` distinct values of `column` that are not blank, as text."""
    cells = convert_to_text(column.unique(maintain_order=True).head(max_count + len(BLANKS)))
    words = (cell for cell in cells if cell is not None and cell.casefold() not in BLANKS)
    return list(dict.fromkeys(words))[:max_count]


def is_scalar_column(column: pl.Series) -> bool:
    """Return whether the cells of `column` can be converted to text."""
    return not column.dtype.is_nested() and column.dtype not in (pl.Binary, pl.Object)


def select_distinct_cells(column: pl.Series) -> pl.Series:
    """Return the distinct cells of a long, repetitive `column`, and otherwise `column` itself."""
    is_repetitive = (
        len(column) > _LONG_COLUMN_ROWS
        and column.head(_LONG_COLUMN_ROWS).n_unique() < _LONG_COLUMN_ROWS // 10
    )
    return column.unique() if is_repetitive else column


def _trim_cells(column: pl.Series) -> pl.Series:
    trimmed = column.str.strip_chars()
    is_empty = trimmed == ""
    return trimmed.set(is_empty, None) if is_empty.any() else trimmed


def validate_time_unit(unit: str | None, name: str, file: Path) -> str | None:
    """Return `unit`, or raise an `InputError` if the field `name` cannot have it."""
    if unit is not None and unit not in SECONDS_PER_UNIT and unit not in CLOCK_UNITS:
        raise InputError(
            f"{name} is in {unit!r}, which is not a unit of time.",
            f"Pass {format_options(units={name: Placeholder('UNIT')})} with s, ms, min or h, or"
            f" ignore the column with {format_options(map={name: ''})}.",
            file,
            code="invalid_time_unit",
            values={"field": name, "unit": unit},
        )
    return unit


def parse_order(column: pl.Series) -> pl.Series:
    """Return numbers, or ISO dates in seconds. Other date formats are ambiguous, and give null."""
    if column.dtype == pl.String:
        numbers = column.str.strip_chars().cast(pl.Float64, strict=False)
        if numbers.null_count() == column.null_count():
            return numbers
        iso = column.str.strip_chars().str.replace(r"^(\d{4}-\d\d-\d\d)[ T]", "${1}T")
        parsed = [iso.str.to_datetime(f, time_zone="UTC", strict=False) for f in _ISO_FORMATS]
        times = pl.select(pl.coalesce(parsed)).to_series()
        column = times if times.null_count() == column.null_count() else times.clear(len(times))
    if column.dtype == pl.Datetime:
        return column.dt.epoch("us") / 1e6
    return column.cast(pl.Float64, strict=False)


def build_clock_expression(name: str, sample: pl.Series) -> pl.Expr:
    """Return the time or step column `name` as Float64; dates and durations become seconds.

    `sample` holds the first values of the column, which determine its format.
    """
    column = pl.col(name)
    if sample.dtype == pl.Datetime:
        return column.dt.epoch("us") / 1e6
    if sample.dtype == pl.Duration:
        return column.dt.total_nanoseconds() / 1e9
    if sample.dtype == pl.Time:
        return column.to_physical() / 1e9
    if not is_scalar_column(sample):
        return pl.lit(None, pl.Float64).alias(name)
    if sample.dtype != pl.String:
        return column.cast(pl.Float64, strict=False)
    if sample.str.contains(r"^\s*\d{4}-\d\d-\d\d").any():
        return column.map_batches(parse_order, pl.Float64, is_elementwise=True)
    text = column.str.strip_chars()
    if sample.str.contains(r"^\s*\d\d?:\d\d:\d\d").any():
        return text.str.to_time("%H:%M:%S%.f", strict=False).to_physical() / 1e9
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
