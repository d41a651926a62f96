"""Stream every trajectory through the metrics, at one analysis rate that all episodes share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.parallel.threads import map_in_threads
from robotally.core.progress import track_progress
from robotally.episodes.batch import Batch, Bools, Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, INDEX, KEY, SOURCE
from robotally.episodes.source import Source
from robotally.episodes.trajectories.clocks import (
    RATE_TOLERANCE,
    Clock,
    StatedTiming,
    Timing,
    compute_timing,
)
from robotally.episodes.trajectories.integrity import locate_errors
from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.signals import (
    get_converted_name,
    list_recorded_forms,
    select_signals,
)
from robotally.kinematics import columns
from robotally.kinematics.calibration import ReducerGroup
from robotally.kinematics.jobs import BatchPlan, BlockJob, BlockResult, split_batch
from robotally.kinematics.spec import MetricSpec

_ARM_SIGNALS = frozenset(["ee", "joints"])
_MIN_JERK_ROWS = 4


class MeasurementPass:
    """The state of one pass over the trajectories of `episodes`.

    Attributes:
        columns: The metrics and the columns of `kinematics.columns`, each of shape (episodes,).
        analysis_rate: Hz. Unless it was requested, it falls to that of the slowest episode seen.
        skips_initial_row: Whether each episode's first row is excluded.
        signals: The signals that are read.
        diagnostics: Those of the reducers.
    """

    def __init__(
        self,
        episodes: Episodes,
        specs: Sequence[MetricSpec],
        requested_rate: float | None,
        tails: Floats | None = None,
    ) -> None:
        """`tails` gives the seconds (rows, without a rate) to cut from the end of each episode."""
        self._tails = tails
        table = episodes.table
        self._episodes, self._specs, self._requested_rate = episodes, specs, requested_rate
        self._stated, self._keys = StatedTiming.from_table(table), table[KEY].to_numpy()
        self._reducer_groups: dict[int, ReducerGroup] = {}  # by id of the source
        self._needs_rate = np.logical_or(
            any(spec.needs_clock and spec.signals for spec in specs),
            table["duration_s"].is_null().to_numpy() & any(s.name == "duration_s" for s in specs),
        )
        self.analysis_rate = requested_rate or np.inf
        self.signals = list_recorded_forms({name for spec in specs for name in spec.signals})
        self.columns = {name: np.full(len(episodes), np.nan) for name in columns.TIMING_COLUMNS}
        self.diagnostics: list[Diagnostic] = []

        # If only some sources record the initial state, it is excluded from all of them.
        has_signals = np.array([bool(source.signals) for source in episodes.sources])
        has_signals, has_initial_row = (
            has_signals[table[SOURCE].to_numpy()],
            self._stated.has_initial_row,
        )
        is_mixed = (has_signals & (has_initial_row == 0)).any()
        self.skips_initial_row: Bools = has_signals & (has_initial_row == 1) & is_mixed

    def run(self) -> None:
        """Measure every episode."""
        self._measure_rows(np.arange(len(self._episodes)))
        # Episodes that preceded the slowest one were measured at too high a rate.
        max_rate = self.analysis_rate * (1 + RATE_TOLERANCE)
        self._measure_rows(np.flatnonzero(self.columns[columns.ANALYSIS_RATE] > max_rate))
        for group in self._reducer_groups.values():
            for output in group.finalize():
                self.diagnostics += output.diagnostics
                for spec in self._specs:
                    if spec.name in output.columns:
                        self._set_values(spec.name, output.rows, output.columns[spec.name])

    def reuse_results(self, previous: MeasurementPass) -> bool:
        """Copy the results of a pass over a superset, if `run` would reproduce them exactly."""
        if not (
            (self._requested_rate, self.signals) == (previous._requested_rate, previous.signals)
            and all(spec in previous._specs for spec in self._specs)
            and np.isin(self._keys, previous._keys).all()
        ):
            return False
        order = np.argsort(previous._keys)
        rows = order[np.searchsorted(previous._keys, self._keys, sorter=order)]
        max_rates = previous.columns[columns.MAX_ANALYSIS_RATE][rows]
        rate = self._requested_rate or np.fmin.reduce(max_rates, initial=np.inf)
        skips_same_rows = (self.skips_initial_row == previous.skips_initial_row[rows]).all()
        if rate != previous.analysis_rate or not skips_same_rows:
            return False
        other_metrics = {spec.name for spec in previous._specs if spec not in self._specs}
        self.columns = {n: v[rows] for n, v in previous.columns.items() if n not in other_metrics}
        self.analysis_rate, self.diagnostics = rate, previous.diagnostics
        return True

    def _set_values(self, name: str, rows: Ints, values: Floats) -> None:
        if name not in self.columns:
            self.columns[name] = np.full(len(self._episodes), np.nan)
        self.columns[name][rows] = values

    def _merge_values(self, name: str, rows: Ints, values: Floats | float, merge: np.ufunc) -> None:
        """Combine the values of an episode whose signals come in several batches."""
        self.columns[name][rows] = merge(self.columns[name][rows], values)

    def _measure_rows(self, rows: Ints) -> None:
        if not len(rows):
            return
        with track_progress("Measuring motion", len(rows)) as advance:
            for result in chain.from_iterable(map_in_threads(self._run_job, self._iter_jobs(rows))):
                for name, values in result.columns.items():
                    self._set_values(name, result.table_rows, values)
                for reducer, state in result.states.items():
                    group = self._reducer_groups[id(reducer.source)]
                    group.add_state(reducer, result.table_rows, state)
                advance(len(result.table_rows))

    def _run_job(self, job: BlockJob) -> list[BlockResult]:
        with locate_errors(self._episodes.table, job.plan.table_rows, job.plan.batch):
            return job.run()

    def _iter_jobs(self, rows: Ints) -> Iterator[BlockJob]:
        """Do the work that depends on the order of batches, and yield the rest as jobs."""
        subset = replace(self._episodes, table=self._episodes.table.select(SOURCE, INDEX)[rows])
        # Resets show in the arm's position, so it is read even if only the gripper is measured.
        read_signals = [*self.signals]
        if read_signals and not _ARM_SIGNALS.intersection(read_signals):
            has_ee = any("ee" in source.signals for source in self._episodes.sources)
            read_signals.append("ee" if has_ee else "joints")
        for source, subset_rows, batch in subset.iter_batches(read_signals):
            batch = replace(batch, signals=select_signals(batch.signals, read_signals))
            is_unmeasured = batch.signals and not select_signals(batch.signals, self.signals)
            if (is_selected := subset_rows >= 0).any() and not is_unmeasured:
                timing = self._record_timing(batch, rows[subset_rows], is_selected)
                if batch.signals:
                    plan = self._plan_batch(source, batch, timing, rows[subset_rows], is_selected)
                    yield from split_batch(plan, is_selected)

    def _record_timing(self, batch: Batch, rows: Ints, is_selected: Bools) -> Timing:
        stated = self._stated.take(rows)
        lacks_rate = is_selected & np.isnan(stated.rate) & self._needs_rate[rows]
        if batch.t is None and lacks_rate.any():
            raise InputError(
                "There is no time column or rate, so duration and jerk cannot be measured.",
                f"Give the control rate with {format_options(rate=Placeholder('HZ'))} (LIBERO's is "
                "20), or name the time column with "
                f"{format_options(map={'t': Placeholder('COLUMN')})}.",
                self._get_file(rows[lacks_rate][0]),
                code="missing_rate",
            )
        with locate_errors(self._episodes.table, rows, batch):
            timing = compute_timing(batch, stated, is_selected)
        clock = timing.clock
        is_far_from_stated = np.abs(np.log2(clock.rate / stated.rate)) > 1
        conflicts = is_selected & stated.overrides_clock & ~clock.is_even & is_far_from_stated
        if batch.t is not None and conflicts.any():
            clock_rate, option = float(clock.rate[conflicts][0]), format_option_name("rate")
            raise InputError(
                f"The timestamps have a rate of about {clock_rate:.3g} Hz, far from {option}.",
                f"If they are the wall time of a simulation, ignore them with "
                f"{format_options(map={'t': ''})}; else omit {option}.",
                self._get_file(rows[conflicts][0]),
                code="rate_conflicts_with_clock",
                values={"clock_rate_hz": clock_rate},
            )
        rows = rows[is_selected]
        self._merge_values(columns.CLOCK_DURATION, rows, timing.duration[is_selected], np.fmax)
        self._merge_values(columns.SAMPLING_RATE, rows, clock.rate[is_selected], np.fmin)
        self._merge_values(
            columns.IS_UNEVEN, rows, np.where(clock.is_even[is_selected], 0.0, 1.0), np.fmax
        )
        self.columns[columns.HAS_CLOCK][rows] = batch.t is not None
        return timing

    def _plan_batch(
        self, source: Source, batch: Batch, timing: Timing, rows: Ints, is_selected: Bools
    ) -> BatchPlan:
        # Some robots report the gripper only while it moves, so it sets the rate only if alone.
        has_arm_signal = _ARM_SIGNALS.intersection(source.signals, self.signals)
        if _ARM_SIGNALS.intersection(batch.signals) or not has_arm_signal:
            has_jerk = np.diff(batch.offsets) >= _MIN_JERK_ROWS
            mask = is_selected & has_jerk & ~np.isnan(timing.clock.rate)
            if mask.any():
                clock = Clock(timing.clock.rate[mask], timing.clock.is_even[mask])
                self._lower_analysis_rate(clock, rows[mask])
        self._merge_values(columns.ANALYSIS_RATE, rows[is_selected], self.analysis_rate, np.fmax)

        if id(source) not in self._reducer_groups:
            self._reducer_groups[id(source)] = ReducerGroup(source, self._specs)
        group = self._reducer_groups[id(source)]
        group.observe_batch(batch)
        signals = set(map(get_converted_name, select_signals(batch.signals, self.signals)))
        return BatchPlan(
            batch,
            signals,
            rows,
            timing,
            source.units,
            start_rows=batch.offsets[:-1] + self.skips_initial_row[rows],
            stop_rows=batch.offsets[1:]
            if self._tails is None
            else _find_stop_rows(batch, timing, self._tails[rows]),
            analysis_rate=self.analysis_rate if np.isfinite(self.analysis_rate) else np.nan,
            functions={
                spec.name: spec.compute
                for spec in self._specs
                if callable(spec.compute)
                and not isinstance(spec.compute, type)
                and signals >= {*spec.signals}
            },
            reducers=group.select_reducers(signals),
        )

    def _lower_analysis_rate(self, clock: Clock, rows: Ints) -> None:
        self._merge_values(columns.MAX_ANALYSIS_RATE, rows, clock.max_analysis_rate, np.fmin)
        if self._requested_rate is None:
            self.analysis_rate = min(self.analysis_rate, clock.max_analysis_rate.min())
        elif (min_rate := float(clock.rate.min())) * 1.05 < self._requested_rate:
            raise InputError(
                f"The sampling rate is {min_rate:.4g} Hz, so "
                f"{format_options(analysis_rate=self._requested_rate)} would upsample it.",
                f"Choose {min_rate:.4g} Hz or less.",
                self._get_file(rows[clock.rate.argmin()]),
                code="upsampling",
                values={"sampling_rate_hz": min_rate, "analysis_rate_hz": self._requested_rate},
            )

    def _get_file(self, row: int) -> str:
        return str(self._episodes.table[FILE][int(row)])


def _find_stop_rows(batch: Batch, timing: Timing, tails: Floats) -> Ints:
    """Return the batch row after the last one that precedes each episode's tail."""
    segments, rate = Segments(batch.offsets), np.nan_to_num(timing.clock.rate, nan=1)
    t = timing.t
    if t is None or np.isnan(t).any():
        t = segments.compute_local_rows() / segments.repeat_values(rate)
    stop_times = t[segments.last_rows] - tails + 0.5 / rate
    return segments.first_rows + segments.count_rows(t < segments.repeat_values(stop_times))
