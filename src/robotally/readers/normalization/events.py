"""Join tables of item events to their episodes."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_count, format_list
from robotally.episodes.account import Unused
from robotally.episodes.collection import EVENTS_SCHEMA, Episodes
from robotally.episodes.fields import FILE, KEY, ROW
from robotally.episodes.source import Source
from robotally.readers.normalization.episode_matching import match_episodes


def attach_events(episodes: Episodes, event_sources: Sequence[Source]) -> Episodes:
    """Add the `detached_events` of each source. One episode's events come from one source only."""
    if not event_sources:
        return episodes
    events, diagnostics = episodes.events, list(episodes.diagnostics)
    unused = list(episodes.account.unused)
    for source in event_sources:
        assert source.detached_events is not None
        rows = source.detached_events
        rows = rows.with_columns(match_episodes(rows, episodes.table, is_unique=False))
        unmatched = rows.filter(pl.col(KEY).is_null())
        if unmatched.height and unmatched.height == rows.height:
            raise InputError(
                f"No event matches an episode: there is no episode {unmatched['episode'][0]!r}.",
                "Give the runs the same ids and labels as the events.",
                unmatched[FILE][0],
                unmatched[ROW][0],
                code="unmatched_events",
            )
        diagnostics += source.diagnostics
        unused += source.unused
        if unmatched.height:
            ids = unmatched["episode"].unique().sort().to_list()
            message = (
                f"{format_count(unmatched.height, 'event')} in {source.path} matched no episode "
                f"({format_list(ids)})."
            )
            values = {"event_count": unmatched.height, "episodes": ids}
            diagnostics.append(Diagnostic("unmatched_events", message, values=values))
            numbers = tuple(map(str, unmatched[ROW]))
            unused.append(
                Unused("row", str(source.path), numbers, "unmatched_events", "matches no episode")
            )
        _check_event_times(rows, episodes.table)
        events = _merge_events(events, rows.drop_nulls(KEY))
    first, *others = episodes.sources
    files = [*(first.files or [first.path]), *(source.path for source in event_sources)]
    return replace(
        episodes,
        events=events.sort(EVENTS_SCHEMA.names()),
        diagnostics=diagnostics,
        sources=[replace(first, files=files), *others],
        account=replace(episodes.account, unused=unused),
    )


def _check_event_times(rows: pl.DataFrame, table: pl.DataFrame) -> None:
    """An annotation may slightly exceed the timer. Twice the duration is another unit or clock."""
    timed = rows.select(KEY, "time_s", FILE, ROW).join(table.select(KEY, "duration_s"), on=KEY)
    late = timed.filter(pl.col("time_s") > 2 * pl.col("duration_s") + 10).sort(ROW)
    if late.height:
        _, time, file, row, duration = late.row(0)
        cause = f"The event is at {time:g} s, in a run of {duration:g} s."
        remedy = "Count from the run's start, and give the unit in the header: time (ms)."
        raise InputError(cause, remedy, file, row, code="event_after_episode")


def _merge_events(events: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    names = EVENTS_SCHEMA.names()
    repeated = rows.join(events, on=KEY, how="semi").sort(names)
    existing = events.join(rows, on=KEY, how="semi").sort(names)
    if not repeated.select(names).equals(existing):
        different = repeated.join(existing, on=names, how="anti", maintain_order="left")
        first = (different if different.height else repeated).row(0, named=True)
        raise InputError(
            f"Another source gives different events for episode {first['episode']!r}.",
            "Pass only one of them.",
            first[FILE],
            first[ROW],
            code="conflicting_events",
        )
    return pl.concat([events, rows.join(events, on=KEY, how="anti").select(names)])
