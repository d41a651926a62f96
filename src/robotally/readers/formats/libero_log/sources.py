"""Build one source for each run in each LIBERO evaluation log."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import permutations
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.episodes.source import Source
from robotally.readers.formats._run_names import build_copy_source, separate_runs
from robotally.readers.formats._secondary import Rank
from robotally.readers.formats._sources import (
    build_unused_source,
    drop_null_columns,
    read_with_rank,
)
from robotally.readers.formats._text_logs import has_marker, iter_matches
from robotally.readers.formats.libero_log.episodes import derive_episodes
from robotally.readers.formats.libero_log.events import Kind, read_events
from robotally.readers.formats.libero_log.labels import add_task_labels
from robotally.readers.options import SourceOptions
from robotally.suites.libero import LIBERO_90_SCENES, TASKS

FORMAT = "LIBERO evaluation log"
MAX_RUN_COUNT = 1000  # in one file

_MARKERS = ("Task suite: libero", "# episodes completed", "Starting episode 1...")
_TIMESTAMP = r"\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d"
_FILE_NAME = re.compile(rf"EVAL-(?P<suite>libero\w*)-.*?(?P<timestamp>{_TIMESTAMP})?(?:--.*)?")
_TASK_COUNTS = {suite: len(tasks) for suite, tasks in TASKS.items()} | {
    "libero_90": len(LIBERO_90_SCENES)
}


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read those of `paths` that are LIBERO logs."""
    runs = []
    for path in paths:
        if _FILE_NAME.fullmatch(path.stem) or has_marker(path, _MARKERS):
            sources = read_with_rank(partial(_read_log, path), path, FORMAT, Rank.LOG)
            suffixes = [f" run {n + 1}" for n in range(len(sources))] if sources[1:] else [""]
            runs += [(s, path.stem + suffix) for s, suffix in zip(sources, suffixes, strict=False)]
    return separate_runs(_drop_console_copies(runs), options)


def _read_log(path: Path) -> Iterator[Source]:
    events = read_events(path)
    if not (events["kind"] == Kind.RESULT).any():
        reason = "it has no line with `Success: True` or `Success: False`"
        yield build_unused_source(path, FORMAT, "empty_run", reason)
        return
    has_standard_starts = not (events["kind"] == Kind.CUSTOM_STARTS).any()
    episodes = derive_episodes(events, path)
    del events
    if episodes["run"].n_unique() > MAX_RUN_COUNT:
        cause = f"The log's totals restart more than {MAX_RUN_COUNT:,} times."
        raise InputError(cause, "Split the file.", path, code="too_many_runs")
    name_match = _FILE_NAME.fullmatch(path.stem)
    runs = episodes.partition_by("run")
    for run in runs:
        run_id = f"{path.stem}/{run['run'][0]}" if runs[1:] else path.stem
        run = add_task_labels(run, run["suite"][0] or (name_match["suite"] if name_match else None))
        table = run.select(
            pl.col("^(suite|task|condition|variant|outcome)$"),
            episode=f"{run_id}/" + pl.int_range(1, pl.len() + 1).cast(pl.String),
            # Episode n of a task starts from LIBERO's initial state n - 1.
            start=pl.when(has_standard_starts).then(pl.col("number") - 1).cast(pl.String),
        )
        diagnostics = list(_iter_diagnostics(run, path))
        yield Source(path, FORMAT, drop_null_columns(table), diagnostics=diagnostics)


def _iter_diagnostics(run: pl.DataFrame, path: Path) -> Iterator[Diagnostic]:
    episode_counts = run["task_index"].rle().struct.field("len")
    suite, task_count = run["suite"][0], len(episode_counts)
    if run["is_interrupted"].any() or episode_counts[-1] < (episode_counts[:-1].min() or 0):
        yield Diagnostic(
            "unfinished_run",
            f"The run in {path.name} is unfinished, or the file is truncated: it ends after "
            f"{format_count(run.height, 'episode')} of {format_count(task_count, 'task')}.",
            severity="warning",
            values={"episode_count": run.height, "task_count": task_count},
            file=path,
        )
    elif task_count < _TASK_COUNTS.get(suite, 0):
        yield Diagnostic(
            "incomplete_suite",
            f"The run in {path.name} has {task_count} of the {_TASK_COUNTS[suite]} tasks of "
            f"{suite}, so it may be unfinished.",
            values={"task_count": task_count},
            file=path,
        )


def _drop_console_copies(runs: list[tuple[Source, str]]) -> list[tuple[Source, str]]:
    """OpenVLA writes a log file and prints the same messages; both have the run's start time."""
    paths = {source.path for source, _ in runs if source.episodes.height}
    start_times = {path: _find_start_time(path) for path in paths if len(paths) > 1}
    indices_by_time: dict[str, list[int]] = defaultdict(list)
    for index, (source, _) in enumerate(runs):
        if start_time := start_times.get(source.path):
            indices_by_time[start_time].append(index)
    for indices in indices_by_time.values():
        for copy_index, original_index in permutations(reversed(indices), 2):
            (copy, name), (original, _) = runs[copy_index], runs[original_index]
            may_be_copy = _may_share_run(copy.path, original.path)
            if may_be_copy and _is_prefix(copy.episodes, original.episodes):
                runs[copy_index] = (build_copy_source(copy, original.path), name)
    return runs


def _may_share_run(path: Path, other: Path) -> bool:
    """A run has one log file, so two with different names are of different runs."""
    if path.name == other.name:
        return path != other
    return not (_FILE_NAME.fullmatch(path.stem) and _FILE_NAME.fullmatch(other.stem))


def _find_start_time(path: Path) -> str | None:
    name_match = _FILE_NAME.fullmatch(path.stem)
    if name_match and name_match["timestamp"]:
        return name_match["timestamp"]
    return next(iter(next(iter_matches(path, _TIMESTAMP), [])), None)


def _is_prefix(table: pl.DataFrame, other: pl.DataFrame) -> bool:
    if not table.height or not other.height:
        return False
    return table.drop("episode").equals(other.drop("episode").head(table.height))
