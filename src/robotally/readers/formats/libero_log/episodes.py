"""Derive episodes from a log's events, and validate them against the log's running totals."""

from pathlib import Path

import polars as pl

from robotally.core.errors import InputError
from robotally.readers.formats._text_logs import find_line_number
from robotally.readers.formats.libero_log.events import RESULT_PATTERN, Kind, parse_label_column

_POSITION = pl.col("position")


def derive_episodes(events: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Return one row for each finished episode in `events`.

    The columns are `run` (from 0; the totals restart in each), `suite`, `task`, `number` (from 1
    within a task), `outcome`, and `is_interrupted`: whether the next episode started and has no
    result.
    """
    events = events.with_row_index("position")
    results = _select_events(events, Kind.RESULT, flag="number").with_row_index("result_index")
    for name, kind, source in [
        ("suite", Kind.SUITE, "label"),
        ("task", Kind.TASK, "label"),
        ("number", Kind.START, "number"),
    ]:
        earlier = _select_events(events, kind, **{name: source, f"{name}_at": "position"})
        results = results.join_asof(earlier, on="position")
    errors = _select_events(events, Kind.ERROR, error_at="position")
    results = results.join_asof(errors, on="position")
    for name, kind in [
        ("episode_count", Kind.EPISODE_COUNT),
        ("success_count", Kind.SUCCESS_COUNT),
        ("final_count", Kind.FINAL_COUNT),
        ("next_number", Kind.START),
    ]:
        later = _select_events(events, kind, **{name: "number", "later_at": "position"})
        precedes_next_result = (pl.col("later_at") < _POSITION.shift(-1)).fill_null(True)
        results = results.join_asof(later, on="position", strategy="forward")
        results = results.with_columns(pl.when(precedes_next_result).then(name)).drop("later_at")
    results = _add_runs(_drop_repeated_results(results))
    has_error = pl.col("error_at") > pl.max_horizontal("number_at", _POSITION.shift(1), 0)
    results = results.with_columns(has_error=has_error.fill_null(False))
    _check_totals(results, path)
    # After an exception, OpenVLA prints the previous episode's flag; only its total is right.
    is_success = pl.coalesce(pl.col("increment") == 1, (pl.col("flag") == 1) & ~pl.col("has_error"))
    outcome = pl.when(is_success).then(pl.lit("success")).when("has_error").then(pl.lit("error"))
    is_last = pl.col("run").ne_missing(pl.col("run").shift(-1))
    # The first episode of the next run is not an interrupted one of this run.
    is_continued = (pl.col("run") == pl.col("run").max()) | (pl.col("next_number") > 1)
    return results.select(
        "run",
        "number",
        suite=parse_label_column(results["suite"]),
        task=parse_label_column(results["task"]),
        outcome=outcome.otherwise(pl.lit("failure")),
        is_interrupted=is_last & pl.col("next_number").is_not_null() & is_continued,
    )


def _select_events(events: pl.DataFrame, kind: Kind, **columns: str) -> pl.DataFrame:
    return events.filter(pl.col("kind") == kind).select("position", **columns)


def _drop_repeated_results(results: pl.DataFrame) -> pl.DataFrame:
    """Keep one result for each episode, where two handlers print every message."""
    start_at, count = pl.col("number_at"), pl.col("episode_count")
    shares_next_start = (start_at == start_at.shift(-1)).fill_null(False)
    is_counted_once = count.is_null() | (count == count.shift(-1)).fill_null(False)
    return results.filter(~(shares_next_start & is_counted_once))


def _add_runs(results: pl.DataFrame) -> pl.DataFrame:
    suite_at, count = pl.col("suite_at"), pl.col("episode_count")
    is_first = pl.coalesce(count == 1, suite_at.ne_missing(suite_at.shift(1)))
    is_first = is_first | (pl.int_range(pl.len()) == 0)
    results = results.with_columns(is_first=is_first, run=is_first.cum_sum() - 1)
    previous_successes = pl.when("is_first").then(0).otherwise(pl.col("success_count").shift(1))
    return results.with_columns(
        increment=pl.col("success_count") - previous_successes,
        result_count=pl.int_range(1, pl.len() + 1).over("run"),
    )


def _check_totals(results: pl.DataFrame, path: Path) -> None:
    result_count, increment = pl.col("result_count"), pl.col("increment")
    is_stale_flag = pl.col("has_error") & (increment == 0)
    mismatches = results.with_columns(
        stated_count=pl.coalesce(
            pl.when(pl.col(name) != result_count).then(name)
            for name in ("episode_count", "final_count")
        )
    ).filter(
        pl.col("stated_count").is_not_null() | ((increment != pl.col("flag")) & ~is_stale_flag)
    )
    if mismatches.is_empty():
        return
    row = mismatches.row(0, named=True)
    if row["stated_count"] is None:
        cause = (
            f"This line has Success: {bool(row['flag'])}, but the log's total of successes then "
            f"changes by {row['increment']}."
        )
    else:
        cause = (
            f"This is result {row['result_count']:,} of its run, but the log's total of episodes "
            f"is then {row['stated_count']:,}."
        )
    raise InputError(
        f"{cause} Lines are missing, or several processes wrote to the file.",
        "Use the complete log, with one file for each process.",
        path,
        find_line_number(path, RESULT_PATTERN, row["result_index"]),
        code="log_totals_mismatch",
        values={"result_count": row["result_count"], "stated_count": row["stated_count"]},
    )
