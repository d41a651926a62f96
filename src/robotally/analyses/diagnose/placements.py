"""Supply the item events of runs that nobody annotated, from their detected events."""

from dataclasses import replace

import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, KEY
from robotally.kinematics.events.detection import detect_events
from robotally.kinematics.events.diagnostics import compare_item_counts, describe_problem
from robotally.kinematics.measure import fill_durations

_HAS_SEVERAL_ITEMS = pl.col("items_total") > 1
_NOT_DETECTABLE = ExclusionReason("events_not_detectable", "whose placements cannot be detected")


def add_detected_events(episodes: Episodes) -> Episodes:
    """Add place and drop events to each run that has no annotated placement or drop.

    A drop is a slip, or a release outside the target. Runs that have neither annotations nor
    signals that can show placements are excluded.

    Raises:
        InputError: No run has such signals or annotations.
    """
    detection, table = detect_events(episodes), episodes.table
    is_annotated = table[KEY].is_in(
        episodes.events.filter(pl.col("kind") != "assist")[KEY].implode()
    )
    placements = detection.episodes["placements"]
    is_detected = ~is_annotated & placements.is_not_null()
    problems = detection.episodes.select(pl.coalesce("grasp_problem", "hand_problem")).to_series()
    reasons = [
        describe_problem(code)
        for code in problems.filter(~is_annotated).drop_nulls().unique().sort()
    ]
    if not (is_detected | is_annotated).any():
        raise InputError(
            f"{format_option_name('detect_events')} finds no placements: {format_list(reasons)}.",
            f"Give annotated events with {format_options(events=Placeholder('FILE'))}.",
            table.select(pl.min(FILE)).item(),
            code="events_not_detectable",
        )

    events = _list_item_events(table, detection.events.filter(is_detected[detection.events["row"]]))
    events = pl.concat([episodes.events, events]).sort(KEY, "time_s")
    count = int(is_detected.sum())
    message = (
        f"The item events of {format_count(count, 'run')} were detected from the gripper and hand "
        "signals, not annotated. A drop is a slip, or a release outside the estimated target."
    )
    if is_annotated.any():
        message += " The other runs keep their annotations."
    if reasons:
        message += f" In the runs that are left out, {format_list(reasons)}."
    diagnostics = [
        Diagnostic("events_detected", message, values={"run_count": count}),
        *compare_item_counts(table.filter(is_detected), placements.filter(is_detected)),
        *episodes.diagnostics,
    ]
    # The scores follow the detected placements; `compare_item_counts` reports the difference.
    is_counted = pl.lit(is_detected) & pl.col("items_moved").is_not_null() & _HAS_SEVERAL_ITEMS
    moved = pl.when(is_counted).then(pl.min_horizontal(pl.lit(placements), "items_total"))
    table = table.with_columns(items_moved=moved.otherwise("items_moved"))
    episodes = replace(episodes, table=table, events=events, diagnostics=diagnostics)
    return fill_durations(episodes.filter_rows(pl.lit(is_detected | is_annotated), _NOT_DETECTABLE))


def _list_item_events(table: pl.DataFrame, detected: pl.DataFrame) -> pl.DataFrame:
    """Convert `Detection.events` to item events, with one placement per item at most."""
    kind, is_place = pl.col("kind"), pl.col("kind") == "place"
    is_drop = (kind == "slip") | ((kind == "release") & ~is_place.any().over("row", "time_s"))
    events = detected.filter(is_place | is_drop)
    events = events.hstack(table.select(KEY, "items_total")[events["row"]])
    # An item that was placed twice was finally placed the second time.
    rank_from_end = is_place.cum_sum(reverse=True).over("row")
    events = events.remove(is_place & (rank_from_end > pl.col("items_total").fill_null(1)))
    return events.select(KEY, "time_s", kind=pl.when(is_place).then(kind).otherwise(pl.lit("drop")))
