"""Build one source for each RoboTwin run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.episodes.source import Source
from robotally.readers.formats._run_names import separate_runs
from robotally.readers.formats._secondary import Rank
from robotally.readers.formats._sources import (
    build_unused_source,
    drop_null_columns,
    read_with_rank,
)
from robotally.readers.formats._text_logs import has_marker
from robotally.readers.formats.robotwin.console import MARKERS, iter_console_runs
from robotally.readers.formats.robotwin.model import Run, Setting
from robotally.readers.formats.robotwin.result_file import (
    FILE_NAME,
    parse_setting,
    read_rate,
    read_result_file,
)
from robotally.readers.options import SourceOptions
from robotally.suites.robotwin import BASELINE_CONFIG, SUITE

CONSOLE_FORMAT = "RoboTwin console log"
RESULT_FORMAT = "RoboTwin result"

# For a setting and its success rate, the console log that has the run's episodes.
type _ConsoleLogs = dict[tuple[Setting | None, float], Path]


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read those of `paths` that are RoboTwin's."""
    console_logs: _ConsoleLogs = {}
    sources = []
    for path in paths:
        if path.name != FILE_NAME and has_marker(path, MARKERS):
            read = partial(_iter_console_sources, path, console_logs)
            sources += read_with_rank(read, path, CONSOLE_FORMAT, Rank.LOG)
    for path in paths:
        if path.name == FILE_NAME:
            read = partial(_iter_result_sources, path, console_logs, options)
            sources += read_with_rank(read, path, RESULT_FORMAT, Rank.SUMMARY)
    names = [source.episodes["run"][0] if source.episodes.height else "" for source in sources]
    return separate_runs(list(zip(_add_checkpoints(sources), names, strict=True)), options)


def _iter_console_sources(path: Path, console_logs: _ConsoleLogs) -> Iterator[Source]:
    for run in iter_console_runs(path):
        success_rate = run.episodes.filter(outcome="success").height / run.episodes.height
        console_logs[run.setting, round(success_rate, 6)] = path
        yield _build_source(run, CONSOLE_FORMAT)


def _iter_result_sources(
    path: Path, console_logs: _ConsoleLogs, options: SourceOptions
) -> Iterator[Source]:
    if log := console_logs.get((parse_setting(path), round(read_rate(path)[0], 6))):
        reason = f"the episodes of its run are read from {log}"
        yield build_unused_source(path, RESULT_FORMAT, "duplicate_run", reason)
        return
    source = _build_source(read_result_file(path, options), RESULT_FORMAT)
    diagnostic = Diagnostic(
        "counts_from_rate",
        f"RoboTwin's {FILE_NAME} has only a success rate. Its episodes are derived from a trial "
        f"count of {source.episodes.height}, and have no order or seeds.",
        values={"trial_count": source.episodes.height},
    )
    yield replace(source, diagnostics=[diagnostic], from_counts=True)


def _build_source(run: Run, format_name: str) -> Source:
    table = run.episodes.with_columns(
        episode=f"{run.name}/" + pl.col("episode").cast(pl.String),
        suite=pl.lit(SUITE),
        run=pl.lit(run.name),
    )
    if setting := run.setting:
        table = table.with_columns(
            task=pl.lit(setting.task),
            policy=pl.lit(setting.policy),
            condition=pl.lit(setting.task_config).replace(BASELINE_CONFIG, None),
            checkpoint=pl.lit(setting.checkpoint),
        )
    return Source(run.path, format_name, drop_null_columns(table))


def _add_checkpoints(sources: list[Source]) -> list[Source]:
    """Append the checkpoint to the name of a policy that has several for one task."""
    named = {i: s.episodes for i, s in enumerate(sources) if "policy" in s.episodes.columns}
    settings = {table.select("policy", "task", "checkpoint").row(0) for table in named.values()}
    checkpoint_counts = Counter((policy, task) for policy, task, _ in settings)
    policies = {policy for (policy, _), count in checkpoint_counts.items() if count > 1}
    for index, table in named.items():
        if table["policy"][0] in policies:
            table = table.with_columns(policy=pl.format("{}/{}", "policy", "checkpoint"))
            sources[index] = replace(sources[index], episodes=table)
    return sources
