"""Decode steps into batches of arrays, in parallel and a few megabytes at a time."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.parallel.processes import map_in_processes
from robotally.episodes.batch import Batch, Floats, Ints, Signal
from robotally.readers.formats.vla_eval.decoding import (
    NON_FINITE_SENTINEL,
    PACKED_FLOAT_BYTES,
    DecodedSteps,
    StepDecoder,
    compute_sample_size,
)
from robotally.readers.formats.vla_eval.model import INITIAL_PREFIX, Episode, Run
from robotally.readers.formats.vla_eval.step_layout import (
    StepLayout,
    build_step_error,
    has_trajectory,
)
from robotally.readers.parsing.signals import Coordinate

_DECODED_BYTES_PER_SECOND = 500e6


def iter_batches(
    run: Run, layout: StepLayout, requested_rows: Ints, signals: Collection[Signal]
) -> Iterator[Batch]:
    """Implement `Source.trajectories`; `requested_rows` are indices into `run.episodes`."""
    if layout.deferred_error:
        raise layout.deferred_error
    sample, clock = layout.sample, layout.clock
    if not layout.signal_columns.keys() & signals:
        if sample.step_count is not None and (clock is None or layout.clock_hz):
            return  # the step counts and the rate determine every duration
        signals = list(layout.signal_columns)[:1]
    signal_columns = {
        signal: columns for signal, columns in layout.signal_columns.items() if signal in signals
    }
    used_columns = [column for columns in signal_columns.values() for column in columns]
    used_columns += [clock] if clock else []
    widths = {column.column: sample.widths[column.column] for column in used_columns}
    rows = [row for row in requested_rows.tolist() if has_trajectory(run.episodes[row])]
    episodes = [run.episodes[row] for row in rows]
    seconds_per_step = sample.mean_row_bytes / _DECODED_BYTES_PER_SECOND
    costs = [(episode.step_count or sample.row_count) * seconds_per_step for episode in episodes]
    decoder = StepDecoder(run.fetch_steps, widths, layout.has_initial_fields)
    locations = [episode.step_location for episode in episodes]
    for chunk, decoded in map_in_processes(decoder, locations, costs):
        sample_counts = _validate_sample_counts(run, layout, episodes[chunk], widths, decoded)
        arrays = {column: _unpack_column(decoded, widths, column) for column in used_columns}
        yield Batch(
            index=np.array(rows[chunk]),
            offsets=np.cumsum([0, *sample_counts]),
            signals={
                signal: [arrays[column] for column in columns]
                for signal, columns in signal_columns.items()
            },
            t=arrays[clock] if clock else None,
        )


def _validate_sample_counts(
    run: Run,
    layout: StepLayout,
    episodes: Sequence[Episode],
    widths: Mapping[str, int | None],
    decoded: DecodedSteps,
) -> list[int]:
    """Return each episode's sample count, which must be equal for all fields."""
    sample_counts = []
    for episode, field_counts in zip(episodes, decoded.sample_counts, strict=False):
        expected = field_counts[0]
        if layout.has_sample_per_step and episode.step_count is not None:
            expected = episode.step_count + layout.has_initial_row
        for name, count in zip(widths, field_counts, strict=True):
            if count != expected or not count:
                raise build_step_error(
                    run,
                    episode,
                    "sample_count_mismatch",
                    f"have {count:,} samples of {name}; expected {expected or 1:,}",
                    "If the file is complete, record each field at every step, or select another "
                    f"with {format_option_name('map')}.",
                    field=name,
                    sample_count=count,
                    expected_count=expected or 1,
                )
        sample_counts.append(expected)
    if decoded.error:
        raise _build_decode_error(run, episodes[len(sample_counts)], widths, decoded.error)
    return sample_counts


def _build_decode_error(
    run: Run, episode: Episode, widths: Mapping[str, int | None], msgspec_message: str
) -> InputError:
    for name, width in widths.items():
        json_path = rf"at `\$(\[\d+\])?\.({INITIAL_PREFIX})?{re.escape(name)}[\[`]"
        if re.search(json_path, msgspec_message):
            return build_step_error(
                run,
                episode,
                "field_shape_mismatch",
                f"have a value of {name} that is not {width or 1} numbers",
                "Record it with one shape at every step, or select another field with "
                f"{format_option_name('map')}.",
                field=name,
                width=width or 1,
            )
    problem = f"are not JSON objects ({msgspec_message})"
    return build_step_error(run, episode, "invalid_json", problem)


def _unpack_column(
    decoded: DecodedSteps, widths: Mapping[str, int | None], column: Coordinate
) -> Floats:
    packed = decoded.packed_fields[list(widths).index(column.column)]
    width = widths[column.column]
    stride = compute_sample_size(width)
    offset = stride - PACKED_FLOAT_BYTES * ((width or 1) - (column.element or 0)) + 1
    values = np.ndarray(len(packed) // stride, ">f8", packed, offset, stride).astype(np.float64)
    if decoded.has_non_finite:
        values[np.abs(values) == NON_FINITE_SENTINEL] = np.inf
    return values
