"""The bodies of the JSON responses. They hold only values of `Catalog.columns`."""

from typing import Any

import polars as pl

from robotally.core.errors import InputError
from robotally.document.names import shorten_labels
from robotally.document.style import VEGA_CONFIG, Palette
from robotally.episodes.fields import IS_LABELLED, IS_SUCCESS, LABELS
from robotally.episodes.label_order import rank_labels
from robotally.explorer.catalog import ID, Catalog
from robotally.explorer.measurements import MEASURED_ROW
from robotally.explorer.query import Query, get_column
from robotally.explorer.traces import read_trace
from robotally.explorer.videos import find_video

PAGE_SIZE = 100
MAX_VALUE_COUNT = 300
_MAX_RELATED_COUNT = 40


def build_summary(catalog: Catalog) -> dict[str, Any]:
    """Describe the columns, and the state of labelling."""
    table, is_open = catalog.table, not catalog.hides_policy
    columns = [
        column._asdict()
        | {
            "numeric": table.schema[name].is_numeric(),
            "varies": not table[name].eq_missing(table[name][0]).all(),
        }
        for name, column in catalog.columns.items()
    ]
    return {
        "episode_count": table.height,
        "labelled_count": catalog.labels.height,
        "hides_policy": catalog.hides_policy,
        "label_file": str(catalog.label_file.path) if is_open else None,
        "diagnostics": list(map(str, catalog.diagnostics)) if is_open else [],
        "columns": columns,
        "units": catalog.units,
        "vega_config": VEGA_CONFIG,
        "colors": list(Palette.from_policies(["first", "second"], None).colors.values()),
    }


def build_page(catalog: Catalog, query: Query, page: int) -> dict[str, Any]:
    """Return the 1-based `page` of the list, clamped to its range, and the counts of all pages."""
    table = catalog.table
    ids = query.select_ids(table)
    page_count = max(1, -(-len(ids) // PAGE_SIZE))
    page = min(max(page, 1), page_count)
    counts = table.select("outcome")[ids].select(
        episode_count=pl.len(), success_count=IS_SUCCESS.sum(), outcome_count=IS_LABELLED.sum()
    )
    rows = _select_visible(catalog, table[ids.slice((page - 1) * PAGE_SIZE, PAGE_SIZE)])
    short_tasks = shorten_labels(row["task"] for row in rows if "task" in row)
    paging = {"page": page, "page_count": page_count}
    return counts.row(0, named=True) | paging | {"rows": rows, "short_tasks": short_tasks}


def build_value_counts(catalog: Catalog, query: Query, name: str, text: str) -> dict[str, Any]:
    """Count the most frequent values of the column `name` that contain `text`; null is ""."""
    get_column(catalog, name)
    value = pl.col(name).cast(pl.String).fill_null("").alias("value")
    counts = catalog.table.lazy().filter(query.predicate).group_by(value).len("count").collect()
    counts = counts.filter(
        pl.col("value").str.to_lowercase().str.contains(text.lower(), literal=True)
    )
    shown = counts.top_k(MAX_VALUE_COUNT, by=["count", "value"], reverse=[False, True])
    return {"values": shown.sort(rank_labels(shown["value"])).rows(), "total": counts.height}


def build_episode(catalog: Catalog, query: Query, episode_id: int) -> dict[str, Any]:
    """Return an episode's page. Its neighbours are those in the list of `query`."""
    row, measurements = catalog.get_row(episode_id), catalog.measurements
    ids = query.select_ids(catalog.table, episode_id)
    index = ids.index_of(episode_id) or 0
    grasp_notice = measurements.describe_missing_grasps(row[MEASURED_ROW])
    episode = build_label_state(catalog, episode_id) | {
        "id": episode_id,
        "instance": catalog.instance,
        "position": index + 1,
        "list_length": len(ids),
        "previous": ids[index - 1] if index else None,
        "next": ids[index + 1] if index + 1 < len(ids) else None,
        "events": measurements.list_events(row[MEASURED_ROW]),
        "phases": measurements.list_phases(row[MEASURED_ROW]),
        "grasp_notice": None if catalog.hides_policy else grasp_notice,
        "related": [] if catalog.hides_policy else _find_related(catalog, row),
        "video": _describe_video(row) if row["video"] else None,
    }
    try:
        return episode | {"trace": read_trace(catalog, episode_id)}
    except (InputError, OSError) as error:
        detail = "" if catalog.hides_policy else f" {error}"
        return episode | {"trace": None, "trace_error": f"Cannot read the trajectory.{detail}"}


def build_label_state(catalog: Catalog, episode_id: int) -> dict[str, Any]:
    """Return the parts of an episode's page that a label changes."""
    return {
        "values": _select_visible(catalog, catalog.table[episode_id])[0],
        "labels": catalog.get_labels(episode_id),
        "labelled_count": catalog.labels.height,
    }


def _select_visible(catalog: Catalog, rows: pl.DataFrame) -> list[dict[str, Any]]:
    return rows.select(*dict.fromkeys([ID, *catalog.columns])).to_dicts()


def _describe_video(row: dict[str, Any]) -> dict[str, Any]:
    try:
        video = find_video(row)
    except InputError as error:
        return {"error": str(error), "code": error.code}
    return {"start_s": video.start_s, "end_s": video.end_s}


def _find_related(catalog: Catalog, row: dict[str, Any]) -> list[dict[str, Any]]:
    """List the episodes of the same start, or else id, under another condition or policy."""
    matched = "start" if row["start"] is not None else "episode"
    related = catalog.table.select(ID, *LABELS, "episode", "start", "outcome").filter(
        *(pl.col(name) == row[name] for name in ("suite", "task", matched)),
        (pl.col("policy") == row["policy"]) ^ (pl.col("condition") == row["condition"]),
    )
    related = related.sort(pl.col("policy") != row["policy"], ID).head(_MAX_RELATED_COUNT)
    return related.with_columns(matched=pl.lit(matched)).to_dicts()
