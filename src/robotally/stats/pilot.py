"""Resampling of pairs of runs from a pilot study."""

from dataclasses import dataclass

import numpy as np

from robotally.episodes.batch import Floats, Ints
from robotally.stats.groups import sum_by_group

_MAX_CYCLE_LENGTH = 25  # more strata are sampled at random: a short study would not reach them all


@dataclass(frozen=True)
class Pilot:
    """The runs of two policies. A pair is one run of each from the same group.

    A group is a stratum or, if `is_paired`, one block or start of a stratum. Runs are sorted by
    group and groups by stratum, and both policies have runs in every group.
    """

    group_of_a: Ints
    group_of_b: Ints
    stratum_of_group: Ints
    is_paired: bool = False

    @property
    def cycle_length(self) -> int:
        """The number of pairs in one round-robin cycle through the strata."""
        stratum_count = int(self.stratum_of_group[-1]) + 1
        return stratum_count if stratum_count <= _MAX_CYCLE_LENGTH else 1

    def draw_pairs(self, rng: np.random.Generator, pair_indices: Ints) -> tuple[Ints, Ints]:
        """Return the index of a random run of A and of B for each position in a study."""
        stratum_count = int(self.stratum_of_group[-1]) + 1
        if self.cycle_length == stratum_count:
            stratum = pair_indices % stratum_count
        else:
            stratum = rng.integers(stratum_count, size=pair_indices.shape)
        group = _draw_member(rng, self.stratum_of_group, stratum)
        return _draw_member(rng, self.group_of_a, group), _draw_member(rng, self.group_of_b, group)

    def average_by_stratum(self, values: Floats, group: Ints) -> Floats:
        """Return each stratum's expected value of one policy's `values` under `draw_pairs`."""
        group_means = sum_by_group(group, values) / sum_by_group(group)
        strata = self.stratum_of_group
        return sum_by_group(strata, group_means) / sum_by_group(strata)

    def compute_moments(self, a: Floats, b: Floats) -> tuple[float, float]:
        """Return the mean and the mean square of A - B over one cycle."""
        group_a, group_b, average = self.group_of_a, self.group_of_b, self.average_by_stratum
        mean_b = (sum_by_group(group_b, b) / sum_by_group(group_b))[group_a]
        mean_square = average(a * a - 2 * a * mean_b, group_a) + average(b * b, group_b)
        return float(average(a - mean_b, group_a).mean()), float(mean_square.mean())

    def compute_win_probabilities(self, a: Floats, b: Floats) -> tuple[Floats, Floats]:
        """Return P(A > B) and P(A < B) at each position of a cycle."""
        rank = np.unique(np.concatenate([a, b]), return_inverse=True)[1]
        keys_a = self.group_of_a * len(rank) + rank[: len(a)]
        keys_b = np.sort(self.group_of_b * len(rank) + rank[len(a) :])
        count = sum_by_group(self.group_of_b)
        end, count = np.cumsum(count)[self.group_of_a], count[self.group_of_a]
        lower_count = np.searchsorted(keys_b, keys_a, "left") - (end - count)
        higher_count = end - np.searchsorted(keys_b, keys_a, "right")
        wins, losses = (
            self.average_by_stratum(n / count, self.group_of_a).reshape(self.cycle_length, -1)
            for n in (lower_count, higher_count)
        )
        return wins.mean(axis=1), losses.mean(axis=1)


def _draw_member(rng: np.random.Generator, group_of_member: Ints, groups: Ints) -> Ints:
    """Return a random member of each of `groups`. `group_of_member` must be sorted."""
    count = np.bincount(group_of_member)
    if len(count) == len(group_of_member):
        return groups
    first: Ints = (np.cumsum(count) - count)[groups]
    return first + (rng.random(groups.shape) * count[groups]).astype(np.int64)
