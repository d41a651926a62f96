"""Find the directory that names a policy, above those that name a suite or a task."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from robotally.episodes.source import Source
from robotally.readers.normalization.libero_plus import strip_suite_directories

_TASK_WORDS = ("_", "_task", "_task_id", "_t")  # precede a task id in a directory's name


def assign_policy_directories(sources: Sequence[Source], default_stem: str = "") -> list[Source]:
    """Set `policy_directory` for `sources` that are each read from one file.

    Where a directory has several such files, each file's stem names its policy, unless it is
    `default_stem`, the name that the harness gives to every file.
    """
    files = {source.path.absolute() for source in sources if source.episodes.height}
    file_counts = Counter(path.parent for path in files)
    runs = []
    for source in sources:
        path = source.path.absolute()
        use_stem = file_counts[path.parent] > 1 and path.stem != default_stem
        runs.append((path.with_suffix("") if use_stem else path.parent, source.episodes))
    return [
        replace(source, policy_directory=directory)
        for source, directory in zip(sources, find_policy_directories(runs), strict=True)
    ]


def find_policy_directories(runs: Sequence[tuple[Path, pl.DataFrame]]) -> list[Path]:
    """Return the directory that names the policy of each run.

    Each run is its directory and its episode table. A directory is skipped if its name is the
    suite, the task or the task id of all episodes under it: `act/libero_goal/task_2` gives `act`.
    """
    directories = [Path(os.path.abspath(path)) for path, _ in runs]  # noqa: PTH100 (keeps links)
    names_by_run = [_list_label_names(table) for _, table in runs]
    while skipped := _find_label_directories(directories, names_by_run):
        directories = [path.parent if path in skipped else path for path in directories]
    return list(map(strip_suite_directories, directories))


def _find_label_directories(directories: list[Path], names_by_run: list[set[str]]) -> set[Path]:
    is_label: dict[Path, bool] = {}
    for directory, names in zip(directories, names_by_run, strict=True):
        matches = _normalize_name(directory.name) in names and len(directory.parts) > 2
        is_label[directory] = is_label.get(directory, True) and matches
    sibling_flags: dict[Path, list[bool]] = defaultdict(list)
    for directory, flag in is_label.items():
        sibling_flags[directory.parent].append(flag)
    # A bare number may be a seed or a checkpoint, unless all its siblings are task ids too.
    numbered_parents = {path for path, flags in sibling_flags.items() if flags[1:] and all(flags)}
    return {
        directory
        for directory, flag in is_label.items()
        if flag and (not directory.name.isdigit() or directory.parent in numbered_parents)
    }


def _list_label_names(table: pl.DataFrame) -> set[str]:
    """Return the normalized directory names that describe every episode of `table`."""
    suite, task, task_id = (
        str(table[name][0])
        if name in table.columns and table.height and table[name].n_unique() == 1
        else None
        for name in ("suite", "task", "task_id")
    )
    suites = [suite, suite.removeprefix("libero_").replace("10", "long")] if suite else []
    names = [*suites, task or ""]
    if task_id:
        names += [f"{prefix}{word}{task_id}" for prefix in ("", *suites) for word in _TASK_WORDS]
    return set(map(_normalize_name, names)) - {"", "none"}


def _normalize_name(name: str) -> str:
    """Ignore case, separators and leading zeros."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<!\d)0+(?=\d)", "", name.casefold()))
