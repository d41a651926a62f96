"""Recognize the directories of datasets and of evaluation runs."""

import os
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

EVAL_INFO = "eval_info.json"
RECORDINGS = "recordings"
_DATASET_PARTS = ("meta/info.json", "data", "meta/episodes", "meta/episodes.jsonl")


def is_dataset(directory: Path) -> bool:
    """Return whether `directory` has two parts of a dataset, so that a damaged one is reported."""
    if not (directory / "meta").is_dir():
        return False
    # An evaluation writes thousands of datasets, and constructing a Path for each part is slow.
    parts = (part for part in _DATASET_PARTS if os.path.exists(f"{directory}/{part}"))  # noqa: PTH110
    if len(list(islice(parts, 2))) == 2:
        return True
    info_path = directory / "meta" / "info.json"
    return info_path.is_file() and b'"codebase_version"' in info_path.read_bytes()


def iter_recordings(run_directory: Path) -> Iterator[Path]:
    """Yield the directory of each dataset that the evaluation in `run_directory` recorded."""
    patterns = (f"{RECORDINGS}/*", f"{RECORDINGS}/*/env_*")
    return filter(is_dataset, chain.from_iterable(map(run_directory.glob, patterns)))


def is_evaluation_run(directory: Path) -> bool:
    """Return whether `directory` has both an `eval_info.json` and recordings."""
    return (directory / EVAL_INFO).is_file() and any(iter_recordings(directory))
