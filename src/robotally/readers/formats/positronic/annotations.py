"""PhAIL's item events: one JSON file per episode, in a tree that mirrors the dataset's."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Annotated

import msgspec
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_count, format_list
from robotally.episodes.fields import INDEX
from robotally.readers.formats.positronic.recordings import Recording
from robotally.readers.parsing.json_documents import load_json

type _Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
type _Events = list[tuple[float, str]]
_EVENT_SCHEMA = pl.Schema({INDEX: pl.UInt32, "time_s": pl.Float64, "kind": pl.String})


class _Candidate(msgspec.Struct):
    ts_s: _Seconds
    n_out_of_bins: Annotated[int, msgspec.Meta(ge=0, le=10_000)] | None = None


class _Annotation(msgspec.Struct):
    reviewed: bool | None = None
    place_timestamps_s: list[_Seconds] | None = None
    drop_timestamps_s: list[_Seconds] | None = None
    candidate_annotations: list[_Candidate] | None = None

    def list_events(self) -> _Events:
        events = [(time, "place") for time in self.place_timestamps_s or []]
        events += [(time, "drop") for time in self.drop_timestamps_s or []]
        for candidate in self.candidate_annotations or []:
            events += [(candidate.ts_s, "drop")] * (candidate.n_out_of_bins or 0)
        return sorted(events)


def read_events(
    datasets: Mapping[Path, Sequence[Recording]], files: Sequence[Path]
) -> tuple[dict[Path, pl.DataFrame], list[Diagnostic]]:
    """Return the item events in `files` by dataset root, and diagnostics for the unused files."""
    trees = {file.parents[1] for file in files}
    roots_by_tree = {tree: _match_dataset(tree, list(datasets), len(trees) == 1) for tree in trees}
    rows = {
        (root, recording.number): row
        for root, recordings in datasets.items()
        for row, recording in enumerate(recordings)
    }
    events_by_root: dict[Path, dict[int, _Events]] = {}
    unreviewed_count, unmatched = 0, []
    for file in files:
        annotation, root = load_json(file, _Annotation), roots_by_tree[file.parents[1]]
        events = annotation.list_events()
        if root is None or (row := rows.get((root, int(file.stem)))) is None:
            unmatched.append(file)
        elif not annotation.reviewed:
            unreviewed_count += 1
        elif events_by_root.setdefault(root, {}).setdefault(row, events) != events:
            cause = f"Another file annotates {datasets[root][row].directory} differently."
            raise InputError(cause, "Pass only one of them.", file, code="conflicting_annotations")
    tables = {
        root: pl.DataFrame(
            [(row, *event) for row, events in events_by_row.items() for event in events],
            _EVENT_SCHEMA,
            orient="row",
        )
        for root, events_by_row in events_by_root.items()
    }
    return tables, _report_unused_files(unreviewed_count, unmatched)


def _report_unused_files(unreviewed_count: int, unmatched: Sequence[Path]) -> list[Diagnostic]:
    diagnostics = []
    if unreviewed_count:
        message = (
            f"Not used: {format_count(unreviewed_count, 'annotation file')} without "
            '"reviewed": true. Such a file can be an empty stub or the output of a detector.'
        )
        counts = {"count": unreviewed_count}
        diagnostics.append(Diagnostic("unreviewed_annotations", message, values=counts))
    if unmatched:
        directories = sorted({str(file.parents[1]) for file in unmatched})
        message = (
            f"No episode matches {format_count(len(unmatched), 'annotation file')} in "
            f"{format_list(directories, 3)}."
        )
        values = {"count": len(unmatched), "directories": directories}
        diagnostics.append(Diagnostic("unmatched_annotations", message, values=values))
    return diagnostics


def _match_dataset(tree: Path, roots: Sequence[Path], is_only_tree: bool) -> Path | None:
    """Match `tree` to a root by directory names, since episode numbers repeat across datasets."""
    parts = tree.absolute().parts
    parent_root = next((root for root in roots if root.absolute() == tree.absolute().parent), None)

    def count_common_suffix(root: Path) -> int:
        pairs = zip(reversed(parts), reversed(root.absolute().parts), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    suffix_length = max(map(count_common_suffix, roots))
    candidates = [root for root in roots if count_common_suffix(root) == suffix_length]
    if suffix_length and len(candidates) > 1 and parent_root is None:
        cause = f"These annotations could belong to {format_list(candidates)}."
        remedy = "Move them to a directory inside their dataset."
        raise InputError(cause, remedy, tree, code="ambiguous_annotations")
    is_unique = len(candidates) == 1 and (suffix_length or is_only_tree)
    return candidates[0] if is_unique else parent_root
