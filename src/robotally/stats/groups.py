"""Grouped sums and dense integer codes."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from robotally.episodes.batch import Bools, Floats, Ints

_MIN_REDUCEAT_SIZE = 2000


@dataclass(frozen=True)
class ArrayRecord:
    """A dataclass whose fields are all indexed alike along their first axis."""

    def __getitem__(self, index: Ints | Bools | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Concatenate each field of `parts`."""
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        return cls(
            *(
                column[0].concatenate(column)
                if isinstance(column[0], ArrayRecord)
                else np.concatenate(column)
                for column in columns
            )
        )


def sum_by_group(group: Ints, values: Floats | Bools | None = None, group_count: int = 0) -> Floats:
    """Return the sum of `values` in each group, or the size of each group without `values`.

    Args:
        group: The group index of each value; shape (n,).
        values: Shape (n,).
        group_count: The minimum length of the result.
    """
    if len(group) < _MIN_REDUCEAT_SIZE:
        return np.bincount(group, values, group_count).astype(float, copy=False)
    # Groups are mostly contiguous, and then `reduceat` is five times as fast as `bincount`.
    starts = np.flatnonzero(np.append(True, group[1:] != group[:-1]))
    if values is None:
        partial_sums = np.diff(starts, append=len(group))
    else:
        partial_sums = np.add.reduceat(values, starts, dtype=float)
    return np.bincount(group[starts], partial_sums, group_count).astype(float, copy=False)


def count_groups(group: Ints, min_count: int = 0) -> int:
    """Return the number of groups that the indices `group` imply, or `min_count` if greater."""
    return max(min_count, int(group.max(initial=-1)) + 1)


def encode_keys(*keys: Ints) -> Ints:
    """Return dense codes for tuples of non-negative integers, in lexicographic order."""
    codes = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        combined = codes * (int(key.max(initial=0)) + 1) + key
        if combined.max(initial=0) < 8 * len(combined):
            codes = (np.cumsum(np.bincount(combined) > 0) - 1)[combined]
        else:
            codes = np.unique(combined, return_inverse=True)[1]
    return codes


def get_group_values(group: Ints, values: Ints) -> Ints:
    """Return the value of each group, for `values` that are constant within a group."""
    result = np.zeros(count_groups(group), np.int64)
    result[group] = values
    return result
