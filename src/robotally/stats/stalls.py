"""A lower limit for a rate that allows for stalls that the sample may not contain.

A stall is a run that moves nothing for the whole time limit. Hypothetical stalls are added to every
stratum until a score test rejects them; the rate at that point is the limit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robotally.episodes.batch import Floats, Ints
from robotally.stats.groups import ArrayRecord

# Multipliers of the number of stalls that lowers the rate by about one standard error.
_GRID = np.append(0, np.geomspace(0.4, 3000, 27))


@dataclass(frozen=True)
class StallProfile(ArrayRecord):
    """The score statistic and the rate at each point of a grid; shape (groups, points)."""

    statistic: Floats
    rate: Floats

    @classmethod
    def create_empty(cls, group_count: int) -> Self:
        """Return the profile of estimates that are not rates."""
        return cls(np.empty((group_count, 0)), np.empty((group_count, 0)))

    @classmethod
    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def from_cells(
        cls,
        rate: Floats,
        run_count: Floats,
        stall_influence: Floats,
        moments: tuple[Floats, Floats, Floats],
        weight: Floats,
        group: Ints,
        standard_error: Floats,
    ) -> Self:
        """Compute the profile of each group. `standard_error` is by group; the rest are by cell.

        Args:
            rate: The cell's ratio of sums.
            run_count: The cell's number of runs.
            stall_influence: The fall in `rate` from one stall.
            moments: The sums of u^2, u h and h^2, for influences u and shares h of the total time.
            weight: The cell's weight; the weights of a group add up to 1.
            group: The group of each cell.
            standard_error: Sets the scale of the grid.
        """

        shape = len(_GRID), len(standard_error)
        index = (np.arange(shape[0])[:, None] * shape[1] + group).ravel()

        def sum_cells(values: Floats) -> Floats:  # from (points, cells) to (points, groups)
            return np.bincount(index, values.ravel(), shape[0] * shape[1]).reshape(shape) * 1.0

        squares, cross_products, leverage_squares = moments
        relative_limit = np.where(rate > 0, stall_influence * run_count / rate, 0)  # T / mean time
        slope = np.bincount(group, weight**2 * run_count * stall_influence**2, shape[1])
        unit_odds = (standard_error / slope)[group] * weight * stall_influence
        odds = _GRID[:, None] * unit_odds  # stalls per observed run
        time_factor = 1 + odds * relative_limit
        stalled_rate = rate / time_factor
        fall, stall_residual = rate - stalled_rate, stalled_rate * relative_limit
        residual_squares = squares + fall * (2 * cross_products + fall * leverage_squares)
        residual_squares += odds * stall_residual**2 / run_count
        factor = weight * (1 + odds) / time_factor
        variance = sum_cells(factor * weight * residual_squares / time_factor)
        statistic = np.nan_to_num(sum_cells(factor * odds * stall_residual) / np.sqrt(variance))
        statistic = np.maximum.accumulate(statistic, axis=0)
        return cls(statistic.T.copy(), sum_cells(weight * stalled_rate).T.copy())

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_lower_limit(self, critical: Floats) -> Floats:
        """Interpolate the rate at which the statistic reaches `critical`; 0 beyond the grid."""
        rows, point_count = np.arange(len(self.rate)), self.rate.shape[1]
        critical = np.broadcast_to(critical, rows.shape)
        end = (self.statistic < critical[:, None]).sum(axis=1)
        upper = np.clip(end, 1, point_count - 1)
        z_start, z_end = self.statistic[rows, upper - 1], self.statistic[rows, upper]
        rate_start, rate_end = self.rate[rows, upper - 1], self.rate[rows, upper]
        limit = rate_start + (rate_end - rate_start) * (critical - z_start) / (z_end - z_start)
        return np.where(end < point_count, limit, 0)
