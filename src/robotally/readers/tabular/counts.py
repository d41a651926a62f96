"""Expand rows that count several episodes: "6/10", or columns of successes and trials."""

import re
from collections.abc import Mapping

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.episodes.columns import find_column, normalize_column_name
from robotally.episodes.fields import BLANKS, FIELDS_BY_NAME, FILE, LABELS, ROW
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import (
    build_error_factory,
    convert_to_text,
    find_first_true,
    is_scalar_column,
    list_distinct_words,
)
from robotally.readers.parsing.headers import is_rate_header
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.parsing.values import FRACTION, has_fractions, parse_numbers
from robotally.readers.tabular.table import NotEpisodesError, TableLog, build_ambiguity_error
from robotally.readers.tabular.totals import find_total_rows

MAX_TRIAL_COUNT = 5_000_000
TRIAL = "_trial"  # the index of an episode among those of its row

_OTHER_ENDING = (
    r"(?:n_|num_)?(?:time_?outs?|timed_out|errors?|crash(?:es)?|partials?|safety\w*|e_?stops?"
    r"|collisions?|drops?|slips?|miss(?:es)?|stuck|aborts?|other|wrong_\w+|no_\w+|\w{2,}ed(?:_\w+)?)"
)
# In a row of counts these are means or sums, and belong to no single episode.
_PER_ROW_FIELDS = ("episode", "duration_s", "steps", "assists", "order", "block", "start", "score")
_COUNT_FIELDS = (
    "successes",
    "success",
    "outcome",
    "trials",
    "failures",
    "items_moved",
    "items_total",
)


def expand_counts(
    rows: pl.DataFrame, headers: Mapping[str, str], options: SourceOptions, log: TableLog
) -> pl.DataFrame | None:
    """Return one row for each episode that `rows` count, or None if each row is one episode.

    `headers` holds the header of each field.
    """
    name = next((n for n in ("successes", "success", "outcome") if n in rows.columns), None)
    if name is None or (options.rows == "episodes" and name != "successes"):
        return None
    check_not_dates(rows, name)
    if (frequency := _find_frequency_column(rows, name, headers, options)) is not None:
        sizes = _parse_whole_numbers(rows, frequency)
        rows = rows.drop(frequency, "trials", *_PER_ROW_FIELDS, strict=False)
        return _repeat_rows(rows, sizes)
    if has_fractions(rows[name]):
        _check_not_item_counts(rows, headers.get(name, name), options)
        successes, trials = split_fractions(rows, name)
        return _expand_rows(rows, successes, trials, options, log)
    if name != "successes" and not _holds_counts(rows, name, options):
        return None
    successes = parse_numbers(rows[name], build_error_factory(rows, name)).fill_nan(None)
    if "," in (parts := options.map.get("trials", "")) and "trials" not in rows.columns:
        columns = {header: field for field, header in headers.items()} | {
            c: c for c in rows.columns
        }
        summands = (columns[find_column(part, columns) or ""] for part in parts.split(","))
        trials = rows.select(
            pl.sum_horizontal(_parse_whole_numbers(rows, c) for c in summands)
        ).to_series()
    elif "trials" in rows.columns:
        trials = parse_numbers(rows["trials"], build_error_factory(rows, "trials")).fill_nan(None)
    elif "failures" in rows.columns:
        trials = _count_trials(
            rows, successes, {**headers, "successes": headers.get(name, name)}, log
        )
    elif (successes <= 1).all():
        return None
    else:
        raise NotEpisodesError(
            "The table counts successes, but not the trials that they are out of.",
            "Add a column of trials, or write 6/10.",
            rows[FILE][0],
            code="missing_trial_count",
        )
    return _expand_rows(rows, successes, trials, options, log)


def split_fractions(rows: pl.DataFrame, name: str) -> tuple[pl.Series, pl.Series]:
    """Return the numerators and the denominators of the column `name`."""
    cells = convert_to_text(rows[name])
    numerators, denominators = (cells.str.extract(FRACTION, i).cast(pl.Int64) for i in (1, 2))
    is_blank = cells.str.to_lowercase().is_in(list(BLANKS)).fill_null(True)
    if (index := find_first_true(numerators.is_null() & ~is_blank)) is not None:
        cause, remedy = f"is {cells[index][:60]!r}.", "Write it like the other cells: 6/10."
        raise build_error_factory(rows, name)(index, cause, remedy, "invalid_fraction")
    return numerators, denominators


