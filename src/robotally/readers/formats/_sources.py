"""Build the sources of result files, which have outcomes and no trajectories."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.episodes.account import Unused
from robotally.episodes.source import Source

MAX_EPISODE_COUNT = 10_000_000  # in one array, or expanded from the counts of one file


def drop_null_columns(table: pl.DataFrame) -> pl.DataFrame:
    """Drop the columns of `table` that have no value, except `outcome`."""
    return table.select(c.name for c in table if c.count() or c.name == "outcome")


def build_outcome_column(is_success: pl.Expr) -> pl.Expr:
    """Return the `outcome` column for the Boolean `is_success`; null stays null."""
    outcome = pl.when(is_success).then(pl.lit("success")).when(~is_success).then(pl.lit("failure"))
    return outcome.alias("outcome")


def check_episode_count(episode_count: int, path: Path) -> None:
    """Raise an `InputError` if `episode_count` exceeds `MAX_EPISODE_COUNT`."""
    if episode_count > MAX_EPISODE_COUNT:
        cause = f"The file has {episode_count:,} episodes; the limit is {MAX_EPISODE_COUNT:,}."
        raise InputError(cause, "Split it.", path, code="too_many_episodes")


def expand_counts(counts: pl.DataFrame, path: Path) -> pl.DataFrame:
    """Return one row for each trial in `counts`, which has the columns `successes` and `trials`."""
    check_episode_count(sum(counts["trials"]), path)
    return (
        counts.filter(pl.col("trials") > 0)
        .with_columns(episode=pl.int_ranges("trials"))
        .explode("episode")
        .with_columns(build_outcome_column(pl.col("episode") < pl.col("successes")))
        .drop("successes", "trials")
    )


def build_unused_source(path: Path, format_name: str, code: str, reason: str) -> Source:
    """Return an empty source, with a note that `path` is not read because of `reason`."""
    return Source(
        path,
        format_name,
        pl.DataFrame(),
        diagnostics=[Diagnostic(code, f"{path} is not read: {reason}.", file=path)],
        unused=[Unused("file", str(path), (), code, reason)],
    )


def read_with_rank(
    read: Callable[[], Iterable[Source]], path: Path, format_name: str, rank: int
) -> list[Source]:
    """Call `read` and set `rank`. An `InputError` is deferred, since `path` may be displaced."""
    try:
        return [replace(source, rank=rank) for source in read()]
    except InputError as error:
        return [Source(path, format_name, pl.DataFrame(), rank=rank, deferred_error=error)]
