"""Infer the step fields of a run, and the signals in them, from its first episode with steps."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from robotally.core.errors import InputError
from robotally.episodes.batch import Signal
from robotally.readers.formats.vla_eval.model import INITIAL_PREFIX, Episode, Run
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import RESTORE_REMEDY
from robotally.readers.parsing.signals import (
    Coordinate,
    SignalColumns,
    TwoArmsError,
    find_signals,
    parse_columns,
)

_FIRST_STEP_LABELS = ("start", "variant")
_MAX_SAMPLE_ROWS = 2000

# LIBERO's `state` is a position, an axis-angle rotation and two finger positions.
_LIBERO_STATE_SIGNALS: SignalColumns = {
    "ee": [Coordinate("state", index) for index in (0, 1, 2)],
    "fingers": [Coordinate("state", index) for index in (6, 7)],
}
_LIBERO_AXIS_ANGLE = {Coordinate("state", index) for index in (3, 4, 5)}


@dataclass(frozen=True)
class StepSample:
    """The steps of one episode."""

    step_count: int | None  # as the episode's result states it
    rows: list[dict[str, Any]]  # the first `_MAX_SAMPLE_ROWS`
    row_count: int
    mean_row_bytes: int
    widths: Mapping[str, int | None]  # per numeric field: its vector length, or None if scalar

    def estimate_sample_count(self, name: str) -> int:
        """Extrapolate from `rows` the number of rows that have the field `name`."""
        fraction = sum(row.get(name) is not None for row in self.rows) / len(self.rows)
        return round(fraction * self.row_count)


@dataclass(frozen=True)
class StepLayout:
    sample: StepSample
    signal_columns: SignalColumns = field(default_factory=dict)
    clock: Coordinate | None = None
    has_initial_fields: bool = False  # every field in use has an `initial_` value on step 0
    has_initial_row: bool = False  # the first sample precedes any action
    has_sample_per_step: bool = True  # so the sample counts can be validated
    clock_hz: float | None = None
    deferred_error: InputError | None = None  # raised only when trajectories are read


def has_trajectory(episode: Episode) -> bool:
    """Exclude errored episodes, which may have stopped between two fields of a step."""
    return episode.step_location is not None and episode.status != "error"


def read_step_sample(run: Run) -> StepSample | None:
    """Read the first episode of `run` that has a trajectory, if any."""
    episode = next(filter(has_trajectory, run.episodes), None)
    if episode is None:
        return None
    (text,) = run.fetch_steps([episode.step_location], False)
    lines = text.strip().splitlines()
    rows = _parse_rows(run, episode, lines[:_MAX_SAMPLE_ROWS])
    widths: dict[str, int | None] = {}
    for row in rows:
        for name, value in row.items():
            is_metadata = name in ("step", *_FIRST_STEP_LABELS) or name.startswith(INITIAL_PREFIX)
            if name in widths or is_metadata:
                continue
            if _is_number(value):
                widths[name] = None
            elif isinstance(value, list) and value and all(map(_is_number, value)):
                widths[name] = len(value)
    return StepSample(episode.step_count, rows, len(lines), len(text) // len(lines), widths)


def read_first_step_labels(run: Run, sample: StepSample | None) -> list[dict[str, Any]]:
    """Return the plug-in's `start` and `variant` for each episode; empty if `run` has neither."""
    if sample is None or not sample.rows[0].keys() & _FIRST_STEP_LABELS:
        return []
    locations = [episode.step_location for episode in run.episodes]
    lines = run.fetch_steps([location for location in locations if location is not None], True)
    rows = (
        {} if episode.step_location is None else _parse_rows(run, episode, [next(lines)])[0]
        for episode in run.episodes
    )
    return [
        {name: row[name] for name in _FIRST_STEP_LABELS if row.get(name) is not None}
        for row in rows
    ]


