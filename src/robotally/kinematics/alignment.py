"""Align the ends of episodes from sources that stop recording at different events.

A demonstration usually continues after the gripper releases the object, while a simulated rollout
stops at success, which often precedes the release. Such episodes are comparable up to the release.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, IS_SUCCESS, SOURCE
from robotally.kinematics.block import Block
from robotally.kinematics.spec import MetricSpec

_MIN_STROKE = 0.25  # of the gripper's range
_MIN_OPENING_STEP = 0.002  # of the gripper's range, for a sample to be part of the release
_MIN_SHARE_DIFFERENCE = 0.5
_MIN_SUCCESS_COUNT = 3


def _compute_opening_range(block: Block) -> Floats:
    first_rows = block.segments.first_rows
    maximum = np.maximum.reduceat(block.opening, first_rows)
    return maximum - np.minimum.reduceat(block.opening, first_rows)


def _compute_release_tail(block: Block) -> Floats:
    """Return the seconds (rows, without a rate) from the start of a final release to the end."""
    segments, rows = block.segments, np.arange(len(block.opening))
    first_rows, repeat = segments.first_rows, segments.repeat_values

    def find_last_rows(mask: Bools) -> Ints:
        return np.maximum.reduceat(np.where(mask, rows, -1), first_rows)

    minimum = np.minimum.reduceat(block.opening, first_rows)
    opening = (block.opening - repeat(minimum)) / repeat(_compute_opening_range(block))
    # An episode starts with an open gripper, so a signal that starts low measures closure.
    opening = np.where(repeat(opening[first_rows] < _MIN_STROKE), 1 - opening, opening)
    last_closed_row = find_last_rows(opening <= repeat(opening[segments.last_rows] - _MIN_STROKE))
    is_steady = np.diff(opening, prepend=0) <= _MIN_OPENING_STEP
    release_row = find_last_rows(is_steady & (rows <= repeat(last_closed_row)))
    was_open = opening >= repeat(opening[release_row] + _MIN_STROKE)
    has_release = find_last_rows(was_open & (rows < repeat(release_row))) >= 0
    tail = (segments.last_rows - release_row) / np.nan_to_num(block.rate, nan=1)
    return np.where(has_release, tail, 0)


RELEASE_SPECS = (
    MetricSpec("_opening_range", "", "", ("gripper",), _compute_opening_range, needs_clock=False),
    MetricSpec("_release_tail", "", "", ("gripper",), _compute_release_tail, needs_clock=False),
)


def may_end_differently(episodes: Episodes) -> bool:
    """Return whether gripper signals of different policies were recorded in different files."""
    indices = [i for i, s in enumerate(episodes.sources) if {"gripper", "fingers"} & {*s.signals}]
    files = episodes.table.filter(IS_SUCCESS, pl.col(SOURCE).is_in(indices))
    files = files.select("policy", FILE).unique()
    policy_count = files["policy"].n_unique()
    return policy_count > 1 and files[FILE].value_counts()["count"].max() != policy_count


def plan_alignment(
    table: pl.DataFrame, columns: Mapping[str, Floats], *, is_forced: bool
) -> tuple[Floats, Diagnostic] | None:
    """Return the tail to cut from each episode, if policies differ in how their successes end.

    Args:
        table: The episode table.
        columns: The values of `RELEASE_SPECS`.
        is_forced: Cut the tails even if the policies do not differ.
    """
    if "_release_tail" not in columns:
        return None
    table = table.select("policy", "outcome", SOURCE).with_columns(
        pl.Series(spec.name, columns[spec.name], nan_to_null=True) for spec in RELEASE_SPECS
    )
    opening_range = pl.col("_opening_range")
    has_moved = opening_range > _MIN_STROKE * opening_range.max().over(SOURCE)
    table = table.with_columns(tail=pl.when(IS_SUCCESS).then(pl.col("_release_tail") * has_moved))
    shares = (
        table.group_by("policy", maintain_order=True)
        .agg(share=(pl.col("tail") > 0).mean(), count=pl.col("tail").count())
        .filter(pl.col("count") >= (1 if is_forced else _MIN_SUCCESS_COUNT))
    )
    difference = shares.select(pl.max("share") - pl.min("share")).item() or 0
    tails = table["tail"].fill_null(0).to_numpy()
    if not tails.any() or not (is_forced or difference > _MIN_SHARE_DIFFERENCE):
        return None
    share_by_policy = dict(shares.sort("share", descending=True).select("policy", "share").rows())
    count = int((tails > 0).sum())
    listed_shares = format_list(f"{s:.0%} for {name}" for name, s in share_by_policy.items())
    return tails, Diagnostic(
        "ends_aligned",
        f"The share of successes that continue after the gripper's release is {listed_shares}. "
        f"To compare the same part of the task, the metrics of "
        f"{format_count(count, 'success', 'successes')} end at the release; "
        f"{format_options(align_ends=False)} measures whole episodes.",
        severity="warning",
        values={"episode_count": count, "share_by_policy": share_by_policy},
    )
