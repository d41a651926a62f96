"""Tables as a person reads them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import polars as pl


@dataclass(frozen=True)
class Column:
    """How one column of a view is shown. `document.formatting` turns its values into text.

    A "share" is from 0 to 1 and is shown as a percentage; a "change" is already a signed
    percentage; "points" is a signed difference of shares.
    """

    name: str
    label: str  # with the unit
    style: Literal["text", "count", "number", "signed", "share", "change", "points", "p"] = "text"
    digits: int | None = 1  # decimals; None for four significant figures
    interval: bool = False  # append the columns `<name>_low` and `<name>_high`
    ratio: tuple[str, str] | None = None  # append two count columns, as in "(7/10)"
    missing: str = "–"  # the text of a null
    marker: str | None = None  # a boolean column; where it is true, "*" follows the value


@dataclass(frozen=True)
class TableView:
    """Selected and formatted columns of a frame. With ordinary labels it fits 80 characters."""

    title: str
    frame: pl.DataFrame
    columns: Sequence[Column]
    caption: str = ""
    detail: bool = False  # omitted in a terminal, and collapsed on a page
    publication_only: bool = False  # shown only in HTML, Markdown and LaTeX
    always_expanded: bool = False  # a page with figures otherwise expands only the first view
    # The columns whose values select the episodes of a row. `presenters.assembly` sets them.
    selection_keys: Sequence[str] = ()

    def truncate_rows(self, max_row_count: int) -> Self:
        """Keep at most `max_row_count` rows, shared equally among the policies."""
        frame = self.frame
        if frame.height <= max_row_count:
            return self
        scope = ""
        if "policy" in frame and 1 < (policy_count := frame["policy"].n_unique()) <= max_row_count:
            frame = frame.filter(
                pl.int_range(pl.len()).over("policy") < max_row_count // policy_count
            )
            scope = " of each policy"
        frame = frame.head(max_row_count)
        notice = (
            f"{frame.height:,} of {self.frame.height:,} rows are shown, the first{scope}; "
            "HTML, CSV, XLSX and JSON have all."
        )
        return replace(self, frame=frame, caption=f"{self.caption} {notice}".strip())
