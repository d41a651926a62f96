"""Which runs can be scored."""

from typing import NamedTuple

import polars as pl

from robotally.analyses.validation import require_fields
from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, IS_LABELLED, IS_SUCCESS, ROW
from robotally.suites.phail import RUN_SECONDS_PER_ITEM

STATED_TIMER = pl.col("time_limit_s").replace(0, None)
TIMER = STATED_TIMER.fill_null(RUN_SECONDS_PER_ITEM * pl.col("items_total"))

_NOT_RUN = ExclusionReason("not_run", "with no outcome, count or duration")
_UNCOUNTED_ERROR = ExclusionReason("uncounted_error", "errors with no count")


class LabelMismatches(NamedTuple):
    """The numbers of runs whose outcome disagrees with their item counts."""

    unlabelled: int
    incomplete_successes: int
    complete_failures: int


def select_scorable(episodes: Episodes) -> Episodes:
    """Keep the runs that took place. Raise an `InputError` if one lacks a count or a duration."""
    if episodes.table["items_moved"].count():
        has_data = pl.col("items_moved").is_not_null() | pl.col("duration_s").is_not_null()
        episodes = episodes.filter_rows(has_data | IS_LABELLED, _NOT_RUN)
        is_uncounted_error = (pl.col("outcome") == "error") & pl.col("items_moved").is_null()
        episodes = episodes.filter_rows(~is_uncounted_error, _UNCOUNTED_ERROR)
    require_fields(episodes, ["items_total", "items_moved"], "throughput")
    if episodes.table["duration_s"].null_count():
        from robotally.kinematics.measure import fill_durations

        episodes = fill_durations(episodes)
    require_fields(episodes, ["duration_s"], "throughput")
    is_instant = (pl.col("duration_s") == 0) & (pl.col("items_moved") > 0)
    for is_invalid, cause, code in [
        (pl.col("items_total") == 0, "No item was loaded.", "no_items_loaded"),
        (is_instant, "Items moved in 0 seconds.", "zero_duration"),
    ]:
        rows = episodes.table.select(FILE, ROW, is_invalid=is_invalid).filter("is_invalid")
        if rows.height:
            file, row, _ = rows.sort(FILE, ROW).row(0)
            raise InputError(cause, "Correct it, or remove the row.", file, row, code=code)
    return episodes


def count_mismatches(table: pl.DataFrame) -> LabelMismatches:
    """Count the runs of `table` whose outcome disagrees with their item counts."""
    is_complete = pl.col("items_moved") == pl.col("items_total")
    counts = table.select(
        unlabelled=(~IS_LABELLED).sum(),
        incomplete_successes=(IS_SUCCESS & ~is_complete).sum(),
        complete_failures=(IS_LABELLED & ~IS_SUCCESS & is_complete).sum(),
    )
    return LabelMismatches(*counts.row(0))
