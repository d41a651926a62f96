"""Read the signals: one Parquet file per signal and episode, each with its own timestamps."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.text import format_count
from robotally.episodes.batch import BATCH_ROWS, Batch, Ints, Signal
from robotally.episodes.source import Source
from robotally.readers.formats._datasets import parquet
from robotally.readers.formats._datasets.parquet import PATH
from robotally.readers.formats._datasets.selection import (
    InferredSignals,
    SignalSelection,
    select_signals,
    slice_column,
)
from robotally.readers.formats.positronic.clock import TIME_NS
from robotally.readers.formats.positronic.recordings import Recording
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.signals import ColumnWidths, Coordinate, SignalColumns, check_arm

_ARM_SIGNAL = re.compile(r"robot_state\.([^.]+)\.(?:q|ee_pose)")
_LEGACY_POSITION = "robot_position_translation"  # old simulations, where `grip` is 1 when open
_SUFFIX = ".parquet"
_MAX_FILES_PER_BATCH = 2_000


def attach_signals(
    source: Source, recordings: Sequence[Recording], options: SourceOptions
) -> Source:
    """Return `source` with the trajectories of `recordings`, which are its episodes in order."""
    rows_by_column: dict[str, list[int]] = {}
    for row, recording in enumerate(recordings):
        for name in recording.parquet_names:
            if not name.endswith(".frames.parquet"):
                rows_by_column.setdefault(name.removesuffix(_SUFFIX), []).append(row)
    if not rows_by_column:
        return source
    widths: dict[str, int | None] = {}
    for name, rows in rows_by_column.items():
        file = recordings[rows[0]].directory / f"{name}{_SUFFIX}"
        first_row = parquet.run_query([file], lambda scan: scan.select("value").head(1))
        widths |= parquet.get_numeric_widths(first_row.rename({"value": name}))
    infer = partial(_infer_signals, widths, options.arm, source.path)
    selection = select_signals(widths, options, source.path, infer)
    diagnostics = list(source.diagnostics)
    for signal, coordinates in selection.signals.items():
        if len({column for column, _ in coordinates}) > 1:
            raise InputError(
                f"{format_option_name('map')} takes {signal} from several files, but each has its "
                "own timestamps.",
                "Take it from one file.",
                source.path,
                code="mixed_clocks",
            )
        if count := len(recordings) - len(rows_by_column[coordinates[0].column]):
            name = coordinates[0].column + _SUFFIX
            message = f"{source.path.name} lacks the {name} of {format_count(count, 'episode')}."
            values = {"file_name": name, "count": count}
            diagnostics.append(Diagnostic("missing_signal_files", message, values=values))

    def iter_batches(rows: Ints, signals: SignalColumns) -> Iterator[Batch]:
        for signal, coordinates in signals.items():
            available_rows = np.intersect1d(rows, rows_by_column[coordinates[0].column])
            yield from _iter_signal_batches(recordings, available_rows, signal, selection)

    source = replace(source, diagnostics=diagnostics)
    return selection.attach_to(source, iter_batches, {"ee": "m", "joints": "rad"})


def _infer_signals(widths: ColumnWidths, arm: str | None, file: Path) -> InferredSignals:
    """Use the measured state; `robot_command.*` and `target_grip` are commands."""
    arms = sorted({match[1] for name in widths if (match := _ARM_SIGNAL.fullmatch(name))})
    check_arm(arms, arm, file)
    side = f".{arm if len(arms) > 1 else arms[0]}" if arms else ""
    signals: SignalColumns = {}
    for name in (_LEGACY_POSITION, f"robot_state{side}.ee_pose"):
        if widths.get(name) in (3, 7):
            signals["ee"] = slice_column(name, 0, 3)
    for name in ("robot_joints", f"robot_state{side}.q"):
        if width := widths.get(name):
            signals["joints"] = slice_column(name, 0, width)
    if widths.get(grip := f"grip{side}", 0) in (None, 1):
        signals["gripper"] = [Coordinate(grip, widths[grip] and 0)]
    return InferredSignals(signals)


def _iter_signal_batches(
    recordings: Sequence[Recording], rows: Ints, signal: Signal, selection: SignalSelection
) -> Iterator[Batch]:
    coordinates = selection.signals[signal]
    name = coordinates[0].column
    columns = (PATH, TIME_NS.alias("t"), parquet.cast_column("value", selection.widths[name]))
    is_grip = signal == "gripper" and name.split(".")[0] == "grip"
    is_inverted = is_grip and _LEGACY_POSITION not in selection.widths
    start, file_count = 0, 8
    while len(batch_rows := rows[start : start + file_count]):
        files = [recordings[row].directory / f"{name}{_SUFFIX}" for row in batch_rows]
        table = parquet.run_query(files, lambda scan: scan.select(columns))
        start += len(batch_rows)
        file_count = BATCH_ROWS * len(batch_rows) // (table.height + 1)
        file_count = max(1, min(_MAX_FILES_PER_BATCH, file_count))
        # Of the samples that the harness received in one tick, the last is the state.
        if (is_repeated := table["t"].diff(-1) == 0).any():
            table = table.filter(~is_repeated | table[PATH].ne_missing(table[PATH].shift(-1)))
        if not table.height:
            continue
        offsets = parquet.compute_run_offsets(table[PATH])
        rows_by_file = dict(zip(map(str, files), batch_rows, strict=True))
        index = np.array([rows_by_file[file] for file in table[PATH].gather(offsets[:-1])])
        # Subtract each start as an integer: float64 cannot represent Unix time in nanoseconds.
        times_ns = table["t"].to_numpy()
        t = (times_ns - np.repeat(times_ns[offsets[:-1]], np.diff(offsets))) / 1e9
        values = parquet.to_matrix(table["value"])
        values = 1 - values if is_inverted else values
        yield Batch(index, offsets, {signal: [values[:, i or 0] for _, i in coordinates]}, t)