def check_not_dates(rows: pl.DataFrame, name: str) -> None:
    """Reject a column of counts in which a spreadsheet has converted 6/10 to a date."""
    if rows.schema[name] == pl.String:
        cells = rows[name].unique()
        dates = cells.filter(cells.str.contains(r"^\s*(?:\d{4}-\d\d-\d\d|\d\d?-[A-Z][a-z]{2}\s*$)"))
        if len(dates):
            raise build_error_factory(rows, name)(
                rows[name].is_in(dates.implode()).arg_true()[0],
                "is a date: a spreadsheet converts 6/10 to one.",
                "Format the column as text and type the counts again, or use two columns.",
                "count_is_date",
            )


def _expand_rows(
    rows: pl.DataFrame,
    successes: pl.Series,
    trials: pl.Series,
    options: SourceOptions,
    log: TableLog,
) -> pl.DataFrame:
    is_declared = options.rows == "counts" or "," in options.map.get("success", "")
    is_data = ~find_total_rows(rows, [successes, trials], is_declared, log)
    rows = rows.with_columns(successes=successes, trials=trials).filter(is_data)
    successes, trials = (_parse_whole_numbers(rows, name) for name in ("successes", "trials"))
    index = find_first_true((successes > trials) | (successes.is_not_null() & trials.is_null()))
    if index is not None:
        cause = "exceeds trials, or trials is blank."
        raise build_error_factory(rows, "successes")(
            index, cause, "Correct one of them.", "invalid_count"
        )
    _log_pooled_rows(rows, log)
    rows = rows.drop(*_COUNT_FIELDS, *_PER_ROW_FIELDS, strict=False).with_columns(success=successes)
    return _repeat_rows(rows, trials).with_columns(success=pl.col(TRIAL) < pl.col("success"))


def _repeat_rows(rows: pl.DataFrame, sizes: pl.Series) -> pl.DataFrame:
    sizes = sizes.fill_null(0)
    if sizes.sum() > MAX_TRIAL_COUNT:
        cause = f"The table counts over {MAX_TRIAL_COUNT:,} trials."
        row = rows[ROW][sizes.arg_max() or 0]
        raise InputError(cause, "Check the counts.", rows[FILE][0], row, code="too_many_trials")
    return (
        rows.with_columns(pl.int_ranges(sizes, dtype=pl.UInt32).alias(TRIAL))
        .filter(sizes > 0)
        .explode(TRIAL)
    )


def _find_frequency_column(
    rows: pl.DataFrame, name: str, headers: Mapping[str, str], options: SourceOptions
) -> str | None:
    """Return the column that says how often each outcome occurred, as in `act, timeout, 3`."""
    column = "trials" if "trials" in rows.columns else find_column("count", rows.columns)
    is_attempts = normalize_column_name(headers.get("trials", "")) == "attempts"
    if column is None or is_attempts or name == "successes" or "episode" in rows.columns:
        return None
    words = list_distinct_words(rows[name])
    sizes = convert_to_text(rows[column]).cast(pl.Float64, strict=False)
    if (
        any(word[0].isdigit() and not parse_outcome(word) for word in words)
        or not (sizes > 1).any()
    ):
        return None
    labels = [
        c.name
        for c in rows
        if c.name in LABELS
        or (c.name not in (name, "note") and c.dtype == pl.String and c.str.contains(r"^\pL").all())
    ]
    is_numbering = (
        sizes.min() in (0, 1)
        and bool((sizes.diff().drop_nulls() == 1).any())
        and bool(((sizes.diff() == 1) | (sizes == sizes.min())).all())
    )
    is_split = rows.select(FILE, *{*labels} - {FILE}).is_duplicated().any() or not all(
        w.isdigit() for w in words
    )
    is_frequency = (
        is_split and not is_numbering and not rows.select(name, *labels).is_duplicated().any()
    )
    return (
        column
        if is_frequency or (options.rows == "counts" and not all(map(str.isdigit, words)))
        else None
    )


def _holds_counts(rows: pl.DataFrame, name: str, options: SourceOptions) -> bool:
    """Return whether the column `name`, which is usually a flag, counts successes here."""
    if name != "success" or not {"trials", "failures"} & {*rows.columns, *options.map}:
        return False
    values = convert_to_text(rows[name]).cast(pl.Float64, strict=False)
    if options.rows == "counts" or (values > 1).any():
        return True
    # A run with its own id may count its failed grasps.
    if "failures" not in rows.columns or "episode" in rows.columns or values.has_nulls():
        return False
    return bool((convert_to_text(rows["failures"]).cast(pl.Float64, strict=False) > 1).any())


