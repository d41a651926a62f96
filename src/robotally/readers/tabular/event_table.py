"""Read a table in which each row is an item event: a placement, a drop or an assist."""

import polars as pl

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.fields import EVENT_KINDS
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.cells import (
    build_error_factory,
    convert_to_text,
    find_first_true,
    is_scalar_column,
    validate_time_unit,
)
from robotally.readers.parsing.headers import extract_time_unit
from robotally.readers.parsing.values import parse_durations
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.evidence import MIN_TIMESTAMP
from robotally.readers.tabular.non_data_rows import read_data_rows
from robotally.readers.tabular.table import TableLog

_KIND_BY_WORD = {
    **dict.fromkeys(["place", "placed", "placement"], "place"),
    **dict.fromkeys(["drop", "dropped"], "drop"),
    **dict.fromkeys(["assist", "assisted", "intervention"], "assist"),
}


def read_event_table(layout: Layout, options: SourceOptions) -> Source:
    """Return a source without episodes, whose `detached_events` are the table's rows."""
    table, log = layout.table, TableLog(layout.table)
    layout = layout.restrict_fields("events", log)
    if not layout.id_headers or not {"t", "kind"} <= {*layout.fields}:
        raise InputError(
            "Item events need the columns episode, time_s and kind. The columns are "
            f"{format_list(table.headers, 20)}.",
            "Rename the columns.",
            table.path,
            code="missing_column",
        )
    rows = read_data_rows(layout, options, log)
    unit = options.units.get("t") or extract_time_unit(layout.fields["t"])
    unit = validate_time_unit(unit, "t", table.path)
    times = parse_durations(
        rows["t"], build_error_factory(rows, "time_s"), unit, table.decimal_comma
    )
    words, ids = convert_to_text(rows["kind"]), convert_to_text(rows["episode"])
    known = {w: _KIND_BY_WORD.get(normalize_column_name(w)) for w in words.drop_nulls().unique()}
    kinds = words.replace_strict(known, default=None, return_dtype=pl.String)
    for name, cells, is_invalid, remedy in [
        ("time_s", rows["t"], ~times.is_between(0, MIN_TIMESTAMP), "Count from the run's start."),
        ("kind", words, kinds.is_null(), f"The kinds are {format_list(EVENT_KINDS)}."),
        ("episode", ids, ids.is_null(), "Fill it in."),
    ]:
        if (index := find_first_true(is_invalid.fill_null(True))) is not None:
            cause = f"is {cells[index] or 'blank'}."
            raise build_error_factory(rows, name)(index, cause, remedy, "invalid_event")
    labels = [convert_to_text(c) for c in rows if c.name[0] != "_" and is_scalar_column(c)]
    return Source(
        path=table.path,
        format=f"{table.format} of events",
        episodes=pl.DataFrame(),
        diagnostics=log.diagnostics,
        row_kind="events",
        unused=log.unused,
        detached_events=rows.with_columns(labels).with_columns(time_s=times, kind=kinds),
    )
