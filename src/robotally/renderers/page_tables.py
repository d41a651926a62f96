"""Encode all rows of a page's tables, which `templates/tables.js` searches, sorts and pages."""

import base64
import gzip
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from robotally.core.text import escape_control_characters
from robotally.document.formatting import format_cell
from robotally.document.model import Document
from robotally.document.tables import Column, TableView
from robotally.episodes.fields import FILE
from robotally.episodes.label_order import rank_labels
from robotally.renderers.video_links import resolve_video_link


def encode_page_tables(
    document: Document,
    views: Mapping[str, Sequence[TableView]],
    episode_view: TableView | None,
    output_directory: Path,
) -> str:
    """Return the views by section, the task views and the episodes as Base64 of gzipped JSON."""
    task_views = {section.name: section.build_task_view() for section in document.sections}
    colors = document.get_colors().items()
    content = {
        "colors": [(escape_control_characters(policy), color) for policy, color in colors],
        "views": {name: list(map(_encode_view, items)) for name, items in views.items()},
        "tasks": {name: _encode_view(view) for name, view in task_views.items() if view},
        "episodes": episode_view and _encode_episodes(episode_view, output_directory),
    }
    text = json.dumps(content, separators=(",", ":"))
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=3, mtime=0)).decode()


def _encode_episodes(view: TableView, output_directory: Path) -> dict[str, Any]:
    """Add a link for each level of the `video` column."""
    videos = view.frame.select("video", FILE).drop_nulls("video").unique("video", keep="first")
    videos = videos.sort(rank_labels(videos["video"]))
    links = [resolve_video_link(video, file, output_directory) for video, file in videos.rows()]
    return _encode_view(view) | {"videoLinks": links}


def _encode_view(view: TableView) -> dict[str, Any]:
    frame = view.frame
    keys = []
    for name in view.selection_keys:
        levels, indices = _factorize_rows(frame.select(pl.col(name).cast(pl.String)))
        keys.append({"name": name, "levels": levels[name].to_list(), "indices": indices})
    return {
        "title": view.title,
        "caption": view.caption,
        "rowCount": frame.height,
        "columns": [_encode_column(frame, column) for column in view.columns],
        "keys": keys,
        "isDecrease": frame["_is_decrease"].to_list() if "_is_decrease" in frame else None,
    }


def _encode_column(frame: pl.DataFrame, column: Column) -> dict[str, Any]:
    """Dictionary-encode the formatted cells, with the levels in ascending order of value."""
    limits = [f"{column.name}_low", f"{column.name}_high"] if column.interval else []
    names = [column.name, *limits, *(column.ratio or ()), *filter(None, [column.marker])]
    values = frame.select(*dict.fromkeys(names), _order=rank_labels(frame[column.name]))
    if limits:
        # A value that has only a lower limit, such as the time between no failures, is the highest.
        is_unbounded = pl.col(limits[0]).is_not_null() & pl.col(limits[1]).is_null()
        values = values.with_columns(
            _order=pl.coalesce("_order", pl.when(is_unbounded).then(math.inf))
        )
    levels, indices = _factorize_rows(values.select("_order", pl.exclude("_order")))
    cells = [format_cell(column, row) for row in levels.iter_rows(named=True)]
    texts = [cell.value for cell in cells]
    is_text = column.style == "text"
    return {
        "name": column.name,
        "label": escape_control_characters(column.label),
        "isText": is_text,
        "levels": list(map(escape_control_characters, texts)) if is_text else texts,
        "asides": [cell.aside for cell in cells] if limits or column.ratio else None,
        "firstBlankLevel": levels["_order"].count(),
        "indices": indices,
    }


def _factorize_rows(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[int]]:
    """Return the sorted distinct rows, and the index among them of each row."""
    levels = frame.unique().sort(frame.columns, nulls_last=True)
    indexed = frame.join(
        levels.with_row_index("_level"), frame.columns, nulls_equal=True, maintain_order="left"
    )
    return levels, indexed["_level"].to_list()