def _count_trials(
    rows: pl.DataFrame, successes: pl.Series, headers: Mapping[str, str], log: TableLog
) -> pl.Series:
    """Add up successes, failures, and any other endings that are not among the failures.

    An evaluation has the same number of trials in each row, which shows what belongs to the sum.
    """
    failures = parse_numbers(rows["failures"], build_error_factory(rows, "failures")).fill_nan(None)
    base = successes + failures.fill_null(0)
    counts = {
        column.name: numbers
        for column in rows
        if column.name[0] != "_"
        and column.name not in (*FIELDS_BY_NAME, *_COUNT_FIELDS)
        and is_scalar_column(column)
        and (numbers := convert_to_text(column).fill_null("0").cast(pl.Int64, strict=False)).count()
        == rows.height
        and numbers.sum() > 0
        and not is_rate_header(column.name)
    }
    endings = [name for name in counts if names.matches_name(_OTHER_ENDING, name)]
    is_base_constant = rows.height > 1 and base.n_unique() == 1
    for candidates in (endings, list(counts)):
        total = sum((counts[name] for name in candidates), base)
        exceeds = candidates is endings and any((counts[name] > failures).any() for name in endings)
        is_constant = rows.height > 1 and total.n_unique() == 1
        if candidates and not is_base_constant and (is_constant or exceeds):
            message = f"{format_list(map(repr, candidates))} count as further failed trials."
            log.add_note(
                "other_endings_added", f"In {rows[FILE][0]}, {message}", columns=candidates
            )
            return total
        if candidates is endings and endings and is_base_constant and not is_constant:
            reason = "already among the failures, since successes and failures have a constant sum"
            log.add_unused("column", endings, "other_endings_included", reason)
            return base
    if endings:
        parts = [headers["successes"], headers["failures"]]
        raise build_ambiguity_error(
            f"{format_list(map(repr, endings))} may be among the failures, or further trials.",
            [
                ("a subset of the failures", {"map": {"trials": ",".join(parts)}}),
                ("further trials", {"map": {"trials": ",".join([*parts, *endings])}}),
            ],
            "ambiguous_trial_count",
            rows[FILE][0],
        )
    return base


def _check_not_item_counts(rows: pl.DataFrame, header: str, options: SourceOptions) -> None:
    is_one_run = bool({"duration_s", "episode"} & {*rows.columns}) and "," not in header
    is_declared = options.rows == "counts" or "successes" in options.map
    if is_one_run and not is_declared and not re.search("(?i)success", header):
        raise build_ambiguity_error(
            f"{header!r} may count the items moved in one run, or the successes of several runs.",
            [("items", {"map": {"items_moved": header}}), ("runs", {"map": {"successes": header}})],
            "ambiguous_fraction",
            rows[FILE][0],
        )


def _log_pooled_rows(rows: pl.DataFrame, log: TableLog) -> None:
    """Warn if rows with the same labels differ in another column, which the result pools."""
    labels = [FILE, *(name for name in (*LABELS, "_repeat") if name in rows.columns)]
    group_count = rows.n_unique(labels)
    excluded = (*labels, *_COUNT_FIELDS, *_PER_ROW_FIELDS, "note")
    differing = [
        column.name
        for column in (rows if group_count < rows.height else [])
        if column.name not in excluded
        and column.name[0] != "_"
        and is_scalar_column(column)
        and not is_rate_header(column.name)
        and not names.matches_name(_OTHER_ENDING, column.name)
        and rows.n_unique([*labels, column.name]) > group_count
    ]
    if differing:
        log.add_note(
            "count_rows_pooled",
            f"Rows of {rows[FILE][0]} that differ in {format_list(map(repr, differing), 4)} are "
            f"pooled. To separate them, pass {format_options(by=differing[0])}.",
            is_warning=True,
            columns=differing,
        )


def _parse_whole_numbers(rows: pl.DataFrame, name: str) -> pl.Series:
    create_error = build_error_factory(rows, name)
    values = parse_numbers(rows[name], create_error).fill_nan(None)
    index = find_first_true((values < 0) | (values != values.floor()) | (values > 1e12))
    if index is not None:
        cause = f"is {rows[name][index]}, which is not a count."
        raise create_error(index, cause, "Give counts, not rates.", "invalid_count")
    return values.cast(pl.Int64)
