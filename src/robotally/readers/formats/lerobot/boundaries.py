"""Detect episodes that contain several rollouts, from `frame_index` and `next.done`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_count

# The files of an episode are combined by taking each maximum, so minima are negated.
BOUNDARY_COLUMNS = (
    "_max_frame",
    "_negated_min_frame",
    "_negated_first_done",
    "_last_running",
    "_done_differs",
)
_SPLIT_REMEDY = "Store each rollout as its own episode."


def aggregate_boundaries(has_done: bool) -> list[pl.Expr]:
    """Reduce the step columns `frame`, `done` and `success` to `BOUNDARY_COLUMNS`."""
    frame, done = pl.col("frame"), pl.col("done") >= 1
    done_columns = [
        -pl.when(done).then(frame).min(),
        pl.when(~done).then(frame).max(),
        (done != (pl.col("success") >= 1)).max(),
    ]
    nulls = [pl.lit(None, pl.Float64), pl.lit(None, pl.Float64), pl.lit(None, pl.Boolean)]
    columns = [frame.max(), -frame.min(), *(done_columns if has_done else nulls)]
    return [column.alias(name) for column, name in zip(columns, BOUNDARY_COLUMNS, strict=True)]


def check_boundaries(
    episodes: pl.DataFrame, get_file: Callable[[dict[str, Any]], Path]
) -> list[Diagnostic]:
    """Refuse an episode that certainly has several rollouts, and warn of one that may.

    `episodes` has `episode_index`, `steps` and the maxima of `BOUNDARY_COLUMNS`.
    """
    frame_count = pl.col("_max_frame") + pl.col("_negated_min_frame") + 1
    if (restarted := episodes.filter(frame_count > 1, frame_count < pl.col("steps"))).height:
        episode = restarted.row(0, named=True)
        raise InputError(
            f"The frame counter restarts within episode {episode['episode_index']}, so the episode "
            "contains several recordings.",
            _SPLIT_REMEDY,
            get_file(episode),
            code="counter_restart",
            values={"episode": episode["episode_index"], "count": restarted.height},
        )
    resumed = episodes.filter(pl.col("_last_running") > -pl.col("_negated_first_done"))
    if resumed.is_empty():
        return []
    # Some converters copy the success flag to `next.done`, and a success can lapse.
    merged = resumed.filter("_done_differs")
    episode = (merged if merged.height else resumed).row(0, named=True)
    cause = (
        f"next.done is set and then cleared within {format_count(resumed.height, 'episode')}, such "
        f"as episode {episode['episode_index']}, which indicates several rollouts in one episode."
    )
    values = {"episode": episode["episode_index"], "count": resumed.height}
    file = get_file(episode)
    if merged.height:
        raise InputError(cause, _SPLIT_REMEDY, file, code="merged_rollouts", values=values)
    return [Diagnostic("merged_rollouts", cause, severity="warning", values=values, file=file)]
