"""Lay out a table view in fixed-width text, without splitting a name.

Layouts are tried in order until one fits: qualifiers beside their values; qualifiers below their
values; the widest labels on lines of their own; and several blocks of columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from rich.cells import cell_len

from robotally.core.text import escape_control_characters, wrap_paragraph
from robotally.document.formatting import Cell, format_rows
from robotally.document.tables import TableView
from robotally.renderers.column_blocks import count_label_columns, split_columns

_GAP = "  "
_MAX_INLINE_LABEL_WIDTH = 24  # a wider label goes on a line of its own if the table is too wide
_MIN_PROSE_WIDTH = 20


class _TextColumn(NamedTuple):
    heading: str
    cells: Sequence[Sequence[str]]  # the lines of each cell
    align_left: bool

    @property
    def width(self) -> int:
        lines = (line for cell in self.cells for line in cell)
        return max(map(cell_len, [" ", *self.heading.split(), *lines]))


def layout_table(view: TableView, width: int, max_row_count: int) -> list[str]:
    """Return the lines of the first `max_row_count` rows of `view`, fitted to `width`."""
    rows = format_rows(replace(view, frame=view.frame.head(max_row_count)))
    cells = [
        [Cell(*map(escape_control_characters, cell)) for cell in column]
        for column in zip(*rows, strict=True)
    ]
    label_count = count_label_columns(view)

    def build_columns(stacked: bool) -> list[_TextColumn]:
        return [
            _TextColumn(
                escape_control_characters(column.label),
                [list(filter(None, cell)) if stacked else [str(cell)] for cell in column_cells],
                column.style == "text",
            )
            for column, column_cells in zip(view.columns, cells, strict=True)
        ]

    columns = build_columns(stacked=False)
    if _measure_table(columns) > width:
        columns = build_columns(stacked=True)
    heading_columns = []
    while label_count and _measure_table(_wrap_prose(columns, label_count, width)) > width:
        index = max(range(label_count), key=lambda i: columns[i].width)
        labels_width = _measure_table(columns[:label_count])
        if columns[index].width <= _MAX_INLINE_LABEL_WIDTH and labels_width <= width / 2:
            break
        heading_columns.append(columns.pop(index))
        label_count -= 1
    columns = _wrap_prose(columns, label_count, width)
    gap = " " if width < _measure_table(columns) <= width + len(columns) - 1 else _GAP
    widths = [column.width + len(gap) for column in columns]
    lines: list[str] = []
    for block in split_columns(widths, label_count, width + len(gap)):
        lines += [""] if lines else []
        lines += _layout_block([columns[i] for i in block], heading_columns, gap, width)
    if (omitted_count := view.frame.height - max_row_count) > 0:
        lines.append(wrap_paragraph(f"… and {omitted_count:,} more rows in the JSON.", width))
    return lines


def _measure_table(columns: Sequence[_TextColumn]) -> int:
    return sum(column.width + len(_GAP) for column in columns) - len(_GAP)


def _wrap_prose(columns: Sequence[_TextColumn], label_count: int, width: int) -> list[_TextColumn]:
    """Wrap the text columns after the labels at spaces, as far as `width` requires."""
    wrapped = list(columns)
    for index, column in enumerate(columns):
        excess = _measure_table(wrapped) - width
        if index >= label_count and column.align_left and excess > 0:
            size = max(column.width - excess, _MIN_PROSE_WIDTH)
            cells = [wrap_paragraph(" ".join(cell), size).split("\n") for cell in column.cells]
            wrapped[index] = column._replace(cells=cells)
    return wrapped


def _layout_block(
    columns: Sequence[_TextColumn], heading_columns: Sequence[_TextColumn], gap: str, width: int
) -> Iterator[str]:
    widths = [column.width for column in columns]
    for index, column in enumerate(columns):
        spare_width = width - sum(widths) - len(gap) * (len(columns) - 1)
        if 0 < cell_len(column.heading) - widths[index] <= spare_width:
            widths[index] = cell_len(column.heading)

    def layout_row(cells: Sequence[Sequence[str]]) -> Iterator[str]:
        for texts in zip_longest(*cells, fillvalue=""):
            yield gap.join(map(_pad_cell, texts, widths, columns, strict=True)).rstrip()

    headings = (wrap_paragraph(c.heading, size) for c, size in zip(columns, widths, strict=True))
    yield from layout_row([heading.split("\n") for heading in headings])
    yield gap.join("─" * size for size in widths)
    for row in range(len(columns[0].cells)):
        has_changed = row == 0
        for column in heading_columns:
            if has_changed := has_changed or column.cells[row] != column.cells[row - 1]:
                yield wrap_paragraph(" ".join(column.cells[row]), width)
        yield from layout_row([column.cells[row] for column in columns])


def _pad_cell(text: str, width: int, column: _TextColumn) -> str:
    padding = " " * (width - cell_len(text))
    return text + padding if column.align_left else padding + text
