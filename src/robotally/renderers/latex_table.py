"""Lay out a table view for LaTeX, so that it fits the line without being scaled down."""

import math
import string
import textwrap
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from robotally.document.formatting import Cell, format_rows
from robotally.document.names import shorten_labels
from robotally.document.tables import Column, TableView
from robotally.renderers.column_blocks import count_label_columns, split_columns

# Widths are in points, for Computer Modern at 8 pt.
_WIDE_CHARACTERS = frozenset(string.ascii_uppercase + "mw%+-−≥≤<>=#&…")
_NARROW_CHARACTERS = frozenset(" .,:;[]()fijlt")
_COLUMN_GAP = 8
_MAX_TEXT_WIDTH = 100


class LatexColumn(NamedTuple):
    """The layout of one column."""

    heading_lines: Sequence[str]
    is_text: bool
    width: int  # fixed, so that a longtable is aligned after one run of LaTeX
    wraps: bool


class LatexBlock(NamedTuple):
    """Columns that fit one `tabular`."""

    columns: Sequence[LatexColumn]
    rows: Sequence[Sequence[Cell]]
    stacks_qualifiers: bool  # intervals and counts are on a second line

    @property
    def heading_rows(self) -> list[tuple[str, ...]]:
        """The lines of the headings, aligned at the bottom."""
        reversed_lines = (column.heading_lines[::-1] for column in self.columns)
        return list(zip_longest(*reversed_lines, fillvalue=""))[::-1]


def layout_latex_table(view: TableView, line_width: float) -> list[LatexBlock]:
    """Split `view` into blocks of columns of at most about `line_width` points."""
    columns = [list(cells) for cells in zip(*format_rows(view), strict=True)]
    for column, cells in zip(view.columns, columns, strict=True):
        if column.name == "task":
            short_labels = shorten_labels(cell.value for cell in cells)
            cells[:] = [Cell(short_labels.get(cell.value, cell.value)) for cell in cells]
    for stacked in (False, True):
        layouts = [
            _layout_column(column, cells, stacked)
            for column, cells in zip(view.columns, columns, strict=True)
        ]
        widths = [layout.width + _COLUMN_GAP for layout in layouts]
        if sum(widths) <= line_width:
            break
    return [
        LatexBlock(
            [layouts[index] for index in block],
            list(zip(*(columns[index] for index in block), strict=True)),
            stacked and any(cell.aside for index in block for cell in columns[index]),
        )
        for block in split_columns(widths, count_label_columns(view), line_width)
    ]


def _layout_column(column: Column, cells: Sequence[Cell], stacked: bool) -> LatexColumn:
    texts = {text for cell in cells for text in (cell if stacked else [str(cell)])}
    length = max(map(len, [" ", *texts, *column.label.split()]))
    heading_lines = textwrap.wrap(column.label, length, break_long_words=False)
    width = max(map(_estimate_width, [*texts, *heading_lines]))
    is_text = column.style == "text"
    wraps = is_text and width > _MAX_TEXT_WIDTH
    return LatexColumn(heading_lines, is_text, _MAX_TEXT_WIDTH if wraps else width, wraps)


def _estimate_width(text: str) -> int:
    widths = (
        7 if character in _WIDE_CHARACTERS else 3 if character in _NARROW_CHARACTERS else 4.4
        for character in text
    )
    return math.ceil(sum(widths))
