"""The `labels` option: outcomes for formats that have none, and cuts for logs without episodes."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_count
from robotally.episodes.account import Unused
from robotally.episodes.fields import FILE, IMPLIED_POLICY, IS_SUCCESS, KEY, ROW, SOURCE
from robotally.episodes.source import Source
from robotally.readers.normalization.episode_matching import (
    check_id_ranges,
    find_file_column,
    match_episodes,
    merge_values,
)
from robotally.readers.normalization.fields import convert_episodes
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.cells import (
    build_error_factory,
    convert_to_text,
    find_first_true,
    parse_order,
    validate_time_unit,
)
from robotally.readers.parsing.headers import extract_time_unit
from robotally.readers.parsing.values import parse_durations
from robotally.readers.tabular.sources import read_label_source

_MAX_TIME_S = 1e10  # since 1970


def apply_label_sheet(
    table: pl.DataFrame, source_indices: Sequence[int], options: SourceOptions
) -> tuple[pl.DataFrame, Source]:
    """Join `options.labels` to the episodes of the given sources; the sheet takes precedence.

    Returns the episodes, and the sheet as a source with the diagnostics of the join.
    """
    assert options.labels is not None
    source, own_options = read_label_source(options.labels, options)
    uncut = replace(source, episodes=source.episodes.drop("start_s", "end_s", strict=False))
    rows = convert_episodes(uncut, own_options)
    episodes = table.filter(pl.col(SOURCE).is_in(source_indices))
    keys = match_episodes(
        rows, episodes, is_unique=True, requires_policy=not episodes[IMPLIED_POLICY].count()
    )
    check_id_ranges(rows, keys, episodes)
    rows = rows.with_columns(
        keys, *(pl.col(n).replace("unlabelled", None) for n in {"outcome"} & {*rows.columns})
    )

    missing_count = episodes.height - keys.count()
    message = f"{source.path} labels {format_count(keys.count(), 'episode')}"
    message += f" and has no row for {missing_count:,}." if missing_count else "."
    diagnostics = [Diagnostic("labels_joined", message, values={"episode_count": keys.count()})]
    unused = []
    if unmatched := tuple(map(str, rows.filter(keys.is_null())[ROW])):
        unused.append(
            Unused("row", str(source.path), unmatched, "unmatched_label_row", "matches no episode")
        )
        message = (
            f"{format_count(len(unmatched), 'row')} of {source.path} match no episode, and are "
            "not counted."
        )
        diagnostics.append(Diagnostic("unmatched_label_row", message, severity="warning"))
    if "outcome" in rows.columns and "outcome" in episodes.columns:
        pairs = episodes.select(KEY, recorded=IS_SUCCESS).join(rows.select(KEY, "outcome"), on=KEY)
        if count := pairs.filter(pl.col("recorded") != IS_SUCCESS).height:
            message = (
                f"{source.path} overrides the recorded outcome of {format_count(count, 'episode')}."
            )
            diagnostics.append(
                Diagnostic(
                    "outcomes_overridden",
                    message,
                    severity="warning",
                    values={"episode_count": count},
                )
            )
    source = replace(
        source,
        diagnostics=[*source.diagnostics, *diagnostics],
        unused=[*source.unused, *unused],
        row_kind=None,
    )
    return merge_values(table, rows.drop_nulls(KEY), overrides=True), source


def read_cuts(options: SourceOptions) -> pl.DataFrame | None:
    """Return the episodes that `options.labels` cuts from a log; None without start and end times.

    The columns are `episode`, `start_s`, `end_s`, `file` (null unless the sheet has a file or bag
    column), FILE and ROW. Times count from the log's start, or from 1970 if they are 1e9 or more.
    A reader gives each cut this `episode`; `read` then joins the sheet's other columns.
    """
    if options.labels is None:
        return None
    source, _ = read_label_source(options.labels, options)
    table = source.episodes
    if not {"start_s", "end_s"} <= set(table.columns):
        return None
    file_column = find_file_column(table)
    cuts = table.select(
        convert_to_text(table["episode"]),
        _parse_times(source, "start_s", options),
        _parse_times(source, "end_s", options),
        (pl.col(file_column) if file_column else pl.lit(None)).cast(pl.String).alias("file"),
        FILE,
        ROW,
    )
    is_valid = (
        (cuts["end_s"] < _MAX_TIME_S) & (cuts["start_s"] >= 0) & (cuts["end_s"] > cuts["start_s"])
    )
    if (index := find_first_true(~is_valid.fill_null(False))) is not None:
        create_error = build_error_factory(cuts, "The end time")
        raise create_error(index, "does not follow a start time.", "Give both.", "invalid_cut")
    return cuts


def _parse_times(source: Source, name: str, options: SourceOptions) -> pl.Series:
    column, create_error = source.episodes[name], build_error_factory(source.episodes, name)
    if column.dtype == pl.String and column.str.contains(r"^\s*(19[7-9]|2\d\d)\d-\d\d-").any():
        if not column.str.contains(r"(Z|[-+]\d\d:?\d\d)\s*$").all():
            remedy = "Add one, or count seconds from the start."
            raise create_error(0, "is a date without a time zone.", remedy, "missing_time_zone")
        return parse_order(column)
    if column.dtype == pl.Datetime:
        return parse_order(column)
    unit = options.units.get(name) or extract_time_unit(source.columns[name])
    return parse_durations(
        column, create_error, validate_time_unit(unit, name, source.path), source.decimal_comma
    )
