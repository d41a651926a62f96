"""Build one source for each dataset, with its edits applied and its annotations attached."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.episodes.fields import FILE
from robotally.episodes.source import Source
from robotally.readers.formats.positronic.annotations import read_events
from robotally.readers.formats.positronic.edits import apply_edits, find_edit_logs, load_edits
from robotally.readers.formats.positronic.labels import PolicyNames, build_episode_table
from robotally.readers.formats.positronic.layout import EDIT_LOG, group_parts
from robotally.readers.formats.positronic.recordings import Recording, open_recording
from robotally.readers.formats.positronic.signals import attach_signals
from robotally.readers.options import SourceOptions

_UNFINISHED = ExclusionReason("unfinished", "unfinished")
_DROPPED = ExclusionReason("dropped_by_edit", f"dropped in {EDIT_LOG}")
_DISCARDED = ExclusionReason("discarded", "discarded by the operator")
_DUPLICATE = ExclusionReason("duplicate", "given twice, and counted once")


class _Dataset(NamedTuple):
    recordings: list[Recording]
    excluded: Counter[ExclusionReason]
    edit_logs: list[Path]


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read `paths`, which are blocks, episodes, annotation files and edit logs."""
    directories, annotation_files = group_parts([p for p in paths if p.name != EDIT_LOG])
    if not directories and annotation_files:
        cause = "The file annotates a Positronic episode, and the input has no episode."
        remedy = "Pass the dataset's directory too."
        raise InputError(cause, remedy, annotation_files[0], code="annotations_without_dataset")
    if not directories:
        message = f"{EDIT_LOG} amends a Positronic dataset; pass that dataset's directory."
        diagnostics = [Diagnostic("edits_without_dataset", message)]
        return [
            Source(p, "Positronic edits", pl.DataFrame(), diagnostics=diagnostics) for p in paths
        ]
    seen_uids: set[str] = set()
    datasets = {
        root: _open_dataset(root, members, seen_uids) for root, members in directories.items()
    }
    recordings_by_root = {root: dataset.recordings for root, dataset in datasets.items()}
    events, event_diagnostics = read_events(recordings_by_root, annotation_files)
    policies = PolicyNames([r for recordings in recordings_by_root.values() for r in recordings])
    shared_diagnostics = [*policies.report_pooled_checkpoints(), *event_diagnostics]
    common_root = os.path.commonpath([root.absolute() for root in datasets])
    sources: list[Source] = []
    for root, (recordings, excluded, edit_logs) in datasets.items():
        prefix = Path(os.path.relpath(root.absolute(), common_root))
        ids = [(prefix / str(recording.number)).as_posix() for recording in recordings]
        episodes, columns, diagnostics = build_episode_table(recordings, policies, root, options)
        source = Source(
            root,
            "Positronic dataset",
            episodes.with_columns(
                pl.Series("episode", ids, pl.String),
                pl.Series(FILE, [str(recording.directory) for recording in recordings], pl.String),
            ),
            events=events.get(root),
            has_clock=True,
            columns=columns,
            excluded=excluded,
            diagnostics=[*diagnostics, *([] if sources else shared_diagnostics)],
            files=[
                *edit_logs,
                *(file for recording in recordings for file in recording.json_files),
                *([] if sources else annotation_files),
            ],
        )
        sources.append(attach_signals(source, recordings, options))
    return sources


def _open_dataset(root: Path, directories: Sequence[Path], seen_uids: set[str]) -> _Dataset:
    """Open the episodes `directories`, and add the uids of the included ones to `seen_uids`."""
    dataset = _Dataset([], Counter(), find_edit_logs(root))
    shared_edits = load_edits(dataset.edit_logs)
    for directory in directories:
        recording = open_recording(directory, needs_uid=bool(dataset.edit_logs))
        if recording is None:
            dataset.excluded[_UNFINISHED] += 1
            continue
        uid = recording.uid or str(directory)
        own_edits = load_edits([directory / EDIT_LOG] if EDIT_LOG in recording.file_names else [])
        if apply_edits([*shared_edits.get(uid, []), *own_edits.get(uid, [])], recording.static):
            dataset.excluded[_DROPPED] += 1
        elif recording.static.get("eval.outcome") == "Discarded":
            dataset.excluded[_DISCARDED] += 1
        elif uid in seen_uids:
            dataset.excluded[_DUPLICATE] += 1
        else:
            seen_uids.add(uid)
            dataset.recordings.append(recording)
    return dataset
