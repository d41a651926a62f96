"""Text for axes and tooltips. Numbers are formatted as in the table views."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import altair as alt
import polars as pl

from robotally.analyses.grouping import get_field_name, is_selection_key
from robotally.core.text import escape_control_characters
from robotally.document.formatting import format_cell
from robotally.document.names import shorten_labels
from robotally.document.tables import Column
from robotally.episodes.fields import LABELS, UNNAMED

MAX_PANEL_COUNT = 12
MAX_ROW_COUNT = 30

_MAX_LINE_COUNT = 6
_LINES_EXPRESSION = "split(datum.value, '\\n')"


def join_labels(keys: Sequence[str]) -> pl.Expr:
    """Join the columns `keys` into one label: "groot · camera left"."""
    parts = [_format_key(key) for key in keys] or [pl.lit("")]
    return pl.concat_str(parts, separator=" · ", ignore_nulls=True)


def split_into_panels(
    frame: pl.DataFrame, keys: Sequence[str]
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the label and the rows of each of the first `MAX_PANEL_COUNT` groups."""
    labelled = frame.with_columns(_panel=join_labels(keys))
    for label in labelled["_panel"].unique(maintain_order=True).head(MAX_PANEL_COUNT):
        yield label, labelled.filter(pl.col("_panel") == label)


def describe_truncation(count: int, max_count: int, plural_noun: str) -> str:
    """Return a sentence for a caption, with a leading space, if `count` exceeds `max_count`."""
    if count <= max_count:
        return ""
    return f" {max_count} of {count:,} {plural_noun} are drawn; the tables have all."


def escape_labels(labels: pl.Series) -> pl.Series:
    """Escape control characters, which SVG cannot contain."""
    distinct = labels.drop_nulls().unique()
    return labels.replace({label: escape_control_characters(label) for label in distinct})


def build_axis_keys(labels: pl.Series, width: int = 22) -> pl.Series:
    """Encode each label for `build_label_axis`: a sort index, then lines of about `width`."""
    distinct = labels.unique(maintain_order=True)
    short_labels = {label: label for label in distinct} | shorten_labels(distinct)
    max_length = max(map(len, short_labels.values()), default=0)
    width = max(width, min(max_length // 3 + 4, width + 6))
    return labels.replace(
        {
            label: "\n".join([f"{index:05}", *_wrap_label(short_labels[label], width)])
            for index, label in enumerate(distinct)
        }
    )


def compute_row_height(axis_keys: pl.Series, min_height: int) -> int:
    """Return the height in pixels of a row that fits the longest of `axis_keys`."""
    line_count = max((key.count("\n") for key in axis_keys.unique()), default=1)
    return max(min_height, 13 * line_count + 12)


def build_label_axis(**options: object) -> dict[str, Any]:
    """Return the definition of an axis whose values come from `build_axis_keys`."""
    return {"labelExpr": f"slice({_LINES_EXPRESSION}, 1)", "title": None, **options}


def build_row_axis(ruled: bool = False) -> alt.Y:
    """Return the y channel of the column `row`; `ruled` draws lines between the rows."""
    centering_offset = {"expr": f"-6.5 * (length({_LINES_EXPRESSION}) - 2)"}
    axis = build_label_axis(labelOffset=centering_offset, labelPadding=10)
    if ruled:
        axis |= {"grid": True, "tickBand": "extent"}
        return alt.Y("row:N", axis=axis, scale={"paddingInner": 0, "paddingOuter": 0})
    return alt.Y("row:N", axis=axis)


def build_tooltips(frame: pl.DataFrame, label: pl.Expr, *columns: Column) -> pl.Series:
    """Return a tooltip for each row of `frame`: `label`, then one line for each column."""
    tooltips = []
    for row in frame.with_columns(_label=label).iter_rows(named=True):
        lines = (f"{column.label}: {format_cell(column, row)}" for column in columns)
        tooltips.append("\n".join([escape_control_characters(row["_label"]), *lines]))
    return pl.Series(tooltips, dtype=pl.String)


def build_selections(frame: pl.DataFrame) -> pl.Series:
    """Encode the key columns of each row as a panel's `selection` column.

    On a page, a mark with a selection opens the tasks and episodes that match it.
    """
    keys = [name for name in frame.columns if is_selection_key(name)]
    selection = pl.struct(pl.col(keys).cast(pl.String)).struct.json_encode() if keys else None
    return frame.with_columns(
        _selection=pl.lit(None, pl.String) if selection is None else selection
    )["_selection"].alias("selection")


def _format_key(key: str) -> pl.Expr:
    if key == "suite":
        return pl.col(key).replace(UNNAMED, None)
    if key == "serving":
        return pl.col(key).fill_null("serving not stated")
    if key in (*LABELS, "name"):
        return pl.col(key)
    return f"{get_field_name(key)} " + pl.col(key).cast(pl.String).fill_null("blank")


def _wrap_label(label: str, width: int) -> list[str]:
    """Break lines after spaces, hyphens and underscores, which join the words of task names."""
    lines = [""]
    for word in re.findall(f"[^ _-]{{1,{width}}}[ _-]?|.", escape_control_characters(label)):
        if lines[-1] and len(lines[-1] + word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    if len(lines) > _MAX_LINE_COUNT:
        lines = [*lines[: _MAX_LINE_COUNT - 3], "…", *lines[-2:]]
    return lines
