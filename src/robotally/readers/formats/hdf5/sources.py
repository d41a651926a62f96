"""Combine the files of one directory and dialect into one source."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.fields import FILE
from robotally.episodes.source import Source
from robotally.readers.formats._datasets.diagnostics import (
    has_outcome_option,
    report_removed_idle_steps,
)
from robotally.readers.formats._datasets.h5_steps import EpisodeGroup, iter_hdf5_batches
from robotally.readers.formats._datasets.selection import select_signals
from robotally.readers.formats.hdf5.demos import (
    FAILED_SUFFIX,
    DemoFile,
    get_companion_path,
    index_files,
)
from robotally.readers.formats.hdf5.dialects import ISAAC_LAB, Dialect
from robotally.readers.formats.hdf5.outcomes import resolve_outcomes
from robotally.readers.formats.hdf5.signals import find_initial_arrays, infer_signals
from robotally.readers.options import SourceOptions
from robotally_client.units import SI_UNITS

_STORED_FLAG = "stored_success"


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read `paths` and their Isaac Lab companions, without which the success rate is 0 or 100%."""
    companions = {p for p in set(map(get_companion_path, paths)) - set(paths) if p.is_file()}
    demo_files, other_files = index_files(sorted({*paths, *companions}, key=str))
    files_by_kind: dict[tuple[Path, Dialect], list[DemoFile]] = {}
    for file in demo_files:
        files_by_kind.setdefault((file.path.parent, file.dialect), []).append(file)
    sources = [_build_source(files, companions, options) for files in files_by_kind.values()]
    if unscored_tasks := _find_unscored_tasks(demo_files):
        sources = [_clear_outcomes(source, unscored_tasks, options) for source in sources]
    return [*sources, _build_unread_source(other_files)] if other_files else sources


def _find_unscored_tasks(files: Sequence[DemoFile]) -> set[str]:
    """Return the Isaac Lab tasks for which no file shows that they define success.

    Isaac Lab writes `success=False` on every episode of a task without a `success` termination.
    """
    files = [file for file in files if file.dialect.name == ISAAC_LAB]
    scored_tasks = {
        file.task or ""
        for file in files
        if any(file.evidence.successes) or file.path.stem.endswith(FAILED_SUFFIX)
    }
    return {file.task or "" for file in files if False in file.evidence.successes} - scored_tasks


def _clear_outcomes(source: Source, tasks: Collection[str], options: SourceOptions) -> Source:
    """Remove the outcomes of `tasks`, and keep the stored flags for the `map` option."""
    is_unscored = pl.col("task").fill_null("").is_in(list(tasks))
    episodes = source.episodes.with_columns(
        pl.col("outcome").alias(_STORED_FLAG), outcome=pl.when(~is_unscored).then("outcome")
    )
    count = episodes.filter(is_unscored).height
    if not count or has_outcome_option(options):
        return replace(source, episodes=episodes)
    diagnostic = Diagnostic(
        "success_undefined",
        f"{format_count(count, 'Isaac Lab episode')} have no outcome: every episode of their task "
        "has success=False, which Isaac Lab also writes if the task defines no success. If they "
        f"all failed, use {format_options(map={'success': _STORED_FLAG})}.",
        severity="warning",
        values={"count": count, "options": [{"map": {"success": _STORED_FLAG}}]},
        file=source.path,
    )
    return replace(source, episodes=episodes, diagnostics=[*source.diagnostics, diagnostic])


def _build_unread_source(members_by_path: Mapping[Path, list[str]]) -> Source:
    path, members = next(iter(members_by_path.items()))
    diagnostic = Diagnostic(
        "unknown_hdf5_layout",
        f"Not read, because no group is named data/demo_N: {format_list(members_by_path)}. "
        f"{path.name} contains {format_list(members)}.",
        values={"files": list(map(str, members_by_path))},
        file=path,
    )
    files = list(members_by_path)
    return Source(path, "HDF5", pl.DataFrame(), diagnostics=[diagnostic], files=files)


def _build_source(
    files: Sequence[DemoFile], companions: Collection[Path], options: SourceOptions
) -> Source:
    path, dialect = files[0].path, files[0].dialect
    groups = [
        EpisodeGroup(file.path, f"data/{name}", step_count)
        for file in files
        for name, step_count in zip(file.names, file.step_counts, strict=True)
    ]
    outcomes, diagnostics = resolve_outcomes([file.evidence for file in files], dialect, options)
    diagnostics += report_removed_idle_steps(path.parent)
    diagnostics += [
        Diagnostic(
            "companion_file_read",
            f"{file.path.name} was read too: Isaac Lab stores successes and failures separately.",
            file=file.path,
        )
        for file in files
        if file.path in companions
    ]
    episodes = pl.DataFrame(
        {
            "episode": _build_episode_ids(files),
            "task": [file.task for file in files for _ in file.names],
            "suite": [file.suite for file in files for _ in file.names],
            "outcome": outcomes,
            "steps": [group.step_count for group in groups],
            "subset": [file.subsets.get(name) for file in files for name in file.names],
            FILE: [name for file in files for name in [_get_run_path(file)] * len(file.names)],
        },
        schema_overrides=dict.fromkeys(["task", "suite", "outcome", "subset"], pl.String),
    )
    source = Source(
        path,
        f"{dialect.name} HDF5",
        episodes.with_columns(
            rate_hz=pl.lit(dialect.rate_hz, pl.Float64),
            rate_source=pl.lit(dialect.rate_source, pl.String),
            initial_row=pl.lit(dialect.initial_row),
        ).drop([] if episodes["subset"].count() else ["subset"]),
        diagnostics=diagnostics,
        files=[file.path for file in files],
    )
    widths = dict(dialect.widths)
    selection = select_signals(widths, options, path, lambda: infer_signals(dialect, options, path))
    iter_batches = partial(
        iter_hdf5_batches, groups, widths, initial_arrays=find_initial_arrays(widths)
    )
    return selection.attach_to(source, iter_batches, SI_UNITS)


def _get_run_path(file: DemoFile) -> str:
    """Attribute X_failed.hdf5 to X.hdf5, so that `from_path` gives both the same labels."""
    companion = get_companion_path(file.path)
    is_split = file.path.stem.endswith(FAILED_SUFFIX) and companion.is_file()
    return str(companion if is_split else file.path)


def _build_episode_ids(files: Sequence[DemoFile]) -> list[str]:
    """Use the group name, which re-exports share, unless single-episode files repeat it."""
    single_counts = Counter((file.task, *file.names) for file in files if len(file.names) == 1)

    def build_id(file: DemoFile, name: str) -> str:
        if len(file.names) == 1 and single_counts[file.task, name] > 1:
            return file.path.stem
        return f"failed/{name}" if file.path.stem.endswith(FAILED_SUFFIX) else name

    return [build_id(file, name) for file in files for name in file.names]
