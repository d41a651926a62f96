"""Apply a calibration to tracks, and list the events that they show."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from robotally.episodes.batch import Floats, Ints
from robotally.kinematics.events.closings import classify_closings, find_closings
from robotally.kinematics.events.gripper import GripperCalibration
from robotally.kinematics.events.phases import find_phase_starts, sum_by_phase
from robotally.kinematics.events.stalls import Stalls, find_stalls
from robotally.kinematics.events.targets import TargetRegion, find_deliveries
from robotally.kinematics.events.tracks import RATE_HZ, Tracks

EVENT_KINDS = ("pick", "missed_grasp", "slip", "release", "place", "stall")

PICK_POSITION, STOP_POSITION = ([f"{name}_{axis}" for axis in "xyz"] for name in ("pick", "stop"))
# `row` identifies the episode. See `classify_closings` for the other columns.
ATTEMPT_SCHEMA = pl.Schema(
    {"row": pl.Int64, "ending": pl.String}
    | dict.fromkeys(["start", "held", "stop", *PICK_POSITION, *STOP_POSITION], pl.Float64)
)
STALL_SCHEMA = pl.Schema({"row": pl.Int64, "start": pl.Float64, "stop": pl.Float64})
PHASE_SCHEMA = pl.Schema({"row": pl.Int64, "start": pl.Float64, "subphase": pl.Int64})


@dataclass(frozen=True)
class TrackResult:
    """What some tracks show. Times are in seconds from each episode's first row.

    Attributes:
        table_rows: Each episode's row in the episode table.
        attempts: The picks and missed grasps, or None without a calibrated gripper.
        stalls: The stalls, or None without a hand.
        phase_starts: The start of each phase, with its index in `SUBPHASES`.
        phase_totals: The result of `sum_by_phase`.
        hand_extent: The diagonal of the box that bounds each episode's hand in m, or NaN.
        is_cartesian: Whether the hand's position is known.
    """

    table_rows: Ints
    attempts: pl.DataFrame | None
    stalls: pl.DataFrame | None
    phase_starts: pl.DataFrame
    phase_totals: Floats
    hand_extent: Floats
    is_cartesian: bool


def analyze_tracks(tracks: Tracks, calibration: GripperCalibration | None) -> TrackResult:
    """Find the grasp attempts, stalls and phases of `tracks`."""
    segments, hand = tracks.segments, tracks.hand

    def locate_rows(rows: Ints, **times: Ints) -> dict[str, Ints | Floats]:
        episode = segments.find_episodes(rows)
        seconds = {n: (v - segments.first_rows[episode]) / RATE_HZ for n, v in times.items()}
        return {"row": tracks.table_rows[episode], **seconds}

    opening = attempts = None
    phase_starts = segments.first_rows, np.zeros(len(tracks.table_rows), np.int64)
    if calibration is not None and tracks.gripper is not None:
        opening = calibration.normalize(tracks.gripper, segments)
        closings = find_closings(opening, segments, calibration.min_stroke)
        is_commanded = None
        if calibration.command_rule is not None and tracks.command is not None:
            is_commanded = calibration.command_rule.find_closed_rows(tracks.command)
        attempts = classify_closings(
            tracks, opening, closings, calibration.empty_threshold, is_commanded
        )
        phase_starts = find_phase_starts(tracks, attempts)
        rows = {name: attempts[name].to_numpy() for name in ("start", "held", "stop")}
        attempts = attempts.with_columns(**locate_rows(rows["start"], **rows))
        attempts = attempts.select(ATTEMPT_SCHEMA.names())

    stalls = Stalls(np.zeros(0, np.int64), np.zeros(0, np.int64))
    extent = np.full(len(tracks.table_rows), np.nan)
    if hand is not None:
        stalls = find_stalls(hand, opening, segments)
        extents = np.maximum.reduceat(hand, segments.first_rows, axis=1)
        extents -= np.minimum.reduceat(hand, segments.first_rows, axis=1)
        extent = np.linalg.norm(extents, axis=0)
    stall_times = locate_rows(stalls.start, start=stalls.start, stop=stalls.stop)
    phase_times = locate_rows(phase_starts[0], start=phase_starts[0])
    return TrackResult(
        tracks.table_rows,
        attempts,
        None if hand is None else pl.DataFrame(stall_times, STALL_SCHEMA),
        pl.DataFrame({**phase_times, "subphase": phase_starts[1]}, PHASE_SCHEMA),
        sum_by_phase(tracks, phase_starts, stalls),
        extent,
        hand is not None and tracks.is_cartesian,
    )


def mark_deliveries(
    attempts: pl.DataFrame, task: Ints, success_count: Ints, target: TargetRegion | None
) -> pl.DataFrame:
    """Add `is_delivery`: whether a carry is released, or still held, at its task's target.

    Args:
        attempts: Has `ATTEMPT_SCHEMA`, and is sorted by episode and time.
        task: The task index of each episode.
        success_count: For a successful episode, the number of objects that it delivered; else 0.
        target: The target of every task. By default each task's is estimated.
    """
    is_carry = pl.col("ending").is_in(["release", "held"]) & pl.col("stop_x").is_not_nan()
    carries = attempts.with_row_index("index").filter(is_carry)
    rows = carries["row"].to_numpy()
    rank_from_end = np.searchsorted(rows, rows, "right") - np.arange(len(rows)) - 1
    is_known = rank_from_end < success_count[rows]
    carries = carries.with_columns(task=task[rows], is_known=is_known)
    is_delivery = np.zeros(attempts.height, bool)
    is_delivery[carries["index"].to_numpy()[is_known & (success_count[rows] == 1)]] = target is None
    # A carry that a failure's end cuts off says nothing about the target.
    for part in carries.filter((pl.col("ending") == "release") | is_known).partition_by("task"):
        picks, stops = part[PICK_POSITION].to_numpy(), part[STOP_POSITION].to_numpy()
        is_delivery[part["index"].to_numpy()] |= (
            find_deliveries(picks, stops, part["is_known"].to_numpy())
            if target is None
            else target.contains(stops)
        )
    return attempts.with_columns(is_delivery=is_delivery)


def list_events(attempts: pl.DataFrame, stalls: pl.DataFrame) -> pl.DataFrame:
    """Return `row`, `time_s`, `kind` and, for a stall, `duration_s`, sorted by episode and time."""
    ending = pl.col("ending")
    parts = [
        attempts.filter(condition).select("row", time_s=column, kind=pl.lit(kind))
        for kind, condition, column in [
            ("pick", ending != "missed_grasp", "held"),
            ("missed_grasp", ending == "missed_grasp", "start"),
            ("slip", ending == "slip", "stop"),
            ("release", ending == "release", "stop"),
            ("place", (ending == "release") & pl.col("is_delivery"), "stop"),
        ]
    ]
    duration = pl.col("stop") - pl.col("start")
    parts.append(stalls.select("row", time_s="start", kind=pl.lit("stall"), duration_s=duration))
    return pl.concat(parts, how="diagonal").sort("row", "time_s", maintain_order=True)
