"""Aalen-Johansen time-to-success curves, and each run's influence on them.

An attempt succeeds, fails terminally, or is censored. Without terminal failures, the curve is one
minus the Kaplan-Meier estimate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from robotally.episodes.batch import Floats, Ints
from robotally.stats.groups import sum_by_group
from robotally.stats.stratified import CellEstimates

SUCCEEDED, FAILED, CENSORED = range(3)  # attempts with equal times are ordered by this status

type Weights = NDArray[np.float32]


@dataclass(frozen=True)
class Attempts:
    """One element for each attempt. `run` holds dense indices, so every run has an attempt."""

    seconds: Floats
    status: Ints
    run: Ints

    @property
    def run_count(self) -> int:
        return int(self.run.max()) + 1

    def get_success_times(self, horizon: float) -> list[float]:
        """Return the distinct times of success, in seconds, up to `horizon`."""
        is_step = (self.status == SUCCEEDED) & (self.seconds <= horizon)
        return sorted(set(self.seconds[is_step].tolist()))

    def select_first_attempts(self) -> Attempts:
        """Return the first listed attempt of each run."""
        first = np.unique(self.run, return_index=True)[1]
        return Attempts(self.seconds[first], self.status[first], self.run[first])

    def split_by_cell(self, cell_of_run: Ints) -> list[Attempts]:
        """Return the attempts of each cell. `cell_of_run` must be sorted."""
        order = np.argsort(self.run, kind="stable")
        cell = cell_of_run[self.run[order]]
        run = self.run[order] - np.searchsorted(cell_of_run, cell)
        ends = np.cumsum(np.bincount(cell)).tolist()
        seconds, status = self.seconds[order], self.status[order]
        return [Attempts(seconds[i:j], status[i:j], run[i:j]) for i, j in pairwise([0, *ends])]

    def __add__(self, other: Attempts) -> Attempts:
        """Concatenate the attempts, numbering the runs of `other` after those of `self`."""
        return Attempts(
            np.concatenate([self.seconds, other.seconds]),
            np.concatenate([self.status, other.status]),
            np.concatenate([self.run, other.run + self.run_count]),
        )


class Curves:
    """The curve of each cell, computed by redistribution to the right.

    Each of a cell's n attempts starts with mass 1/n. The mass of a censored attempt is shared
    among the attempts that lasted longer. The curve at t is the mass of the successes up to t.
    """

    def __init__(self, attempts: Attempts, cell_of_run: Ints) -> None:
        cell = cell_of_run[attempts.run]
        order = np.lexsort((attempts.status, attempts.seconds, cell))
        self.cell, self._run = cell[order], attempts.run[order]
        self.seconds, status = attempts.seconds[order], attempts.status[order]
        self.attempt_count = np.bincount(cell)
        self._cell_of_run = cell_of_run
        self._cell_start = (np.cumsum(self.attempt_count) - self.attempt_count)[self.cell]
        self._cell_size = self.attempt_count[self.cell]
        at_risk = self._cell_size - (np.arange(len(cell)) - self._cell_start)
        self._censoring_hazard = ((status == CENSORED) & (at_risk > 1)) / at_risk
        self._mass_growth = self._censoring_hazard / (1 - self._censoring_hazard)
        mass = np.exp(self._sum_preceding(np.log1p(self._mass_growth))) / self._cell_size
        self.mass: Floats = mass * (status == SUCCEEDED)

    def compute_height(self, seconds: float) -> tuple[Floats, Floats]:
        """Return each curve's height at `seconds`, and each run's influence on it."""
        return self._sum_with_influence(self.mass * (self.seconds <= seconds))

    def compute_mean_height(self, horizon: float) -> tuple[Floats, Floats]:
        """Return each curve's mean height, 1 - RMST / `horizon`, and each run's influence on it."""
        return self._sum_with_influence(self.mass * np.maximum(1 - self.seconds / horizon, 0))

    def build_cell_estimates(self, heights: Floats, influence: Floats) -> CellEstimates:
        """Wrap heights for `combine_strata`. A run that achieves nothing has one attempt."""
        return CellEstimates(
            estimate=heights,
            squares=sum_by_group(self._cell_of_run, influence**2),
            run_count=sum_by_group(self._cell_of_run),
            failure_influence=heights / self.attempt_count,
            ceiling=np.ones(len(heights)),
            cross_products=np.zeros(len(heights)),
            leverage_squares=np.zeros(len(heights)),
        )

    def compute_pseudo_values(self, horizon: float) -> Floats:
        """Return run scores whose mean and variance in each cell are those of its mean height."""
        height, influence = self.compute_mean_height(horizon)
        cell = self._cell_of_run
        return height[cell] + sum_by_group(cell)[cell] * influence

    def correct_variance(self, cells: CellEstimates) -> CellEstimates:
        """Apply the jackknife factor where runs have several attempts, and so unequal leverage."""
        return cells.apply_jackknife_factor(self.attempt_count > cells.run_count)

    def _sum_with_influence(self, terms: Floats) -> tuple[Floats, Floats]:
        # The influence is the derivative by the run's weight (the infinitesimal jackknife).
        totals = np.bincount(self.cell, terms)
        total = totals[self.cell]
        later = (total - self._sum_preceding(terms) - terms) * self._censoring_hazard
        influence = terms - total / self._cell_size + later
        influence -= self._sum_preceding(later * self._mass_growth)
        run_influence = sum_by_group(self._run, influence, len(self._cell_of_run))
        return totals.round(13).clip(0, 1), run_influence

    def _sum_preceding(self, values: Floats) -> Floats:
        sums: Floats = np.cumsum(values) - values
        sums -= sums[self._cell_start]
        return sums


def compute_median_times(seconds: Floats, mass: Floats, group: Ints, group_count: int) -> Floats:
    """Return the time at which each group's cumulative mass reaches 0.5; NaN if it never does."""
    order = np.lexsort((seconds, group))
    totals = np.bincount(group, mass, group_count)
    heights = np.cumsum(mass[order]) - (np.cumsum(totals) - totals)[group[order]]
    reached = order[heights >= 0.5 - 1e-9]
    medians = np.full(group_count, np.nan)
    np.fmin.at(medians, group[reached], seconds[reached])
    return medians


def iter_weighted_curves(attempts: Attempts, weights: Weights, horizon: float) -> Iterator[Weights]:
    """Yield the heights of many resampled curves at each time of success up to `horizon`.

    `weights` has shape (runs, ...) and holds each run's count in each resample. The yielded array,
    of shape `weights.shape[1:]`, is updated in place so that it stays in the processor's cache.
    """
    attempts_per_run = np.bincount(attempts.run).astype(np.float32)
    at_risk = np.einsum("r,r...->...", attempts_per_run, weights)
    mass = 1 / at_risk
    heights, buffer = np.zeros_like(mass), np.empty_like(mass)
    order = np.lexsort((attempts.status, attempts.seconds))
    order = order[attempts.seconds[order] <= max(attempts.get_success_times(horizon), default=-1)]
    seconds, statuses = attempts.seconds[order].tolist(), attempts.status[order].tolist()
    successors = [*zip(seconds, statuses, strict=True), None][1:]
    for time, status, run, successor in zip(
        seconds, statuses, attempts.run[order].tolist(), successors, strict=True
    ):
        weight = weights[run]
        if status == CENSORED:
            mass *= at_risk
        at_risk -= weight
        if status == CENSORED:
            mass /= np.maximum(at_risk, 1, out=buffer)
        elif status == SUCCEEDED:
            heights += np.multiply(mass, weight, out=buffer)
            if successor != (time, SUCCEEDED):
                yield heights
