"""Reductions and finite differences over concatenated episodes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from robotally.episodes.batch import Bools, Floats, Ints


@dataclass(frozen=True)
class Segments:
    """The row ranges of concatenated episodes, each of at least one row.

    A difference of order k is stored in a full-length array, at the first of its k + 1 rows. The
    last k entries of each episode therefore span two episodes; `fill_tails` overwrites them.

    Attributes:
        offsets: Shape (episodes + 1,). Episode `i` has rows `offsets[i]:offsets[i + 1]`.
    """

    offsets: Ints

    @classmethod
    def from_row_counts(cls, row_counts: Ints) -> Self:
        """Build consecutive segments of the given lengths."""
        return cls(np.append(0, np.cumsum(row_counts)))

    @cached_property
    def row_counts(self) -> Ints:
        """The number of rows of each episode."""
        return np.diff(self.offsets)

    @property
    def first_rows(self) -> Ints:
        """The index of each episode's first row."""
        return self.offsets[:-1]

    @property
    def last_rows(self) -> Ints:
        """The index of each episode's last row."""
        return self.offsets[1:] - 1

    def find_episodes(self, rows: Ints) -> Ints:
        """Return the index of the episode that contains each of `rows`."""
        return np.searchsorted(self.offsets, rows, "right") - 1

    def compute_local_rows(self) -> Ints:
        """Return each row's index within its episode."""
        return np.arange(self.offsets[-1]) - np.repeat(self.first_rows, self.row_counts)

    def fill_tails(self, values: Floats, order: int, fill_value: float = 0.0) -> Floats:
        """Overwrite the last `order` entries of each episode in place, and return `values`."""
        for distance in range(order):
            values[np.maximum(self.last_rows - distance, self.first_rows)] = fill_value
        return values

    def sum_rows(self, values: Floats) -> Floats:
        """Sum `values`, of shape (rows,), within each episode."""
        return np.add.reduceat(values, self.first_rows)

    def count_rows(self, mask: Bools) -> Ints:
        """Count the rows of each episode for which `mask` is true."""
        return np.diff(np.searchsorted(np.flatnonzero(mask), self.offsets))

    def repeat_values[T: np.generic](self, episode_values: NDArray[T]) -> NDArray[T]:
        """Broadcast values of shape (episodes,) to shape (rows,)."""
        return np.repeat(episode_values, self.row_counts)

    def pad_episodes(self, values: Floats, indices: Ints, width: int, fill_value: float) -> Floats:
        """Copy the episodes at the sorted `indices` to a matrix of shape (len(indices), width)."""
        start = self.first_rows[indices[0]]
        span = np.append(values[start : self.offsets[indices[-1] + 1]], np.empty(width))
        matrix: Floats = sliding_window_view(span, width)[self.first_rows[indices] - start]
        np.copyto(matrix, fill_value, where=np.arange(width) >= self.row_counts[indices, None])
        return matrix

    def compute_quantiles(self, values: Floats, sample_counts: Ints, level: float) -> Floats:
        """Return the linear `level` quantile of the `sample_counts[i]` largest values of episode i.

        The result is NaN where `sample_counts` is 0.
        """
        position = level * np.maximum(sample_counts - 1, 0)
        rank_from_end = np.maximum(sample_counts - position.astype(np.int64), 1)
        lower, upper = np.empty((2, len(sample_counts)))
        # Episodes of similar length are sorted together, which bounds the padding.
        for indices in group_indices(np.ceil(2 * np.log2(self.row_counts))):
            width = int(self.row_counts[indices].max())
            matrix = self.pad_episodes(values, indices, width, -np.inf)
            matrix.sort()
            matrix_rows = np.arange(len(indices))
            lower[indices] = matrix[matrix_rows, -rank_from_end[indices]]
            upper[indices] = matrix[matrix_rows, np.minimum(1 - rank_from_end[indices], -1)]
        return np.where(sample_counts > 0, lower + position % 1 * (upper - lower), np.nan)


def compute_differences(values: Floats) -> Floats:
    """Return forward differences along the last axis, in the shape of `values`.

    The last entry along that axis is meaningless.
    """
    differences = np.empty(values.shape)  # C order, so that `flat_differences` is a view
    flat_values, flat_differences = values.reshape(-1), differences.reshape(-1)
    np.subtract(flat_values[1:], flat_values[:-1], out=flat_differences[:-1])
    flat_differences[-1] = 0
    return differences


def group_indices(keys: Floats | Ints) -> list[Ints]:
    """Return the sorted indices of each distinct value of `keys`."""
    return [np.flatnonzero(keys == key) for key in {*keys.tolist()}]
