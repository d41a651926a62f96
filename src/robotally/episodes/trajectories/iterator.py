"""One object for each episode's trajectory, for users' own code."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import polars as pl

from robotally.episodes.batch import Batch, Floats, Ints
from robotally.episodes.source import Source
from robotally.episodes.trajectories.clocks import StatedTiming, compute_timing
from robotally.episodes.trajectories.integrity import locate_errors
from robotally.episodes.trajectories.resets import find_discontinuities
from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.signals import convert_signals, get_converted_name

_CLOCK_PRIORITY = ("ee", "joints", "gripper", "action")


@dataclass(frozen=True)
class EpisodeTrajectory:
    """One episode's labels and signals. An array is None if it was not recorded.

    Signals are float64, in metres and radians where the unit is known, and are not resampled.
    Joints are unwrapped, and a first or last row that belongs to another episode is dropped.

    Attributes:
        index: The episode's row in `Episodes.table`.
        labels: Every field and extra column of that row.
        t: Seconds from the first row, of shape (rows,); None without a clock or a rate.
        ee: The end effector's position, of shape (rows, 3).
        joints: Shape (rows, joints).
        gripper: The opening, of shape (rows,).
        action: Shape (rows, dimensions).
    """

    index: int
    episode: str
    policy: str
    suite: str
    task: str
    condition: str
    outcome: str
    labels: Mapping[str, Any]
    t: Floats | None
    ee: Floats | None
    joints: Floats | None
    gripper: Floats | None
    action: Floats | None


# By signal name: its timestamps, if any, and its values, of shape (coordinates, rows).
type _Tracks = dict[str, tuple[Floats | None, Floats]]


def assemble_trajectories(
    table: pl.DataFrame, batches: Iterable[tuple[Source, Ints, Batch]]
) -> Iterator[EpisodeTrajectory]:
    """Split the `batches` of `Episodes.iter_batches` into the episodes of `table`.

    Signals that have their own clock are interpolated linearly onto the arm's.
    """
    stated, labels = StatedTiming.from_table(table), table.select(pl.exclude("^_.*$"))
    for _, source_batches in groupby(batches, lambda item: id(item[0])):
        pending: dict[int, _Tracks] = {}
        for source, rows, batch in source_batches:
            recorded = set(map(get_converted_name, source.signals))
            with locate_errors(table, rows, batch):
                for row, tracks in _split_batch(source, rows, batch, stated.take(rows)):
                    pending.setdefault(row, {}).update(tracks)
                    if recorded <= pending[row].keys():
                        yield _merge_tracks(row, labels.row(row, named=True), pending.pop(row))
        for row, tracks in pending.items():
            yield _merge_tracks(row, labels.row(row, named=True), tracks)


def _split_batch(
    source: Source, rows: Ints, batch: Batch, stated: StatedTiming
) -> Iterator[tuple[int, _Tracks]]:
    if not batch.signals:
        return
    timing, segments = compute_timing(batch, stated, rows >= 0), Segments(batch.offsets)
    signals = convert_signals(batch.signals, segments, source.units)
    for index in np.flatnonzero(rows >= 0):
        start, stop = batch.offsets[index : index + 2]
        arrays = {
            str(name): np.array([values[start:stop] for values in coordinates], np.float64)
            for name, coordinates in signals.items()
        }
        arrays = {name: values for name, values in arrays.items() if not np.isnan(values).all()}
        t = (
            timing.t[start:stop]
            if timing.t is not None
            else np.arange(stop - start) / timing.clock.rate[index]
        )
        kept = slice(None)
        if (positions := arrays.get("ee", arrays.get("joints"))) is not None:
            episode = Segments(np.array([0, stop - start]))
            flags = find_discontinuities(positions, episode, t, np.array([start]))
            kept = slice(
                int(flags.has_stale_first_row[0]), len(t) - int(flags.has_reset_last_row[0])
            )
        clock = None if np.isnan(t[0]) else t[kept]
        yield int(rows[index]), {name: (clock, values[:, kept]) for name, values in arrays.items()}


def _merge_tracks(index: int, labels: Mapping[str, Any], tracks: _Tracks) -> EpisodeTrajectory:
    t = next((tracks[name][0] for name in _CLOCK_PRIORITY if name in tracks), None)
    arrays = {}
    for name, (own_t, values) in tracks.items():
        if t is not None and own_t is not None and not np.array_equal(t, own_t):
            values = np.array([np.interp(t, own_t, coordinate) for coordinate in values])
        arrays[name] = values[0] if name == "gripper" else values.T
    return EpisodeTrajectory(
        index,
        **{
            name: labels[name]
            for name in ("episode", "policy", "suite", "task", "condition", "outcome")
        },
        labels=labels,
        t=None if t is None else t - t[0],
        ee=arrays.get("ee"),
        joints=arrays.get("joints"),
        gripper=arrays.get("gripper"),
        action=arrays.get("action"),
    )