def infer_step_layout(run: Run, sample: StepSample, options: SourceOptions) -> StepLayout:
    """Select the signals and the clock, and detect whether the first sample precedes any action."""
    try:
        signal_columns = _select_signals(run, sample, options)
    except TwoArmsError as error:
        return StepLayout(sample, deferred_error=error)
    # Any time field other than `sim_time` is likely to be wall time.
    clock_name = options.map.get("t", "sim_time" if "sim_time" in sample.widths else "")
    clock = next(iter(parse_columns(clock_name, sample.widths, run.path)), None)
    used_fields = {column.column for columns in signal_columns.values() for column in columns}
    used_fields |= {clock.column} if clock else set()
    first_row = sample.rows[0]
    has_initial_fields = bool(used_fields) and all(
        first_row.get(INITIAL_PREFIX + name) is not None for name in used_fields
    )
    sample_counts = {sample.estimate_sample_count(name) for name in used_fields}
    if sample.step_count is None:
        has_extra_row = "action" in first_row and first_row["action"] is None
    else:
        has_extra_row = sample_counts == {sample.step_count + 1}
    return StepLayout(
        sample,
        signal_columns,
        clock,
        has_initial_fields=has_initial_fields and not has_extra_row,
        has_initial_row=has_initial_fields or has_extra_row,
        has_sample_per_step=clock is None or has_extra_row or sample_counts == {sample.step_count},
        clock_hz=_infer_clock_rate(sample, clock) if clock else None,
    )


def get_signal_units(run: Run, signal_columns: SignalColumns) -> dict[Signal, str]:
    """Return metres and radians for LIBERO's states. Its actions are scaled and have no unit."""
    return {
        signal: "rad" if signal == "joints" else "m"
        for signal, columns in signal_columns.items()
        if run.is_libero and columns[0].column != "action"
    }


def build_step_error(
    run: Run,
    episode: Episode,
    code: str,
    problem: str,
    remedy: str = RESTORE_REMEDY,
    **values: object,
) -> InputError:
    """Return the error for invalid steps; `problem` completes "The steps of episode N ..."."""
    subject = f"episode {episode.number} of {episode.task!r} in {run.header.benchmark}"
    return InputError(
        f"The steps of {subject} {problem}.",
        remedy,
        run.get_step_file(episode),
        code=code,
        values={"episode": episode.number, **values},
    )


def _select_signals(run: Run, sample: StepSample, options: SourceOptions) -> SignalColumns:
    if not (run.is_libero and sample.widths.get("state") == 8):
        return find_signals(sample.widths, options, run.path)
    signal_columns = find_signals(sample.widths, options, run.path, _LIBERO_STATE_SIGNALS)
    if any(_LIBERO_AXIS_ANGLE.intersection(columns) for columns in signal_columns.values()):
        raise InputError(
            "In LIBERO, state[3:6] is an axis-angle rotation, which has discontinuities of 2π.",
            "The position is state[0:3] and the fingers are state[6:8].",
            run.path,
            code="axis_angle_signal",
        )
    return signal_columns


def _infer_clock_rate(sample: StepSample, clock: Coordinate) -> float | None:
    """Return the control rate in Hz if `clock` is uniform and has a value for every step."""
    times = [time for row in sample.rows if _is_number(time := row.get(clock.column))]
    intervals = np.diff(np.array(times, np.float64))
    if len(times) < 2 or sample.estimate_sample_count(clock.column) < (sample.step_count or 0):
        return None
    if not 0 < intervals.max() <= 1.01 * intervals.min() < np.inf:
        return None
    return float(f"{1 / intervals.mean():.6g}")


def _is_number(value: object) -> bool:
    return type(value) is float or (type(value) is int and abs(value) < 2**64)


def _parse_rows(run: Run, episode: Episode, lines: list[bytes]) -> list[dict[str, Any]]:
    try:
        rows = [json.loads(line) for line in lines if line.strip()]
    except (ValueError, RecursionError) as error:
        raise build_step_error(run, episode, "invalid_json", f"are not JSON ({error})") from error
    if not rows or not all(isinstance(row, dict) for row in rows):
        raise build_step_error(run, episode, "invalid_json", "are not JSON objects")
    return rows
