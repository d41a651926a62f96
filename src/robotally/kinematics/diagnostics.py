"""The diagnostics of a measurement: sampling rates, missing signals and signal quality."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.fields import RATE_SOURCE_OPTION, SOURCE
from robotally.episodes.source import Source
from robotally.episodes.trajectories.clocks import RATE_TOLERANCE
from robotally.episodes.trajectories.integrity import format_exclusion_option
from robotally.episodes.trajectories.signals import get_converted_name
from robotally.kinematics import columns
from robotally.kinematics.spec import MetricSpec

_MAX_HELD_SHARE = 0.2
_MIN_JERK_AUTOCORRELATION = -0.6
_PART_BY_PATH_METRIC = {
    "path_length": "end effector",
    "joint_path_length": "joints",
    "gripper_travel": "gripper",
}
_HAS_CLOCK = pl.col(columns.HAS_CLOCK) == 1
_IS_UNEVEN = pl.col(columns.IS_UNEVEN).fill_null(0) == 1
_HAS_RATE_OPTION = pl.col("rate_source").eq_missing(RATE_SOURCE_OPTION)


def summarize_rates(table: pl.DataFrame) -> list[dict[str, Any]]:
    """List the sampling rates of a measured table: `rate_hz`, `source`, `even` and `episodes`."""
    uses_clock = _HAS_CLOCK & (_IS_UNEVEN | ~_HAS_RATE_OPTION)
    rate = pl.coalesce(columns.SAMPLING_RATE, "rate_hz")
    episode_rates = table.filter(rate.is_not_null()).select(
        rate=rate,
        even=~_IS_UNEVEN,
        source=pl.when(uses_clock).then(pl.lit("the file's clock")).otherwise("rate_source"),
    )
    rounded_rate = pl.when("even").then(pl.col("rate").round_sig_figs(2)).alias("rounded_rate")
    rates = episode_rates.group_by("even", "source", rounded_rate).agg(
        rate_hz=pl.median("rate"), episodes=pl.len()
    )
    return rates.select("rate_hz", "source", "even", "episodes").sort(pl.all()).to_dicts()


def build_diagnostics(
    table: pl.DataFrame,
    sources: Sequence[Source],
    specs: Sequence[MetricSpec],
    method: Mapping[str, Any],
) -> list[Diagnostic]:
    """Build the diagnostics of a measured `table`, given `Measurement.method`."""
    names = [spec.name for spec in specs]
    return [
        *_describe_rates(table, method["rates"], method["analysis_rate_hz"]),
        *_check_stated_durations(table, names),
        *_check_initial_rows(table, method["initial_rows_left_out"]),
        *_describe_discontinuities(table),
        *_check_missing_values(table, sources, specs),
        *_check_signal_quality(table, names),
    ]


def _format_rate(rate: Mapping[str, Any]) -> str:
    source = format_option_name("rate") if rate["source"] == RATE_SOURCE_OPTION else rate["source"]
    return f"{'' if rate['even'] else 'an uneven '}{rate['rate_hz']:.4g} Hz (from {source})"


def _describe_rates(
    table: pl.DataFrame, rates: Sequence[Mapping[str, Any]], analysis_rate: float | None
) -> Iterator[Diagnostic]:
    if not rates:
        return
    rate_list = format_list(map(_format_rate, rates))
    values = {"rates_hz": [rate["rate_hz"] for rate in rates], "analysis_rate_hz": analysis_rate}
    max_rate = (analysis_rate or 0) * (1 + RATE_TOLERANCE)
    if analysis_rate and any(not rate["even"] or rate["rate_hz"] > max_rate for rate in rates):
        yield Diagnostic(
            "resampled",
            f"Recorded at {rate_list}, and all analysed at {analysis_rate:.4g} Hz, by cubic "
            "spline. Jerk depends on the rate: compare only values computed at the same rate.",
            values=values,
        )
    else:
        yield Diagnostic("sampling_rate", f"Analysed at {rate_list}.", values=values)

    slowest = table.filter(pl.col(columns.MAX_ANALYSIS_RATE) <= max_rate)["episode"]
    if 0 < 10 * len(slowest) <= table[columns.MAX_ANALYSIS_RATE].count():
        yield Diagnostic(
            "few_episodes_lower_rate",
            f"Only {format_count(len(slowest), 'episode')} ({format_list(slowest, 3)}) lowered the "
            f"analysis rate for all. {format_exclusion_option()} excludes an episode.",
            severity="warning",
            values={"episode_count": len(slowest)},
        )
    option = format_option_name("rate")
    if table.filter(_HAS_RATE_OPTION & _HAS_CLOCK & _IS_UNEVEN).height:
        yield Diagnostic(
            "rate_option_ignored",
            f"A measured, uneven clock was used instead of {option}; "
            f"{format_options(map={'t': ''})} ignores that clock.",
        )
    if table.filter(_HAS_RATE_OPTION & _HAS_CLOCK & ~_IS_UNEVEN).height:
        yield Diagnostic(
            "rate_option_replaces_clock",
            f"{option} replaces the file's own even clock; omit it to use that clock.",
        )


def _check_stated_durations(table: pl.DataFrame, names: Sequence[str]) -> Iterator[Diagnostic]:
    clock_duration = pl.col(columns.CLOCK_DURATION)
    error = (pl.col("duration_s") - clock_duration).abs()
    differs = (error > 0.2 * clock_duration) & (error > 3 / pl.col(columns.SAMPLING_RATE))
    if "duration_s" in names and (count := table.select(differs.sum()).item()):
        yield Diagnostic(
            "stated_duration_differs",
            f"In {format_count(count, 'episode')} the stated duration, which is used, differs by "
            "over 20% from that of the steps. If it is wall time, use the steps with "
            f"{format_options(map={'duration_s': ''})}.",
            severity="warning",
            values={"episode_count": count},
        )


def _check_initial_rows(table: pl.DataFrame, skipped_count: int) -> Iterator[Diagnostic]:
    if skipped_count:
        yield Diagnostic(
            "initial_rows_excluded",
            "Some sources record the state before the first action and others do not. That row "
            "is excluded from all of them, and steps are counted in the same way.",
            values={"episode_count": skipped_count},
        )
        return
    with_trajectory = table.filter(pl.col(columns.HAS_CLOCK).is_not_null())
    assumed = with_trajectory.select(pl.col("initial_row").fill_null(_HAS_CLOCK)).to_series()
    if with_trajectory["initial_row"].null_count() and assumed.n_unique() > 1:
        yield Diagnostic(
            "initial_row_assumed",
            "A table with a clock is assumed to start before the first action, and one without a "
            "clock after it. If that is wrong, durations differ by one step: set initial_row for "
            "each source.",
        )


def _describe_discontinuities(table: pl.DataFrame) -> Iterator[Diagnostic]:
    def find_episodes(column: str) -> list[str]:
        return table.drop_nulls(column)["episode"].to_list() if column in table.columns else []

    for column, code, row, origin in [
        (columns.HAS_STALE_FIRST_ROW, "stale_first_row", "first", "precedes the reset"),
        (columns.HAS_RESET_LAST_ROW, "reset_last_row", "last", "follows the next reset"),
    ]:
        if count := len(find_episodes(column)):
            yield Diagnostic(
                code,
                f"In {format_count(count, 'episode')} the arm jumps at the {row} row, as it does "
                f"when that row {origin}. The row is excluded from the motion metrics, except the "
                "duration.",
                values={"episode_count": count},
            )
    if episodes := find_episodes(columns.HAS_JUMP):
        yield Diagnostic(
            "position_jump",
            f"In {format_count(len(episodes), 'episode')} ({format_list(episodes, 3)}) the arm's "
            "position jumps by over 10 times its longest regular step, as after a reset or a "
            "sensor fault. Jerk and path would measure the jump, so their motion metrics are null.",
            severity="warning",
            values={"episode_count": len(episodes), "episodes": episodes},
        )


def _check_missing_values(
    table: pl.DataFrame, sources: Sequence[Source], specs: Sequence[MetricSpec]
) -> Iterator[Diagnostic]:
    recorded = {
        get_converted_name(name) for i in table[SOURCE].unique() for name in sources[i].signals
    }
    missing = {spec.name: spec.signals for spec in specs if not recorded >= {*spec.signals}}
    if missing:
        needed = dict.fromkeys(name for signals in missing.values() for name in signals)
        signals = [name for name in needed if name not in recorded]
        yield Diagnostic(
            "signal_not_recorded",
            f"Not recorded: {format_list(signals)}, so there is no {format_list(missing, 11)}. If "
            f"the files do contain it, name its columns with {format_option_name('map')}.",
            values={"signals": signals, "metrics": list(missing)},
        )
    names_by_null_count: dict[int, list[str]] = {}
    for spec in specs:
        if spec.name not in missing and (count := table[spec.name].null_count()):
            names_by_null_count.setdefault(count, []).append(spec.name)
    for count, names in names_by_null_count.items():
        yield Diagnostic(
            "metric_undefined",
            f"{format_count(count, 'episode')} of {table.height:,} "
            f"{'has' if count == 1 else 'have'} no {format_list(names, 11)}: the signal was not "
            "recorded, is too short, jumps, or does not vary.",
            values={"episode_count": count, "metrics": names},
        )


def _check_signal_quality(table: pl.DataFrame, names: Sequence[str]) -> Iterator[Diagnostic]:
    if columns.HELD_SHARE in table.columns:
        shares = table[columns.HELD_SHARE]
        if len(shares := shares.filter(shares.is_between(_MAX_HELD_SHARE, 1, closed="none"))):
            share = float(np.median(shares))
            yield Diagnostic(
                "held_samples",
                f"In {format_count(len(shares), 'episode')}, about {share:.0%} of samples repeat "
                "the previous one. Held samples inflate jerk: if the sensor is slower than the "
                f"log, give its rate as {format_option_name('analysis_rate')}.",
                values={"episode_count": len(shares), "share": share},
            )
    for name, part in _PART_BY_PATH_METRIC.items():
        if name in names and (count := int((table[name] == 0).sum())):
            yield Diagnostic(
                "constant_signal",
                f"The signal of the {part} is constant in {format_count(count, 'episode')}.",
                values={"episode_count": count, "metric": name},
            )
    if columns.JERK_AUTOCORRELATION in table.columns and "jerk_mean" in names:
        is_noise = pl.col(columns.JERK_AUTOCORRELATION) < _MIN_JERK_AUTOCORRELATION
        count = table.filter(is_noise, pl.col("jerk_mean") > 1e-6).height
        if 2 * count > table[columns.JERK_AUTOCORRELATION].count():
            yield Diagnostic(
                "jerk_at_noise_floor",
                f"In {format_count(count, 'episode')} jerk is near the noise floor: its sign "
                "alternates between samples, like that of sensor noise. Check a finding at a lower "
                f"{format_option_name('analysis_rate')}.",
                values={"episode_count": count},
            )
