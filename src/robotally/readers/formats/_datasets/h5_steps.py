"""Stream HDF5 episodes as batches. h5py serializes threads, so the work runs in processes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from robotally.core.errors import InputError
from robotally.core.parallel.processes import map_in_processes
from robotally.episodes.batch import Batch, Floats, Ints, Signal, Trajectory, pack_batches
from robotally.readers.formats._datasets.h5 import SECONDS_PER_ARRAY, Hdf5File, open_hdf5

if TYPE_CHECKING:  # worker processes import this module, and must not import Polars
    from robotally.readers.parsing.signals import ColumnWidths, SignalColumns

_SECONDS_PER_VALUE = 1e-8


class EpisodeGroup(NamedTuple):
    """The HDF5 group that stores one episode."""

    file: Path
    name: str
    step_count: int


def iter_hdf5_batches(
    groups: Sequence[EpisodeGroup] | Mapping[int, EpisodeGroup],
    widths: ColumnWidths,
    rows: Ints,
    signals: SignalColumns,
    initial_arrays: Mapping[str, str] | None = None,
) -> Iterator[Batch]:
    """Yield `signals` for the episodes `groups[row]` of all `rows`.

    `initial_arrays` maps each array that is sampled after the step to the array with its initial
    state. Such an array is shifted by one row, to align with those sampled before the step.
    """
    slices = {
        name: [
            (column, [coordinate.element or 0 for coordinate in run])
            for column, run in groupby(coordinates, key=lambda coordinate: coordinate.column)
        ]
        for name, coordinates in signals.items()
    }
    used_widths = {column: widths[column] for parts in slices.values() for column, _ in parts}
    episodes = [(row, groups[row]) for row in rows.tolist()] if signals else []
    step_seconds = sum(width or 1 for width in used_widths.values()) * _SECONDS_PER_VALUE
    open_seconds = len(used_widths) * SECONDS_PER_ARRAY
    seconds = [open_seconds + group.step_count * step_seconds for _, group in episodes]
    loader = _BatchLoader(slices, used_widths, initial_arrays or {})
    for _, batches in map_in_processes(loader, episodes, seconds):
        yield from batches


@dataclass(frozen=True)
class _BatchLoader:
    slices: Mapping[Signal, Sequence[tuple[str, list[int]]]]  # array names and element indices
    widths: ColumnWidths
    initial_arrays: Mapping[str, str]

    def __call__(self, episodes: Sequence[tuple[int, EpisodeGroup]]) -> list[Batch]:
        return list(pack_batches(self._iter_trajectories(episodes)))

    def _iter_trajectories(
        self, episodes: Sequence[tuple[int, EpisodeGroup]]
    ) -> Iterator[Trajectory]:
        for path, file_episodes in groupby(episodes, key=lambda episode: episode[1].file):
            with open_hdf5(path) as file:
                for row, group in file_episodes:
                    arrays = self._read_aligned_arrays(file, group.name)
                    signals: Mapping[Signal, Floats] = {
                        signal: _stack_columns(
                            [arrays[name].take(indices, axis=1) for name, indices in parts]
                        )
                        for signal, parts in self.slices.items()
                    }
                    yield Trajectory(row, signals)

    def _read_aligned_arrays(self, file: Hdf5File, group: str) -> dict[str, Floats]:
        arrays = {name: file.read_array(f"{group}/{name}") for name in self.widths}
        for name in arrays.keys() & self.initial_arrays:
            initial_row = file.read_array(f"{group}/{self.initial_arrays[name]}")[:1]
            arrays[name] = np.concatenate([initial_row, arrays[name]])[:-1]
        row_count = max(map(len, arrays.values()))
        for name, width in self.widths.items():
            expected_shape = (row_count,) if width is None else (row_count, width)
            if (shape := arrays[name].shape) != expected_shape:
                raise InputError(
                    f"{group}/{name} has the shape {shape}; expected {expected_shape}.",
                    "Every signal must have one row per step.",
                    file.path,
                    code="shape_mismatch",
                    values={"array": f"{group}/{name}", "shape": list(shape)},
                )
        return {name: a if a.ndim == 2 else a[:, None] for name, a in arrays.items()}


def _stack_columns(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 else np.hstack(parts)
