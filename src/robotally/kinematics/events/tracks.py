"""The gripper and hand signals of concatenated episodes, at the detector's sampling rate."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from robotally.episodes.batch import Bools, Coordinates, Floats, Ints
from robotally.episodes.trajectories.segments import Segments

RATE_HZ = 20


def count_rows(seconds: float) -> int:
    """Convert a duration to a number of rows at `RATE_HZ`."""
    return round(seconds * RATE_HZ)


@dataclass(frozen=True)
class Tracks:
    """Episodes sampled evenly at `RATE_HZ`.

    Attributes:
        table_rows: Each episode's row in the episode table.
        segments: The rows of each episode.
        gripper: The gripper signal as it was logged, of shape (rows,).
        hand: The hand's position in m, of shape (coordinates, rows). If `is_cartesian` is false,
            it is the joint angles times a nominal lever arm.
        is_cartesian: Whether `hand` is the end effector's position.
        command: The last coordinate of the action, of shape (rows,), which may be NaN.
    """

    table_rows: Ints
    segments: Segments
    gripper: Floats | None
    hand: Floats | None
    is_cartesian: bool = True
    command: Floats | None = None

    @classmethod
    def concatenate_grippers(cls, parts: Sequence[Self]) -> Self:
        """Join the gripper signals of `parts`, all of which have one."""
        return cls(
            np.concatenate([part.table_rows for part in parts]),
            Segments.from_row_counts(np.concatenate([p.segments.row_counts for p in parts])),
            np.concatenate([part.gripper for part in parts if part.gripper is not None]),
            None,
            command=np.concatenate(
                [
                    np.full(p.segments.offsets[-1], np.nan) if p.command is None else p.command
                    for p in parts
                ]
            ),
        )

    def select_episodes(self, mask: Bools) -> Self:
        """Return the episodes for which `mask`, of shape (episodes,), is true."""
        if mask.all():
            return self
        is_kept = np.repeat(mask, self.segments.row_counts)
        return type(self)(
            self.table_rows[mask],
            Segments.from_row_counts(self.segments.row_counts[mask]),
            None if self.gripper is None else self.gripper[is_kept],
            None if self.hand is None else self.hand[:, is_kept],
            self.is_cartesian,
            None if self.command is None else self.command[is_kept],
        )

    def split_episodes(self, keys: Ints) -> Iterator[tuple[int, Self]]:
        """Yield each distinct value of `keys`, of shape (episodes,), with its episodes."""
        for key in np.unique(keys):
            yield int(key), self.select_episodes(keys == key)


class Resampler:
    """Interpolates signals linearly from one clock onto a grid at `RATE_HZ`.

    Args:
        t: Seconds, of shape (rows,), non-decreasing within each of `segments`.
        segments: The episodes in `t`.
        start_times: The time of each episode's first grid row.
        grid: The rows of each episode on the grid.
    """

    def __init__(self, t: Floats, segments: Segments, start_times: Floats, grid: Segments) -> None:
        first_times, last_times = t[segments.first_rows], t[segments.last_rows]
        spans = last_times - first_times + 1
        offsets = np.cumsum(spans) - spans  # of each episode on one clock for all episodes
        self._times = t - segments.repeat_values(first_times) + segments.repeat_values(offsets)
        times = grid.compute_local_rows() / RATE_HZ + grid.repeat_values(start_times - first_times)
        self._grid_times = np.clip(times, 0, grid.repeat_values(spans - 1))
        self._grid_times += grid.repeat_values(offsets)

    def resample(self, coordinates: Coordinates) -> Floats:
        """Map `coordinates`, of shape (coordinates, rows), to shape (coordinates, grid rows)."""
        return np.array([np.interp(self._grid_times, self._times, v) for v in coordinates])


def build_grid(durations: Floats) -> Segments:
    """Return the rows at `RATE_HZ` of episodes whose samples span `durations` seconds."""
    return Segments.from_row_counts((durations * RATE_HZ + 1.5).astype(np.int64))


def find_run_starts(mask: Bools, row_count: int) -> Bools:
    """Return the rows from which `mask` stays true for `row_count` rows, or to its end."""
    result = mask.copy()
    for lag in range(1, row_count):
        result[:-lag] &= mask[lag:]
    return result


def find_first_rows(mask: Bools, starts: Ints, stops: Ints) -> Ints:
    """Return the first row in each range `starts:stops` at which `mask` is true, else its stop."""
    rows = np.append(np.flatnonzero(mask), len(mask))
    return np.asarray(np.minimum(rows[np.searchsorted(rows, np.minimum(starts, len(mask)))], stops))


def find_last_rows(mask: Bools, starts: Ints, stops: Ints) -> Ints:
    """Return the last row in each range `starts:stops` at which `mask` is true, else its start."""
    rows = np.append(-1, np.flatnonzero(mask))
    return np.asarray(np.maximum(rows[np.searchsorted(rows, np.maximum(stops, 0)) - 1], starts))
