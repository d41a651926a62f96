"""Split a table that is too wide into blocks of columns."""

from collections.abc import Sequence
from itertools import takewhile

from robotally.document.tables import TableView


def count_label_columns(view: TableView) -> int:
    """Return the number of leading columns that identify a row: a rank, and text columns."""
    columns = view.columns[:-1]
    return sum(1 for _ in takewhile(lambda c: c.style == "text" or c.name == "rank", columns))


def split_columns(
    widths: Sequence[float], label_count: int, available_width: float
) -> list[list[int]]:
    """Return the column indices of each block. Every block repeats the `label_count` first ones.

    `widths` include the gap between columns. A block has at least one other column, even if
    that exceeds `available_width`.
    """
    labels = list(range(label_count))
    blocks = [labels.copy()]
    for index in range(label_count, len(widths)):
        width = sum(widths[i] for i in blocks[-1]) + widths[index]
        if width > available_width and blocks[-1] != labels:
            blocks.append(labels.copy())
        blocks[-1].append(index)
    return blocks
