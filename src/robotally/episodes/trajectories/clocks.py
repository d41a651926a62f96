"""Sampling rates and durations of episodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from robotally.episodes.batch import Batch, Bools, Floats, Ints
from robotally.episodes.fields import RATE_SOURCE_OPTION
from robotally.episodes.trajectories.integrity import check_timestamps
from robotally.episodes.trajectories.segments import Segments, compute_differences

RATE_TOLERANCE = 0.01  # the relative difference within which two periods or rates are equal
MAX_RAW_RATE_HZ = 100.0  # a faster log is resampled, since its differences are mostly noise
GRID_RATE_HZ = 10.0


@dataclass(frozen=True)
class Clock:
    """The sampling of some episodes. Each attribute has shape (episodes,).

    Attributes:
        rate: The median sampling rate in Hz; NaN if it is unknown.
        is_even: Whether every period is within `RATE_TOLERANCE` of the median.
    """

    rate: Floats
    is_even: Bools

    @property
    def max_analysis_rate(self) -> Floats:
        """The default analysis rate in Hz, unless a slower episode lowers it."""
        is_used_raw = self.is_even & (self.rate <= MAX_RAW_RATE_HZ * (1 + RATE_TOLERANCE))
        # An uneven log that is slower than the grid must not be upsampled.
        whole_rate = np.where(self.rate >= 1, np.floor(self.rate * 1.05), self.rate)
        return np.where(is_used_raw, self.rate, np.minimum(whole_rate, GRID_RATE_HZ))


@dataclass(frozen=True)
class StatedTiming:
    """What the episode table states about timing. Each attribute has shape (episodes,).

    Attributes:
        rate: The control rate in Hz, or NaN.
        overrides_clock: Whether the caller gave `rate`, which then replaces an even clock.
        has_initial_row: 1 if the first row precedes the first action, 0 if not, NaN if unknown.
        step_count: The number of control steps, or NaN.
    """

    rate: Floats
    overrides_clock: Bools
    has_initial_row: Floats
    step_count: Floats

    @classmethod
    def from_table(cls, table: pl.DataFrame) -> Self:
        """Read the timing fields of an episode table."""
        return cls(
            table["rate_hz"].to_numpy(),
            (table["rate_source"] == RATE_SOURCE_OPTION).fill_null(False).to_numpy(),
            table["initial_row"].cast(pl.Float64).to_numpy(),
            table["steps"].cast(pl.Float64).to_numpy(),
        )

    def take(self, indices: Ints) -> Self:
        """Select episodes."""
        return type(self)(*(values[indices] for values in vars(self).values()))


@dataclass(frozen=True)
class Timing:
    """The time base of a batch.

    Attributes:
        clock: The sampling of each episode.
        t: Seconds, of shape (rows,); None if the rows are consecutive control steps.
        duration: Seconds, of shape (episodes,).
    """

    clock: Clock
    t: Floats | None
    duration: Floats


def compute_timing(batch: Batch, stated: StatedTiming, is_selected: Bools) -> Timing:
    """Combine the timestamps or step numbers of `batch` with the timing `stated` for its episodes.

    Raises:
        TrajectoryError: If a timestamp of a selected episode is missing or decreases.
    """
    segments = Segments(batch.offsets)
    if batch.t is not None:
        t = np.asarray(batch.t, np.float64)
        check_timestamps(t, segments, is_selected)
    elif batch.step is not None:
        t = batch.step / segments.repeat_values(stated.rate)
    else:
        # A format that records before each action has an initial row, but no final row.
        has_extra_row = (stated.has_initial_row == 1) & (stated.step_count != segments.row_counts)
        duration = (segments.row_counts - has_extra_row) / stated.rate
        return Timing(Clock(stated.rate, np.ones(len(duration), bool)), None, duration)

    clock = _estimate_clock(t, segments)
    if batch.t is not None and (is_overridden := stated.overrides_clock & clock.is_even).any():
        rate = np.where(is_overridden, stated.rate, clock.rate)
        t = t * segments.repeat_values(np.nan_to_num(clock.rate / rate, nan=1))
        clock = Clock(rate, clock.is_even)
    # Without the initial state, the first control step precedes the first row.
    lacks_first_step = (
        stated.has_initial_row == 0 if batch.t is not None else stated.has_initial_row != 1
    )
    counted_duration = (segments.row_counts - 1 + lacks_first_step) / clock.rate
    clock_duration = t[segments.last_rows] - t[segments.first_rows] + lacks_first_step / clock.rate
    return Timing(clock, t, np.where(clock.is_even, counted_duration, clock_duration))


@np.errstate(divide="ignore", invalid="ignore")
def _estimate_clock(t: Floats, segments: Segments) -> Clock:
    periods = compute_differences(t)
    min_period = np.minimum.reduceat(segments.fill_tails(periods, 1, np.inf), segments.first_rows)
    max_period = np.maximum.reduceat(segments.fill_tails(periods, 1), segments.first_rows)
    period = (t[segments.last_rows] - t[segments.first_rows]) / (segments.row_counts - 1)
    is_even = max_period <= min_period * (1 + RATE_TOLERANCE)
    if not is_even.all():
        # The median excludes the zero periods of repeated timestamps.
        median = segments.compute_quantiles(periods, segments.count_rows(periods > 0), 0.5)
        median = np.where(is_even, period, median)
        is_even |= np.maximum(max_period - median, median - min_period) <= RATE_TOLERANCE * median
        period = np.where(is_even, period, median)
    return Clock(_compute_rounded_rate(period), is_even)


def _compute_rounded_rate(period: Floats) -> Floats:
    """Remove the rounding error of timestamps, so that equal step counts give equal durations."""
    rate = 1 / period
    scale = 10.0 ** (5 - np.floor(np.log10(rate)))
    rounded_rate = np.round(rate * scale) / scale
    for candidate in (1 / np.round(period, 4), np.round(rate)):
        rounded_rate = np.where(np.abs(candidate / rate - 1) < 1e-4, candidate, rounded_rate)
    return np.where(period > 0, rounded_rate, np.nan)
