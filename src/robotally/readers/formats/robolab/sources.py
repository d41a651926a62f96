"""Join each result to its recording, event log and video."""

from collections.abc import Collection, Sequence
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.text import format_count, format_list
from robotally.episodes.fields import INDEX
from robotally.episodes.source import Source
from robotally.readers.formats._datasets.h5_steps import EpisodeGroup
from robotally.readers.formats._labels import build_label_table
from robotally.readers.formats.robolab.layout import RESULTS_NAMES, find_results_file
from robotally.readers.formats.robolab.results import (
    DROP_EVENT,
    Result,
    build_fields,
    list_video_names,
    load_events,
    load_results,
)
from robotally.readers.formats.robolab.signals import attach_signals
from robotally.readers.options import SourceOptions

_FORMAT = "RoboLab results"
_SUPERSEDED = ExclusionReason("superseded_by_rerun", "superseded by a rerun")
_EVENT_SCHEMA = pl.Schema({INDEX: pl.UInt32, "time_s": pl.Float64, "kind": pl.String})


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read `paths`. An environment directory without its results file gives only its episodes."""
    directories_by_file: dict[Path, list[Path]] = {}
    for path in paths:
        if results_path := find_results_file(path):
            directories_by_file.setdefault(results_path, []).append(path)
    # RoboLab ignores the legacy JSON file if a JSON Lines file is beside it.
    files = {
        next(filter(Path.is_file, map(path.absolute().with_name, RESULTS_NAMES)))
        for path in paths
        if path.is_file()
    }
    sources = []
    for path in sorted(files | directories_by_file.keys()):
        results = load_results(path)
        event_names = {name for result in results for name in result.events or {} if name.isupper()}
        results_by_environment: dict[str, list[Result]] = {}
        for result in results:
            results_by_environment.setdefault(result.environment, []).append(result)
        names = {directory.absolute().name for directory in directories_by_file.get(path, [])}
        sources += [
            _build_source(path, group, event_names, options)
            for environment, group in results_by_environment.items()
            if path in files or environment in names
        ]
        if unlisted := sorted(names - results_by_environment.keys()):
            message = f"{path} has no episode of {format_list(unlisted)}, so the run is unfinished."
            values = {"environments": unlisted}
            diagnostic = Diagnostic("unfinished_run", message, severity="warning", values=values)
            sources.append(Source(path, _FORMAT, pl.DataFrame(), diagnostics=[diagnostic]))
    return sources


def _build_source(
    path: Path, appended: Sequence[Result], event_names: Collection[str], options: SourceOptions
) -> Source:
    """Build the source of one environment, from the results that were `appended` to `path`."""
    # A resumed evaluation repeats an incomplete run, and overwrites that run's files.
    results = list({(r.policy, r.instruction_type, r.episode): r for r in appended}.values())
    last_writers = {result.recording: result for result in appended}
    directory = path.parent / Path(results[0].environment).name.strip(".")
    names = {file.name for file in directory.iterdir()} if directory.is_dir() else set()
    rows, groups, events, files = [], {}, [], [path]
    for row, result in enumerate(results):
        rows.append(build_fields(result, event_names))
        if last_writers[result.recording] is not result:
            continue
        file_name, group = result.recording
        if file_name in names and result.episode_step:
            groups[row] = EpisodeGroup(directory / file_name, f"data/{group}", result.episode_step)
        if (log_name := f"log_{result.run}_env{result.env_id}.json") in names:
            files.append(directory / log_name)
            log = load_events(directory / log_name)
            rows[row]["last_event"] = log[-1][1] if log else None
            if result.dt:
                events += [(row, step * result.dt, "drop") for step, n in log if n == DROP_EVENT]
        videos = (str(directory / name) for name in list_video_names(result) if name in names)
        rows[row]["video"] = next(videos, None)
    diagnostics = []
    if groups and (count := len(results) - len(groups)):
        message = f"{directory} has no recording of {format_count(count, 'episode')}."
        diagnostics.append(Diagnostic("missing_signal_files", message, values={"count": count}))
    superseded_count = len(appended) - len(results)
    source = Source(
        path,
        _FORMAT,
        build_label_table(rows),
        events=pl.DataFrame(events, _EVENT_SCHEMA, orient="row") if events else None,
        excluded={_SUPERSEDED: superseded_count} if superseded_count else {},
        diagnostics=diagnostics,
        files=[*files, *sorted({group.file for group in groups.values()})],
    )
    return attach_signals(source, groups, options)
