"""Select and validate the episodes that can be timed."""

import math
from dataclasses import replace

import polars as pl

from robotally.analyses.success import UNLABELLED
from robotally.analyses.validation import require_fields
from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_count
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, IS_LABELLED, IS_SUCCESS, KEY, ROW

NO_ITEM_LOADED = ExclusionReason("no_item_loaded", "with no item loaded")
HAS_TAKEN_PLACE = IS_LABELLED & (pl.col("outcome") != "error")

_NOT_RECORDED = ExclusionReason("no_count_or_duration", "with no count or duration")


def is_single_goal(episodes: Episodes) -> bool:
    """Return whether each episode has at most one item, so that it needs no item events."""
    placements = episodes.events.filter(pl.col("kind") == "place")[KEY]
    has_several_items = pl.any_horizontal(pl.col("items_total", "items_moved") > 1).any()
    return not episodes.table.select(has_several_items).item() and placements.is_unique().all()


def select_timed(episodes: Episodes, purpose: str) -> Episodes:
    """Keep the episodes that can be timed, with durations and item counts filled in.

    `purpose` names what needs them, for error messages.
    """
    if not is_single_goal(episodes):
        return _select_timed_item_runs(episodes, purpose)
    episodes = _drop_placements_of_failures(select_labelled(episodes, purpose))
    if episodes.table["duration_s"].null_count():
        from robotally.kinematics.measure import fill_durations

        episodes = fill_durations(episodes)
    needs_duration = IS_SUCCESS & ~pl.col(KEY).is_in(episodes.events[KEY].implode())
    untimed = replace(episodes, table=episodes.table.filter(needs_duration))
    require_fields(untimed, ["duration_s"], purpose)
    return count_successes_as_items(episodes)


def count_successes_as_items(episodes: Episodes) -> Episodes:
    """Give each episode one item, which is moved if the episode succeeded."""
    table = episodes.table.with_columns(items_total=1, items_moved=IS_SUCCESS.cast(pl.Int64))
    return replace(episodes, table=table)


def select_labelled(episodes: Episodes, purpose: str) -> Episodes:
    """Keep the episodes that have an outcome. Raise an `InputError` if there is none."""
    episodes = episodes.filter_rows(IS_LABELLED, UNLABELLED)
    if not len(episodes):
        raise InputError(
            f"No episode has an outcome, and {purpose} needs one.",
            f"Name the column with {format_options(map={'outcome': Placeholder('COLUMN')})}, or "
            f"join outcomes with {format_options(labels=Placeholder('SHEET'))}.",
            code="no_outcomes",
        )
    return episodes


def validate_seconds(parameter: str, seconds: float) -> float:
    """Return `seconds`, the value of `parameter`, if it is positive and finite."""
    if not 0 < seconds < math.inf:
        name = format_option_name(parameter)
        cause = f"{name} must be a positive number of seconds, got {seconds:g}."
        raise InputError(cause, code="invalid_duration", values={"parameter": parameter})
    return float(seconds)


def _select_timed_item_runs(episodes: Episodes, purpose: str) -> Episodes:
    if episodes.events.is_empty():
        raise InputError(
            f"These runs move several items each, and {purpose} needs the time of each item.",
            f"Add {format_options(events=Placeholder('FILE'))}, with the columns episode, time_s "
            "and kind (place or drop).",
            code="missing_item_events",
        )
    if episodes.table["duration_s"].count():
        has_data = pl.any_horizontal(pl.col("items_moved", "duration_s").is_not_null())
        has_events = pl.col(KEY).is_in(episodes.events[KEY].implode())
        episodes = episodes.filter_rows(HAS_TAKEN_PLACE | has_data | has_events, _NOT_RECORDED)
    require_fields(episodes, ["items_total", "duration_s"], purpose)
    episodes = episodes.filter_rows(pl.col("items_total") > 0, NO_ITEM_LOADED)
    placements = episodes.events.filter(kind="place").group_by(KEY).len("_placed")
    runs = episodes.table.select(KEY, FILE, ROW, "episode", "items_total").join(placements, on=KEY)
    if (invalid := runs.filter(pl.col("_placed") > pl.col("items_total"))).height:
        _, file, row, name, loaded, placed = invalid.sort(FILE, ROW, KEY).row(0)
        raise InputError(
            f"Run {name} loaded {format_count(loaded, 'item')}, and has {placed:,} place events.",
            "Remove repeated events, or correct items_total.",
            file,
            row,
            code="too_many_placements",
            values={"items_total": loaded, "placement_count": placed},
        )
    return episodes


def _drop_placements_of_failures(episodes: Episodes) -> Episodes:
    """The outcome of a single-goal episode takes precedence over its events."""
    failed = episodes.table.filter(~IS_SUCCESS)[KEY]
    events = episodes.events.remove(pl.col(KEY).is_in(failed.implode()), kind="place")
    if not (count := episodes.events.height - events.height):
        return episodes
    diagnostic = Diagnostic(
        "placement_in_failure",
        f"{format_count(count, 'episode')} labelled as failed had a place event; the label "
        "decides.",
        values={"count": count},
    )
    return replace(episodes, events=events, diagnostics=[diagnostic, *episodes.diagnostics])
