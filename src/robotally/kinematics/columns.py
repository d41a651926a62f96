"""The internal columns that a measurement adds to the episode table. All are Float64."""

from robotally.episodes.batch import Signal

CLOCK_DURATION = "_clock_duration"  # s, from the timestamps or the row count
SAMPLING_RATE = "_sampling_rate"  # Hz, of the episode's slowest signal
IS_UNEVEN = "_is_uneven"  # 0 or 1
HAS_CLOCK = "_has_clock"  # 0 or 1; null without a trajectory
MAX_ANALYSIS_RATE = "_max_analysis_rate"  # Hz; see `Clock.max_analysis_rate`
ANALYSIS_RATE = "_analysis_rate"  # Hz, the highest at which a signal was measured
HELD_SHARE = "_held_share"  # the share of samples that repeat the previous sample
JERK_AUTOCORRELATION = "_jerk_autocorrelation"  # at lag 1; -0.75 for white noise
HAS_STALE_FIRST_ROW = "_has_stale_first_row"  # 1 or null, like the next two: see `Discontinuities`
HAS_RESET_LAST_ROW = "_has_reset_last_row"
HAS_JUMP = "_has_jump"

TIMING_COLUMNS = (
    CLOCK_DURATION,
    SAMPLING_RATE,
    IS_UNEVEN,
    HAS_CLOCK,
    MAX_ANALYSIS_RATE,
    ANALYSIS_RATE,
)


def get_magnitude_column(signal: Signal) -> str:
    """Name the column of the largest absolute value of `signal` in the first and last rows."""
    return f"_magnitude_{signal}"
