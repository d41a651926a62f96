"""Read the episode logs of a directory. The client defines their schema and writes them."""

import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.text import format_count, format_list
from robotally.episodes.batch import Batch, Floats, Ints, Signal, Trajectory, pack_batches
from robotally.episodes.fields import FIELDS, FILE, INDEX
from robotally.episodes.source import Source
from robotally_client.recording.log_format import (
    SAMPLE_DTYPE,
    EpisodeIdentity,
    create_corruption_error,
    get_episode_identity,
)
from robotally_client.recording.log_scanner import LogRecord, scan_log

INTERRUPTED = ExclusionReason("interrupted", "interrupted")


def read_recording(directory: Path, files: Sequence[Path]) -> list[Source]:
    """Read the logs `files`, as one source for each combination of units and clock kind.

    The first source carries the exclusions and diagnostics. Samples are read lazily.

    Raises:
        InputError: A log is corrupt, or its version is unsupported.
    """
    records = [record for file in files for record in scan_log(file)]
    finished = [record for record in records if record.entry.finished]
    finished_identities = {get_episode_identity(record.entry.fields) for record in finished}
    all_identities = {get_episode_identity(record.entry.fields) for record in records}
    interrupted = sorted(all_identities - finished_identities, key=str)
    has_duplicates = len(finished_identities) < len(finished)
    diagnostics = _rename_duplicate_ids(finished) if has_duplicates else []
    diagnostics += _fill_zero_durations(finished)
    if interrupted:
        diagnostics.append(_describe_interrupted(interrupted))
    groups: dict[object, list[LogRecord]] = {}
    for record in finished:
        has_clock = any(track.has_clock for track in record.entry.tracks)
        groups.setdefault((has_clock, *sorted(record.entry.units.items())), []).append(record)
    sources = [_build_source(directory, files, group) for group in groups.values() or [[]]]
    excluded = {INTERRUPTED: len(interrupted)} if interrupted else {}
    return [replace(sources[0], excluded=excluded, diagnostics=diagnostics), *sources[1:]]


def _describe_interrupted(identities: Sequence[EpisodeIdentity]) -> Diagnostic:
    names = ["/".join(str(label) for label in identity if label) for identity in identities]
    return Diagnostic(
        "interrupted_episodes",
        f"Excluded {format_count(len(names), 'episode')} that the recorder did not finish "
        f"(interrupted or still running): {format_list(names, 4)}.",
        values={"count": len(names), "episodes": names},
    )


def _rename_duplicate_ids(records: Sequence[LogRecord]) -> list[Diagnostic]:
    """Add a suffix, in place, to ids that concurrent recorders used for different episodes."""
    start_times_by_identity: dict[EpisodeIdentity, list[object]] = {}
    for record in sorted(records, key=lambda record: record.entry.fields.get("order", 0)):
        fields = record.entry.fields
        start_times = start_times_by_identity.setdefault(get_episode_identity(fields), [])
        # A copy of a log has the same start time too, and `read` deduplicates its episodes.
        if fields.get("order") not in start_times[-1:]:
            start_times.append(fields.get("order"))
        if len(start_times) > 1:
            fields["episode"] = f"{fields['episode']} ({len(start_times)})"
    count = sum(len(start_times) - 1 for start_times in start_times_by_identity.values())
    message = f"{format_count(count, 'episode')} reused another recorder's id; all are kept."
    return [Diagnostic("reused_episode_ids", message, values={"count": count})] if count else []


def _fill_zero_durations(records: Sequence[LogRecord]) -> list[Diagnostic]:
    """Set `duration_s` to 0, in place, for runs with no steps and no items moved.

    This applies only in a log that has steps: otherwise their absence is uninformative.
    """
    files_with_steps = {record.file for record in records if record.entry.tracks}
    empty_runs = [
        record.entry.fields
        for record in records
        if record.file in files_with_steps
        and not (record.entry.tracks or record.entry.events)
        and record.entry.fields.get("items_moved") == 0
        and not record.entry.fields.keys() & {"duration_s", "steps"}
    ]
    for fields in empty_runs:
        fields["duration_s"] = 0.0
    count = len(empty_runs)
    message = f"{format_count(count, 'run')} ended before the first step, and took 0 s."
    return [Diagnostic("runs_without_steps", message, values={"count": count})] if count else []


def _build_source(directory: Path, files: Sequence[Path], records: Sequence[LogRecord]) -> Source:
    rows = [record.entry.fields for record in records]
    schema = {
        name: FIELDS.get(name, pl.String())
        for name in sorted({"episode", "initial_row"}.union(*rows))
    }
    events = [
        (index, *event) for index, record in enumerate(records) for event in record.entry.events
    ]
    tracks = [track for record in records for track in record.entry.tracks]
    file_names = {file: str(file) for file in files}
    table = pl.from_dicts(rows, schema=schema)
    if "policy" in schema:
        table = table.with_columns(pl.col("policy").fill_null(directory.resolve().name))
    return Source(
        path=directory,
        format="robotally recording",
        episodes=table.with_columns(
            pl.Series(FILE, [file_names[record.file] for record in records], pl.String)
        ),
        events=pl.DataFrame(events, [INDEX, "time_s", "kind"], orient="row") if events else None,
        trajectories=partial(_iter_batches, records) if tracks else None,
        signals={signal for track in tracks for signal in track.widths},
        has_clock=any(track.has_clock for track in tracks),
        units=records[0].entry.units if records else {},
        files=files,
        policy_directory=directory,
    )


def _iter_batches(
    records: Sequence[LogRecord], rows: Ints, signals: Collection[Signal]
) -> Iterator[Batch]:
    return pack_batches(_iter_trajectories(records, rows, signals))


def _iter_trajectories(
    records: Sequence[LogRecord], rows: Ints, signals: Collection[Signal]
) -> Iterator[Trajectory]:
    """Yield one trajectory for each track of the episodes `rows`."""
    for file, indices in groupby(rows.tolist(), key=lambda index: records[index].file):
        with file.open("rb") as stream:
            for index in indices:
                values = _read_samples(records[index], stream)
                for track in records[index].entry.tracks:
                    times = values[: track.row_count] if track.has_clock else None
                    values = values[track.row_count * track.has_clock :]
                    arrays = {}
                    for signal, width in track.widths.items():
                        if signal in signals:
                            arrays[signal] = values[: track.row_count * width].reshape(-1, width)
                        values = values[track.row_count * width :]
                    yield Trajectory(index, arrays, times)


def _read_samples(record: LogRecord, stream: BinaryIO) -> Floats:
    stream.seek(record.samples_offset)
    content = stream.read(record.samples_size)
    expected_size = SAMPLE_DTYPE.itemsize * sum(track.value_count for track in record.entry.tracks)
    if len(content) != expected_size or zlib.crc32(content) != record.samples_checksum:
        detail = f"the samples at byte {record.samples_offset:,} fail their checksum"
        raise create_corruption_error(record.file, detail)
    return np.frombuffer(content, SAMPLE_DTYPE)
