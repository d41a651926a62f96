"""Recognize RoboLab's results files and environment directories."""

from pathlib import Path

from robotally.readers.protocol import HEAD_BYTES

RESULTS_NAMES = ("episode_results.jsonl", "episode_results.json")  # in order of precedence


def is_results_file(path: Path, head: bytes) -> bool:
    """Isaac Lab Arena uses the same file name, with other keys."""
    has_keys = b'"run_name"' in head or b'"episode_step"' in head
    return path.name in RESULTS_NAMES and has_keys


def find_results_file(directory: Path) -> Path | None:
    """Return the results file that lists the episodes in the environment `directory`, if any."""
    if not any((directory / name).is_file() for name in ("env_cfg.json", "run_0.hdf5")):
        return None
    for path in (directory.absolute().parent / name for name in RESULTS_NAMES):
        if path.is_file():
            with path.open("rb") as file:
                return path if is_results_file(path, file.read(HEAD_BYTES)) else None
    return None
