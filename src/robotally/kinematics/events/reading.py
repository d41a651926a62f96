"""Stream the trajectories of episodes as `Tracks`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.episodes.batch import Batch, Bools, Floats, Ints, Signal
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, INDEX, SOURCE
from robotally.episodes.source import Source
from robotally.episodes.trajectories.clocks import StatedTiming, compute_timing
from robotally.episodes.trajectories.integrity import check_finite, check_grid_size, locate_errors
from robotally.episodes.trajectories.resets import find_discontinuities
from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.signals import (
    convert_signals,
    get_converted_name,
    list_recorded_forms,
    select_signals,
)
from robotally.kinematics.events.tracks import RATE_HZ, Resampler, Tracks, build_grid

_LEVER_ARM_M = 0.3  # converts joint angles to an approximate displacement of the hand
_MAX_HAND_EXTENT_M = 5.0  # within an episode; more shows that an unknown unit is not m or rad
_MAX_RAW_RATE_ERROR = 1e-4

type TrackLoader = Callable[[], Iterator[Tracks]]


@dataclass(frozen=True)
class _Samples:
    """Converted signals that share a clock, each of shape (coordinates, rows)."""

    table_rows: Ints
    segments: Segments
    signals: Mapping[Signal, Floats]
    t: Floats | None  # None if the rows are at `RATE_HZ`

    def select_rows(self, mask: Bools) -> _Samples:
        """Keep the rows at which `mask` is true, and the episodes that have any."""
        if mask.all():
            return self
        counts = self.segments.count_rows(mask)
        return _Samples(
            self.table_rows[counts > 0],
            Segments.from_row_counts(counts[counts > 0]),
            {name: values[:, mask] for name, values in self.signals.items()},
            None if self.t is None else self.t[mask],
        )

    def get_times(self) -> Floats:
        """Return the time of each row, in s."""
        return self.segments.compute_local_rows() / RATE_HZ if self.t is None else self.t


def iter_track_loaders(episodes: Episodes, rows: Ints, *, with_hand: bool) -> Iterator[TrackLoader]:
    """Yield functions that give the tracks of the table `rows`; they may run in any thread.

    An episode is omitted if it has no usable signal, or if its arm's position jumps.

    Raises:
        InputError: A trajectory has neither timestamps nor a rate, or fails an integrity check.
    """
    table, stated = episodes.table, StatedTiming.from_table(episodes.table)
    indices = table.select(SOURCE, INDEX)[rows].with_columns(row=rows)
    for (source_index,), part in indices.partition_by(SOURCE, as_dict=True).items():
        source, table_rows = episodes.sources[source_index], part["row"].to_numpy()
        names = _list_signals(source, with_hand)
        if not names:
            continue
        pending: dict[int, list[_Samples]] = {}  # episodes whose signals have separate clocks
        for _, part_rows, batch in replace(episodes, table=part).iter_batches([*names, "action"]):
            signals = select_signals(batch.signals, names)
            if not signals or (part_rows < 0).all():
                continue
            recorded = set(map(get_converted_name, signals))
            if "gripper" in recorded and "action" in batch.signals:
                signals["action"] = batch.signals["action"][-1:]
            batch = replace(batch, signals=signals)
            batch_rows = np.where(part_rows >= 0, table_rows[part_rows], -1)
            load = partial(_load_samples, table, stated, source, batch_rows, batch)
            if recorded == {*map(get_converted_name, names)}:
                yield partial(_load_tracks, load, source)
                continue
            for samples in _split_episodes(load()):
                row = int(samples.table_rows[0])
                pending.setdefault(row, []).append(samples)
                if len(pending[row]) == 2:
                    yield partial(_merge_samples, pending.pop(row), source)
        for parts in pending.values():
            yield partial(_merge_samples, parts, source)


def _list_signals(source: Source, with_hand: bool) -> list[Signal]:
    arm: list[Signal] = [name for name in ("ee", "joints") if name in source.signals and with_hand]
    return [n for n in list_recorded_forms(["gripper", *arm[:1]]) if n in source.signals]


@np.errstate(divide="ignore", invalid="ignore")
def _load_samples(
    table: pl.DataFrame, stated: StatedTiming, source: Source, table_rows: Ints, batch: Batch
) -> _Samples:
    """Convert and check the selected episodes of `batch`, and drop the rows of other episodes."""
    segments, is_selected = Segments(batch.offsets), table_rows >= 0
    if batch.t is None and np.isnan(stated.rate[table_rows[is_selected]]).any():
        raise InputError(
            "There is no time column or rate, so events cannot be timed.",
            f"Give the control rate with {format_options(rate=Placeholder('HZ'))}.",
            table[FILE][int(table_rows[is_selected][0])],
            code="missing_rate",
        )
    with locate_errors(table, table_rows, batch):
        timing = compute_timing(batch, stated.take(table_rows), is_selected)
        clock, t = timing.clock, timing.t
        is_selected &= segments.row_counts > 1
        is_at_rate = clock.is_even & (np.abs(clock.rate / RATE_HZ - 1) < _MAX_RAW_RATE_ERROR)
        if t is None and not is_at_rate[is_selected].all():
            t = segments.compute_local_rows() / segments.repeat_values(clock.rate)
        converted = convert_signals(batch.signals, segments, source.units)
        signals = {name: np.asarray(values, np.float64) for name, values in converted.items()}
        samples = _Samples(table_rows, segments, signals, t)
        samples = samples.select_rows(np.repeat(is_selected, segments.row_counts))
        if is_selected.any():
            samples = _drop_invalid_rows(samples, segments.first_rows[is_selected])
    # The rows of a separate clock keep their times, by which they are merged.
    is_complete = len(signals.keys() - {"action"}) == 2
    return replace(samples, t=None) if is_complete and is_at_rate[is_selected].all() else samples


def _drop_invalid_rows(samples: _Samples, batch_rows: Ints) -> _Samples:
    segments = samples.segments
    for name, values in samples.signals.items():
        if name != "action":
            check_finite(name, values, segments, batch_rows)
    if samples.t is not None:
        check_grid_size(samples.t, segments, RATE_HZ, batch_rows)
    arm = samples.signals.get("ee", samples.signals.get("joints"))
    if arm is None:
        return samples
    flags = find_discontinuities(arm, segments, samples.t, batch_rows)
    is_valid = np.repeat(~flags.has_jump, segments.row_counts)
    is_valid[segments.first_rows[flags.has_stale_first_row]] = False
    is_valid[segments.last_rows[flags.has_reset_last_row]] = False
    return samples.select_rows(is_valid)


def _split_episodes(samples: _Samples) -> Iterator[_Samples]:
    times = samples.get_times()
    for index, (start, stop) in enumerate(pairwise(samples.segments.offsets)):
        yield _Samples(
            samples.table_rows[index : index + 1],
            Segments(np.array([0, stop - start])),
            {name: values[:, start:stop] for name, values in samples.signals.items()},
            times[start:stop],
        )


def _load_tracks(load: Callable[[], _Samples], source: Source) -> Iterator[Tracks]:
    return _merge_samples([load()], source)


def _merge_samples(parts: list[_Samples], source: Source) -> Iterator[Tracks]:
    """Put the same episodes' `parts` on one grid, which spans the samples of the arm."""
    main = min(parts, key=lambda part: not part.signals.keys() & {"ee", "joints"})
    if not len(main.table_rows):
        return
    grid, signals = main.segments, dict(main.signals)
    if main.t is not None:
        start_times = main.t[grid.first_rows]
        grid = build_grid(main.t[grid.last_rows] - start_times)
        for part in parts:
            resampler = Resampler(part.get_times(), part.segments, start_times, grid)
            signals |= {name: resampler.resample(v) for name, v in part.signals.items()}
    hand, is_unknown_unit = signals.get("ee"), "ee" not in source.units
    if "joints" in signals:
        hand, is_unknown_unit = signals["joints"] * _LEVER_ARM_M, "joints" not in source.units
    gripper = signals["gripper"][0] if "gripper" in signals else None
    command = signals["action"][0] if "action" in signals else None
    tracks = Tracks(main.table_rows, grid, gripper, hand, "ee" in signals, command)

    # A signal that is NaN throughout an episode was not recorded.
    lacks_gripper = lacks_hand = np.zeros(len(main.table_rows), bool)
    if gripper is not None:
        lacks_gripper = np.isnan(gripper[grid.first_rows])
    if hand is not None:
        lacks_hand = np.isnan(hand[:, grid.first_rows]).any(axis=0)
        if is_unknown_unit and not lacks_hand.all():
            extents = np.maximum.reduceat(hand, grid.first_rows, axis=1)
            extents -= np.minimum.reduceat(hand, grid.first_rows, axis=1)
            lacks_hand |= np.median(extents[:, ~lacks_hand].max(axis=0)) > _MAX_HAND_EXTENT_M
    for key, subset in tracks.split_episodes(lacks_gripper + 2 * lacks_hand):
        yield replace(
            subset,
            gripper=None if key & 1 else subset.gripper,
            hand=None if key & 2 else subset.hand,
        )
