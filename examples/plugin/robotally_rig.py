"""An example plug-in: a reader for the logs of a fictional test rig, and a metric.

A log is one episode. Its first line is `RIG <rate in Hz> <outcome> <task>`, and each other line
is the end effector's position in millimetres.
"""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

import robotally


def matches_path(path: Path, head: bytes) -> bool:
    """Recognize a log by its suffix and its first bytes."""
    return path.suffix == ".rig" and head.startswith(b"RIG ")


def read_sources(paths: Sequence[Path], options: robotally.SourceOptions) -> list[robotally.Source]:
    """Return one source for each log."""
    return [_read_log(path) for path in paths]


def compute_max_height(trajectory: robotally.EpisodeTrajectory) -> float | None:
    """Return the end effector's greatest height in metres."""
    return None if trajectory.ee is None else float(trajectory.ee[:, 2].max())


def _read_log(path: Path) -> robotally.Source:
    try:
        with path.open(encoding="utf-8") as file:
            _, rate, outcome, task = file.readline().strip().split(maxsplit=3)
        rate_hz = float(rate)
    except ValueError:
        cause, remedy = "The header is malformed.", "Write: RIG <rate> <outcome> <task>"
        raise robotally.InputError(cause, remedy, path, 1, code="invalid_rig_header") from None

    def iter_batches(rows: np.ndarray, signals: Collection[str]) -> Iterator[robotally.Batch]:
        """Load the steps only when an analysis needs them."""
        try:
            positions = np.loadtxt(path, skiprows=1, usecols=(0, 1, 2), ndmin=2)
        except ValueError as error:
            cause = f"A position is malformed: {error}"
            raise robotally.InputError(cause, file=path, code="invalid_rig_position") from None
        return robotally.pack_batches([robotally.Trajectory(0, {"ee": positions})])

    episode = {"episode": path.stem, "task": task, "outcome": outcome, "rate_hz": rate_hz}
    return robotally.Source(
        path,
        "rig log",
        pl.DataFrame([episode]),
        trajectories=iter_batches,
        signals=["ee"],
        units={"ee": "mm"},
    )
