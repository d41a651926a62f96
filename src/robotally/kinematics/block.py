"""A block of evenly sampled episodes, with the intermediates that metrics share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from robotally.episodes.batch import Bools, Coordinates, Floats, Ints, Signal
from robotally.episodes.trajectories.segments import Segments, compute_differences

_CHUNK_VALUES = 80_000  # fits in the CPU cache


class DifferenceNorms(NamedTuple):
    """Finite differences of one signal, in its unit. Each has shape (rows,).

    Attributes:
        first: The norm of the first difference; 0 on each episode's last row.
        third: The norm of the third difference; 0 where it is not a valid jerk sample.
        third_lag_product: The dot product of successive third differences, for "ee" only.
    """

    first: Floats
    third: Floats
    third_lag_product: Floats


@dataclass(frozen=True)
class Block:
    """Concatenated episodes at their analysis rate. Each intermediate is computed once.

    Attributes:
        signals: "ee", "joints" and the "gripper" opening, where recorded, each of shape
            (coordinates, rows). They are in metres and radians where the unit is known.
        segments: The rows of each episode.
        rate: Hz, of shape (episodes,); NaN if it is unknown.
        is_in_gap: For resampled episodes, whether each row lies in a gap of the log.
    """

    signals: Mapping[Signal, Coordinates]
    segments: Segments
    rate: Floats
    is_in_gap: Bools | None = None
    _norms: dict[Signal, DifferenceNorms] = field(default_factory=dict, init=False)
    _path_lengths: dict[Signal, Floats] = field(default_factory=dict, init=False)

    @cached_property
    def opening(self) -> Floats:
        """The gripper opening, of shape (rows,)."""
        return np.asarray(self.signals["gripper"][0], np.float64)

    @cached_property
    def jerk_sample_counts(self) -> Ints:
        """The number of valid jerk samples of each episode."""
        if self._jerk_weights is None:
            return np.maximum(self.segments.row_counts - 3, 0)
        return self.segments.count_rows(self._jerk_weights > 0)

    @cached_property
    def ee_third_sum_of_squares(self) -> Floats:
        """Each episode's sum of squared third differences of "ee"."""
        third = self.get_norms("ee").third
        return self.segments.sum_rows(third * third)

    @cached_property
    def _jerk_weights(self) -> Floats | None:
        """1 for a jerk sample none of whose four points lies in a gap, else 0."""
        if self.is_in_gap is None:
            return None
        padded = np.append(self.is_in_gap, [False] * 3)
        touches_gap = padded[:-3] | padded[1:-2] | padded[2:-1] | padded[3:]
        return self.segments.fill_tails((~touches_gap).astype(np.float64), 3)

    @cached_property
    def _gripper_step_lengths(self) -> Floats:
        return self.segments.fill_tails(np.abs(compute_differences(self.opening)), 1)

    def get_norms(self, signal: Signal) -> DifferenceNorms:
        """Return the norms of the finite differences of "ee" or "joints"."""
        if signal not in self._norms:
            first, third, lag_product = _compute_norms(self.signals[signal], signal == "ee")
            self.segments.fill_tails(third, 3)
            self._norms[signal] = DifferenceNorms(
                self.segments.fill_tails(first, 1),
                third if self._jerk_weights is None else third * self._jerk_weights,
                self.segments.fill_tails(lag_product, 4),
            )
        return self._norms[signal]

    def get_step_lengths(self, signal: Signal) -> Floats:
        """Return the distance from each row of `signal` to the next; 0 on a last row."""
        return self._gripper_step_lengths if signal == "gripper" else self.get_norms(signal).first

    def compute_path_length(self, signal: Signal) -> Floats:
        """Sum the step lengths of `signal` in each episode; NaN for a single row."""
        if signal not in self._path_lengths:
            total = self.segments.sum_rows(self.get_step_lengths(signal))
            self._path_lengths[signal] = np.where(self.segments.row_counts > 1, total, np.nan)
        return self._path_lengths[signal]


def _compute_norms(coordinates: Coordinates, with_lag_product: bool) -> Floats:
    """Compute the fields of `DifferenceNorms`, of shape (3, rows), in float64 chunks."""
    row_count = len(coordinates[0])
    norms = np.zeros((3, row_count))
    chunk_rows = max(_CHUNK_VALUES // len(coordinates), 1)
    for start in range(0, row_count, chunk_rows):
        stop = start + chunk_rows
        chunk = np.array([coordinate[start : stop + 4] for coordinate in coordinates], np.float64)
        first = compute_differences(chunk)
        third = compute_differences(compute_differences(first))
        output = norms[:, start:stop]
        for index, difference in enumerate([first[:, :chunk_rows], third[:, :chunk_rows]]):
            np.einsum("ij,ij->j", difference, difference, out=output[index])
        np.sqrt(output[:2], out=output[:2])
        if with_lag_product:
            next_third = third[:, 1 : chunk_rows + 1]
            count = next_third.shape[1]
            np.einsum("ij,ij->j", third[:, :count], next_third, out=output[2, :count])
    return norms
