"""Split a batch into blocks, and measure each block. The jobs are independent."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotally.episodes.batch import Batch, Bools, Coordinates, Floats, Ints, Signal
from robotally.episodes.trajectories.clocks import RATE_TOLERANCE, Timing
from robotally.episodes.trajectories.integrity import MAX_MAGNITUDE, check_finite, check_grid_size
from robotally.episodes.trajectories.resets import find_discontinuities
from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.signals import convert_signals, select_signals
from robotally.kinematics import columns
from robotally.kinematics.block import Block
from robotally.kinematics.resample import resample_signals
from robotally.kinematics.spec import BlockFunction, SourceReducer

_BLOCK_ROWS = 300_000
_RESAMPLED_BLOCK_ROWS = 40_000


@dataclass(frozen=True)
class BatchPlan:
    """How to measure one batch.

    Attributes:
        batch: The batch, with the signals to measure and one in which to find resets.
        signals: The converted names of the signals to measure.
        table_rows: Each episode's row in the episode table.
        timing: The batch's time base.
        units: The units of the batch's signals, where known.
        start_rows: The first batch row to measure in each episode.
        stop_rows: The batch row after the last to measure in each episode.
        analysis_rate: Hz; NaN if no episode has a rate.
        functions: The metrics to compute, by name.
        reducers: The reducers to apply.
    """

    batch: Batch
    signals: Collection[Signal]
    table_rows: Ints
    timing: Timing
    units: Mapping[Signal, str]
    start_rows: Ints
    stop_rows: Ints
    analysis_rate: float
    functions: Mapping[str, BlockFunction]
    reducers: Sequence[SourceReducer[Any]]


@dataclass(frozen=True)
class BlockResult:
    """The `columns` of the episodes at `table_rows`, and one state for each of the reducers."""

    table_rows: Ints
    columns: Mapping[str, Floats]
    states: Mapping[SourceReducer[Any], object]


@dataclass(frozen=True)
class BlockJob:
    """The measurement of the episodes at `indices` of a batch."""

    plan: BatchPlan
    indices: Ints
    needs_resampling: bool

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def run(self) -> list[BlockResult]:
        """Check the episodes for discontinuities, and measure the rows that are valid."""
        plan, indices = self.plan, self.indices
        starts, stops = plan.start_rows[indices], plan.stop_rows[indices]
        block, t = self._build_block(indices, starts, stops)
        arm_signal = _get_arm_signal(block)
        if arm_signal is None:
            return [self._measure_block(block, t, indices, starts)]
        is_reused = not self.needs_resampling and arm_signal in plan.signals
        step_lengths = block.get_step_lengths(arm_signal) if is_reused else None
        flags = find_discontinuities(
            block.signals[arm_signal], block.segments, t, starts, step_lengths
        )
        results = [
            BlockResult(plan.table_rows[indices[mask]], {column: np.ones(mask.sum())}, {})
            for column, mask in [
                (columns.HAS_STALE_FIRST_ROW, flags.has_stale_first_row & ~flags.has_jump),
                (columns.HAS_RESET_LAST_ROW, flags.has_reset_last_row & ~flags.has_jump),
                (columns.HAS_JUMP, flags.has_jump),
            ]
            if mask.any()
        ]
        if flags.has_jump.all():
            return results
        if results:
            is_valid = ~flags.has_jump
            indices = indices[is_valid]
            starts = (starts + flags.has_stale_first_row)[is_valid]
            block, t = self._build_block(
                indices, starts, (stops - flags.has_reset_last_row)[is_valid]
            )
        return [*results, self._measure_block(block, t, indices, starts)]

    def _build_block(self, indices: Ints, starts: Ints, stops: Ints) -> tuple[Block, Floats | None]:
        """Return the batch rows `starts:stops`, converted but not resampled, and their times."""
        plan = self.plan
        segments, take_rows = (
            Segments.from_row_counts(stops - starts),
            _build_selector(starts, stops),
        )
        raw_signals = {name: list(map(take_rows, v)) for name, v in plan.batch.signals.items()}
        signals = convert_signals(raw_signals, segments, plan.units)
        t = None if plan.timing.t is None else take_rows(plan.timing.t)
        return Block(signals, segments, plan.timing.clock.rate[indices]), t

    def _measure_block(
        self, block: Block, t: Floats | None, indices: Ints, starts: Ints
    ) -> BlockResult:
        plan, segments = self.plan, block.segments
        signals = select_signals(block.signals, plan.signals)
        if len(signals) < len(block.signals):
            block = Block(signals, segments, block.rate)
        if self.needs_resampling:
            block = _resample_block(block, t, plan.analysis_rate, starts)
        values = _compute_quality_columns(block)
        for name, coordinates in signals.items():
            # Any invalid value reaches the path length, which is cheaper to test than the values.
            if not (block.compute_path_length(name) < MAX_MAGNITUDE).all():
                check_finite(name, np.asarray(coordinates, np.float64), segments, starts)
            values[columns.get_magnitude_column(name)] = _compute_magnitudes(coordinates, segments)
        values |= {name: function(block) for name, function in plan.functions.items()}
        states = {reducer: reducer.reduce_block(block) for reducer in plan.reducers}
        return BlockResult(plan.table_rows[indices], values, states)


def split_batch(plan: BatchPlan, is_selected: Bools) -> Iterator[BlockJob]:
    """Yield jobs that cover the selected episodes of a batch."""
    clock, row_counts = plan.timing.clock, plan.stop_rows - plan.start_rows
    is_at_rate = clock.is_even & (clock.rate <= plan.analysis_rate * (1 + RATE_TOLERANCE))
    is_used_raw = is_at_rate | np.isnan(clock.rate + plan.analysis_rate)
    for needs_resampling, block_rows in [(False, _BLOCK_ROWS), (True, _RESAMPLED_BLOCK_ROWS)]:
        indices = np.flatnonzero(is_selected & (row_counts > 0) & (is_used_raw != needs_resampling))
        if len(indices):
            block_numbers = np.cumsum(row_counts[indices]) // block_rows
            for block_indices in np.split(indices, np.flatnonzero(np.diff(block_numbers)) + 1):
                yield BlockJob(plan, block_indices, needs_resampling)


def _resample_block(block: Block, t: Floats | None, rate: float, batch_rows: Ints) -> Block:
    signals = {name: np.asarray(values, np.float64) for name, values in block.signals.items()}
    for name, values in signals.items():
        check_finite(name, values, block.segments, batch_rows)
    if t is None:
        t = block.segments.compute_local_rows() / block.segments.repeat_values(block.rate)
    check_grid_size(t, block.segments, rate, batch_rows)
    signals, grid, is_in_gap = resample_signals(t, signals, block.segments, rate)
    return Block(signals, grid, np.full(len(block.rate), rate), is_in_gap)


def _get_arm_signal(block: Block) -> Signal | None:
    return "ee" if "ee" in block.signals else "joints" if "joints" in block.signals else None


def _compute_quality_columns(block: Block) -> dict[str, Floats]:
    """Compute the columns from which the diagnostics on signal quality are derived."""
    values: dict[str, Floats] = {}
    segments, arm_signal = block.segments, _get_arm_signal(block)
    if arm_signal is not None:
        held_counts = segments.count_rows(block.get_step_lengths(arm_signal) == 0) - 1
        values[columns.HELD_SHARE] = held_counts / (segments.row_counts - 1)
    if arm_signal == "ee":
        covariance = segments.sum_rows(block.get_norms("ee").third_lag_product)
        values[columns.JERK_AUTOCORRELATION] = covariance / block.ee_third_sum_of_squares
    return values


def _compute_magnitudes(coordinates: Coordinates, segments: Segments) -> Floats:
    end_rows = np.array([segments.first_rows, segments.last_rows])
    return np.asarray(np.abs([values[end_rows] for values in coordinates]).max(axis=(0, 1)))


def _build_selector(starts: Ints, stops: Ints) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """Return a function that selects the row ranges `starts:stops`, as a view if contiguous."""
    span, run_lengths = slice(starts[0], stops[-1]), np.diff(np.ravel([starts, stops], "F"))
    if not run_lengths[1::2].any():
        return lambda values: values[span]
    mask = np.repeat(np.arange(len(run_lengths)) % 2 == 0, run_lengths)
    return lambda values: values[span][mask]
