"""Group files into runs. One run writes up to three copies of each episode."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.readers.formats.vla_eval.aggregate import read_aggregate
from robotally.readers.formats.vla_eval.exports import (
    attach_exported_steps,
    build_export_runs,
    iter_export_paths,
)
from robotally.readers.formats.vla_eval.model import Run
from robotally.readers.formats.vla_eval.recording import FORMAT as RECORDING_FORMAT
from robotally.readers.formats.vla_eval.recording import read_recording
from robotally.readers.parsing.json_documents import check_last_line

# Runs, each with the paths to which its steps are exported. The files need not exist.
type _ExportPaths = list[tuple[Run, Iterable[Path]]]


def find_runs(paths: Sequence[Path]) -> list[Run]:
    """Read each episode once: from a recording, else an aggregate, else its exported steps."""
    runs: list[Run] = []
    export_paths: _ExportPaths = []
    for path in sorted(path for path in paths if path.suffix not in (".json", ".jsonl")):
        entries, relative_paths = read_recording(path)
        runs += entries
        export_paths.append((entries[0], map(path.parent.joinpath, relative_paths)))
    aggregates = [read_aggregate(path) for path in sorted(paths) if path.suffix == ".json"]
    export_paths += _add_aggregates(runs, [run for run in aggregates if not run.shard])
    _add_shards(runs, [run for run in aggregates if run.shard])
    step_files = [path for path in paths if path.suffix == ".jsonl"]
    unassigned_files = _assign_step_files(step_files, export_paths) if step_files else []
    _report_redundant_files(runs)
    return runs + build_export_runs(unassigned_files)


def _add_aggregates(runs: list[Run], aggregates: list[Run]) -> _ExportPaths:
    """Append to `runs` the aggregates' episodes that no recording contains."""
    recording_by_uid = {
        episode.uid: run for run in runs for episode in [*run.episodes, *run.superseded_episodes]
    }
    recording_by_directory = {_normalize_path(run.directory): run for run in runs}
    export_paths: _ExportPaths = []
    for aggregate in aggregates:
        directory = _normalize_path(aggregate.directory)
        matches = (recording_by_uid.get(episode.uid) for episode in aggregate.episodes)
        recording = next(filter(None, matches), None)
        if not aggregate.episodes and not (recording := recording_by_directory.get(directory)):
            raise aggregate.build_empty_error()
        if recording:
            recording.files.append(aggregate.path)
            if _normalize_path(recording.directory) != directory:
                export_paths.append((recording, iter_export_paths(aggregate, aggregate.episodes)))
            aggregate.episodes = [
                episode for episode in aggregate.episodes if episode.uid not in recording_by_uid
            ]
            aggregate.add_diagnostic(
                "episodes_missing_from_recording",
                f"{aggregate.path.name} has {format_count(len(aggregate.episodes), 'episode')} "
                f"that {recording.path.name} lacks; they are included. The recording may have "
                "been copied without its -wal file.",
                episode_count=len(aggregate.episodes),
            )
        if aggregate.episodes:
            export_paths.append((aggregate, attach_exported_steps(aggregate)))
            runs.append(aggregate)
    return export_paths


def _assign_step_files(step_files: list[Path], export_paths: _ExportPaths) -> list[Path]:
    """Assign each file to the run that exports to its directory, and return the other files."""
    run_by_path = {_normalize_path(path): run for run, paths in export_paths for path in paths}
    run_by_directory = {key.rpartition(os.sep)[0]: run for key, run in run_by_path.items()}
    unassigned_files = []
    unmatched_by_run: dict[Run, list[Path]] = defaultdict(list)
    for path in step_files:
        key = _normalize_path(path)
        run = run_by_path.get(key) or run_by_directory.get(key.rpartition(os.sep)[0])
        if run is None:
            unassigned_files.append(path)
            continue
        run.files.append(path)
        if key not in run_by_path:
            unmatched_by_run[run].append(path)
        elif run.format == RECORDING_FORMAT:
            try:
                check_last_line(path)
            except InputError:
                message = f"{path} is damaged; its steps are read from {run.path.name}."
                run.add_diagnostic("damaged_export", message, export=str(path))
    for run, files in unmatched_by_run.items():
        run.add_diagnostic(
            "unmatched_exports",
            f"Not read: {format_count(len(files), 'file')} of steps, such as {min(files)}, that "
            f"cannot be matched to an episode of {run.path.name}. They may be from an earlier "
            "export; before vla-eval 0.7 only the SQLite recording can match them.",
            file_count=len(files),
            example=str(min(files)),
        )
    return unassigned_files


def _add_shards(runs: list[Run], shards: list[Run]) -> None:
    """Append the shards (before 0.3) that no merged file in or above their directory contains."""
    merged_runs = [(run, {episode.uid for episode in run.episodes}) for run in runs if shards]
    unmerged_shards: dict[tuple[Path, str], list[Run]] = defaultdict(list)
    for shard in shards:
        directory = Path(_normalize_path(shard.directory))
        for run, uids in merged_runs:
            is_ancestor = directory.is_relative_to(_normalize_path(run.directory))
            if is_ancestor and uids.issuperset(episode.uid for episode in shard.episodes):
                run.files.append(shard.path)
                break
        else:
            unmerged_shards[shard.directory, shard.header.benchmark].append(shard)
    runs += map(_merge_shards, unmerged_shards.values())


def _merge_shards(shards: list[Run]) -> Run:
    run = shards[0]
    shard_ids = [shard.shard for shard in shards if shard.shard]
    if len({count for _, count in shard_ids}) > 1 or len(set(shard_ids)) < len(shard_ids):
        raise InputError(
            f"The shards of {run.header.benchmark} in this directory are from several runs.",
            "Put each run's shards in a separate directory.",
            run.directory,
            code="mixed_shards",
        )
    run.files = [shard.path for shard in shards]
    run.episodes = [episode for shard in shards for episode in shard.episodes]
    if not run.episodes:
        raise run.build_empty_error()
    has_missing_shards = len(shard_ids) < shard_ids[0][1]
    run.is_unfinished = has_missing_shards or any(shard.is_unfinished for shard in shards)
    return run


def _report_redundant_files(runs: list[Run]) -> None:
    files_by_recording: dict[Path, set[Path]] = defaultdict(set)
    for run in runs:
        if run.format == RECORDING_FORMAT:
            files_by_recording[run.path].update(f for f in run.files if ".json" in f.suffix)
    for run in runs:
        if files := files_by_recording.pop(run.path, None):
            run.add_diagnostic(
                "redundant_files",
                f"{run.path.name} is read instead of {format_count(len(files), 'JSON file')} "
                "of the same run, so each episode counts once.",
                file_count=len(files),
            )


def _normalize_path(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (resolving thousands of files would be slow)
