"""Convert runs and their item events to timed attempts."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from robotally.analyses.items.inputs import is_single_goal, validate_seconds
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_SUCCESS, KEY
from robotally.stats.survival import CENSORED, FAILED, SUCCEEDED, Attempts

DEFAULT_HORIZON_S = 240.0
_MAX_SAME_GRASP_INTERVAL_S = 0.3
_TIMER_JITTER = 0.02


class TimelineAudit(NamedTuple):
    """Where events and runs disagree, and what the horizon cuts off."""

    miscounted_runs: pl.Series  # ids of runs whose placements differ from items_moved
    overdue_runs: pl.Series  # ids of runs with events after their duration
    unannotated_cells: pl.DataFrame  # name, label, count
    late_success_count: int
    horizon: float


@dataclass(frozen=True)
class Timeline:
    """All placements and drops, sorted by run and time, and the end of each run."""

    runs: StratifiedRuns
    is_single_goal: bool
    run: Ints  # by event
    time: Floats  # by event, in seconds
    is_placement: Bools  # by event; otherwise it is a drop
    end_time: Floats  # by run; infinite for a failure without a duration
    moved_count: Floats  # by run, as its source states it

    @classmethod
    def from_runs(cls, runs: StratifiedRuns, episodes: Episodes) -> Self:
        """`episodes` come from `select_timed`, and `runs` from their table."""
        has_single_goal, end = is_single_goal(episodes), pl.col("duration_s")
        table = runs.table.with_row_index("_run")
        events = episodes.events.filter(pl.col("kind") != "assist")
        events = events.join(table.select(KEY, "_run"), on=KEY)
        events = events.select("_run", "time_s", placed=pl.col("kind") == "place")
        if has_single_goal:
            unplaced = table.filter(IS_SUCCESS).join(events.filter("placed"), on="_run", how="anti")
            events = pl.concat([events, unplaced.select("_run", time_s=end, placed=True)])
            # Timeouts of one timer must not be censored before a success in its last instant.
            is_timeout, longest = pl.col("outcome") == "timeout", end.max().over("_cell")
            shortest_timeout = end.filter(is_timeout).min().over("_cell")
            shares_timer = is_timeout & (shortest_timeout >= (1 - _TIMER_JITTER) * longest)
            end = pl.when(shares_timer).then(longest).otherwise(end).fill_null(math.inf)
        events = events.sort("_run", "time_s", "placed")
        run, placed = events["_run"].to_numpy().astype(np.int64), events["placed"].to_numpy()
        stated = runs.get_values(
            pl.coalesce("items_moved", pl.when(IS_SUCCESS).then("items_total"))
        )
        moved = np.where(np.isnan(stated), np.bincount(run, placed, len(stated)), stated)
        time = events["time_s"].to_numpy()
        return cls(runs, has_single_goal, run, time, placed, runs.get_values(end), moved)

    @cached_property
    def placement_count(self) -> Ints:
        """The number of placements of each run."""
        return np.bincount(self.run[self.is_placement], minlength=len(self.end_time))

    @cached_property
    def unannotated_count(self) -> Ints:
        """The number of runs of each cell that moved items and have no placement event."""
        is_unannotated = (self.moved_count > 0) & (self.placement_count == 0)
        return np.bincount(self.runs.cell_of_run[is_unannotated], minlength=self.runs.cells.height)

    @property
    def max_time(self) -> float:
        """The latest time that any run is known to have reached, in seconds."""
        max_end = self.end_time[np.isfinite(self.end_time)].max(initial=0)
        return float(max(max_end, self.time.max(initial=0)))

    def compute_item_times(self) -> tuple[Ints, Floats]:
        """Return each placement's run, and its time since the previous one or the start."""
        run = self.run[self.is_placement]
        return run, _compute_intervals(run, self.time[self.is_placement])

    def compute_remaining_times(self, is_selected: Bools) -> Floats:
        """Return each run's time after the last of its selected events."""
        last = np.zeros(len(self.end_time))
        np.maximum.at(last, self.run[is_selected], self.time[is_selected])
        return np.maximum(self.end_time - last, 0).round(9)

    def build_attempts(self, as_published: bool) -> Attempts:
        """Return the attempts. The first attempt of each run is listed before its others."""
        run, intervals = self.compute_item_times()
        is_same_grasp = np.zeros_like(self.is_placement)
        is_same_grasp[self.is_placement] = (intervals <= _MAX_SAME_GRASP_INTERVAL_S) & (
            np.diff(run, prepend=-1) == 0
        )
        ends_attempt = ~is_same_grasp & (self.is_placement | (not as_published))
        outcome = self.runs.table["outcome"]
        terminal = ["safety_stop", *["failure", "error"] * self.is_single_goal]
        is_terminal = outcome.is_in(terminal).to_numpy() & (not as_published)
        is_incomplete = self.moved_count < self.runs.get_values("items_total")
        open_runs = np.flatnonzero(is_incomplete | (self.placement_count == 0) | is_terminal)
        parts: list[tuple[ArrayLike, ArrayLike, ArrayLike]] = [
            (
                _compute_intervals(self.run[ends_attempt], self.time[ends_attempt]),
                np.where(self.is_placement[ends_attempt], SUCCEEDED, FAILED),
                self.run[ends_attempt],
            ),
            (
                self.compute_remaining_times(ends_attempt)[open_runs],
                np.where(is_terminal, FAILED, CENSORED)[open_runs],
                open_runs,
            ),
            (0.0, SUCCEEDED, self.run[is_same_grasp]),
        ]
        if as_published:
            stopped_runs = np.flatnonzero((outcome == "safety_stop").to_numpy())
            failed_runs = np.concatenate([self.run[~self.is_placement], stopped_runs])
            parts.append((math.inf, FAILED, failed_runs))
        columns = zip(*(np.broadcast_arrays(*part) for part in parts), strict=True)
        return Attempts(*map(np.concatenate, columns))

    def resolve_horizon(self, horizon: float | None, as_published: bool) -> float:
        """Return `horizon`, or its default: for single goals, at most the observed time range."""
        if horizon is not None:
            return validate_seconds("horizon", horizon)
        if self.is_single_goal and not as_published and self.max_time > 0:
            time_limit = self.runs.table.select(pl.col("time_limit_s").fill_null(0).min()).item()
            return min(DEFAULT_HORIZON_S, max(self.max_time, float(time_limit)))
        return DEFAULT_HORIZON_S

    def audit_events(self, attempts: Attempts, horizon: float) -> TimelineAudit:
        """Check the events against the runs."""
        ids, placed = self.runs.table["episode"], self.placement_count
        is_overdue = np.bincount(self.run, self.time > self.end_time[self.run] + 1, len(ids)) > 0
        cells = self.runs.cells.select(name="_name", label="_label", count=self.unannotated_count)
        return TimelineAudit(
            miscounted_runs=ids.filter((placed != self.moved_count) & (placed > 0)),
            overdue_runs=ids.filter(is_overdue),
            unannotated_cells=cells.filter(pl.col("count") > 0),
            late_success_count=int(
                np.sum((attempts.status == SUCCEEDED) & (attempts.seconds > horizon))
            ),
            horizon=horizon,
        )


def _compute_intervals(run: Ints, time: Floats) -> Floats:
    # Rounded, so that 130.1 - 10.1 is within a limit of 120.
    is_first = np.diff(run, prepend=-1) != 0
    return np.where(is_first, time, np.diff(time, prepend=0.0)).round(9)
