"""Numbers as text. This is the one place that rounds, so that all outputs agree."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from robotally.document.tables import Column, TableView


class Cell(NamedTuple):
    """A value and its qualifier, an interval or a count. Both are unescaped text."""

    value: str
    aside: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.aside}".strip()


def format_rows(view: TableView) -> list[list[Cell]]:
    """Format every cell of `view`."""
    rows = view.frame.iter_rows(named=True)
    return [[format_cell(column, row) for column in view.columns] for row in rows]


def format_cell(column: Column, row: Mapping[str, Any]) -> Cell:
    """Format the value of `column` in `row`, with its interval and counts."""
    value = row[column.name]
    text = column.missing if value is None else format_value(value, column)
    if column.marker and row[column.marker]:
        text += "*"
    qualifiers = []
    if column.interval:
        low, high = (
            None if limit is None else _format_bare_number(limit, column)
            for limit in (row[f"{column.name}_low"], row[f"{column.name}_high"])
        )
        if low and high:
            qualifiers.append(f"[{low}, {high}]")
        elif low or high:
            qualifiers.append(f"[≥ {low}]" if low else f"[≤ {high}]")
    if column.ratio and row[column.ratio[1]]:
        qualifiers.append(f"({row[column.ratio[0]]:,}/{row[column.ratio[1]]:,})")
    return Cell(text, " ".join(qualifiers))


def format_value(value: Any, column: Column) -> str:
    """Format one value in the style of `column`."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if column.style == "text":
        return str(value)
    return _format_bare_number(value, column) + ("%" if column.style in ("share", "change") else "")


def format_number(value: float, digits: int | None = 1) -> str:
    """Format `value` with `digits` decimals, or with four significant figures for None."""
    return format_value(value, Column("", "", "number", digits))


def format_share(share: float, digits: int = 1) -> str:
    """Format `share`, from 0 to 1, as a percentage with `digits` decimals."""
    return format_value(share, Column("", "", "share", digits))


def _format_bare_number(value: float, column: Column) -> str:
    if column.style == "count":
        return f"{value:,.0f}"
    if column.style == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if column.style in ("share", "points"):
        value *= 100
    digits = column.digits
    if digits is None:
        digits = max(0, 3 - math.floor(math.log10(abs(value)))) if value else 0
    if column.style == "share" and 0 < value < 100:
        # Clamp the share so that rounding cannot produce 0% or 100%.
        value = min(max(value, 10.0**-digits), 100 - 10.0**-digits)
    # Discard floating-point noise, which would decide whether 97.75 rounds up or down.
    value = round(float(value), digits + 6)
    sign = "+" if column.style in ("signed", "change", "points") else ""
    return f"{value:{sign}z.2e}" if digits > 6 else f"{value:{sign}z,.{digits}f}"
