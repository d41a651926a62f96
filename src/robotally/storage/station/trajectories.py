"""The trajectories that the robot uploads: one episode log per run, with its code and no policy."""

from collections.abc import Container
from contextlib import closing
from pathlib import Path

import numpy as np

from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output
from robotally.episodes.batch import Floats
from robotally.storage.station.errors import RequestRejectedError, WriteFailedError
from robotally.storage.station.layout import TRAJECTORY_DIRECTORY
from robotally_client.fields import Signal
from robotally_client.recording.log_format import LOG_SUFFIX, SAMPLE_DTYPE, LogEntry
from robotally_client.recording.log_writer import LogWriter
from robotally_client.station_protocol import TrajectoryUpload
from robotally_client.units import SI_UNITS

_VALID_WIDTHS = {"ee": [3], "joints": range(1, 257), "fingers": [2], "gripper": [1]}


def save_trajectory(directory: Path, upload: TrajectoryUpload) -> None:
    """Atomically store the first upload of a run. The caller must have validated `upload.run`."""
    _check_upload(upload)
    run_directory = directory / TRAJECTORY_DIRECTORY / upload.run
    if run_directory.exists():
        return
    fields = {"episode": upload.run, "initial_row": upload.initial_row}
    entry = LogEntry(fields, True, [], upload.tracks, dict(SI_UNITS))
    try:
        run_directory.parent.mkdir(exist_ok=True)
        with (
            open_atomic_output(run_directory) as temporary_path,
            closing(LogWriter(temporary_path)) as log,
        ):
            log.append(entry, upload.samples)
    except (InputError, OSError) as error:
        raise WriteFailedError("The trajectory was not saved.", run_directory) from error


def list_trajectory_files(directory: Path, run_codes: Container[str]) -> list[Path]:
    """Return the sorted episode logs of the runs in `run_codes`."""
    files = (directory / TRAJECTORY_DIRECTORY).glob(f"*/*{LOG_SUFFIX}")
    return sorted(file for file in files if file.parent.name in run_codes)


def decode_signals(upload: TrajectoryUpload) -> dict[Signal, tuple[Floats, Floats]]:
    """Return each signal's times, shape (rows,), and values, shape (rows, width)."""
    remaining, signals = np.frombuffer(upload.samples, SAMPLE_DTYPE), {}
    for track in upload.tracks:
        times, remaining = np.split(remaining, [track.row_count])
        for signal, width in track.widths.items():
            values, remaining = np.split(remaining, [track.row_count * width])
            signals[signal] = times, values.reshape(-1, width)
    return signals


def _check_upload(upload: TrajectoryUpload) -> None:
    """Reject whatever the reader would reject, since a stored trajectory is never edited."""
    widths = [pair for track in upload.tracks for pair in track.widths.items()]
    value_counts = [track.value_count for track in upload.tracks]
    if (
        len(dict(widths)) < len(widths)
        or not all(width in _VALID_WIDTHS[signal] for signal, width in widths)
        or not all(t.has_clock and t.row_count > 0 and t.widths for t in upload.tracks)
        or SAMPLE_DTYPE.itemsize * sum(value_counts) != len(upload.samples)
    ):
        cause = "The trajectory's tracks do not match its samples."
        raise RequestRejectedError(cause, code="invalid_tracks")
    for times, _ in decode_signals(upload).values():
        if not np.isfinite(times).all() or (times[1:] < times[:-1]).any():
            cause = "The trajectory's times must be finite and non-decreasing."
            raise RequestRejectedError(cause, code="invalid_sample_times")
