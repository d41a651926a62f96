"""Decide which of the files that a directory search found add no episodes, and report them."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.account import Unused
from robotally.episodes.fields import WORKSHEET
from robotally.episodes.source import Source
from robotally.readers.normalization.episode_matching import normalize_ids

# A file with one of these suffixes holds a recording, so it is never skipped.
RECORDING_SUFFIXES = (".sqlite", ".db", ".db3", ".h5", ".hdf5", ".mcap", ".bag")
# One with these may hold results, so every result mentions it.
_DATA_SUFFIXES = (
    ".npz",
    ".npy",
    ".pkl",
    ".pickle",
    ".zip",
    ".gz",
    ".zst",
    ".tar",
    ".feather",
    ".arrow",
    ".txt",
)
_OUTCOME_COLUMNS = {"outcome", "success", "items_moved"}
_MAX_LISTED_COUNT = 8


def skip_unclaimed_files(files: Sequence[Path]) -> list[Source]:
    """Return an empty source for the `files` that no reader accounted for."""
    for path in files:
        if path.suffix.lower() in RECORDING_SUFFIXES:
            cause = "The recording is corrupt, or has a layout that robotally does not read."
            remedy = "Copy it again, or move it out of the directory."
            raise InputError(cause, remedy, path, code="unknown_recording")
    unused = [
        Unused("file", str(path), (), "unknown_format", "not a known format") for path in files
    ]
    return [Source(files[0], "", pl.DataFrame(), unused=unused)] if files else []


def skip_auxiliary_tables(sources: Sequence[Source]) -> list[Source]:
    """Empty the result tables, and the tables without outcomes, that lie beside actual runs.

    A table without outcomes is kept if it shares episode ids with those runs, or has lengths.
    """
    primary = [s for s in sources if _has_results(s) and not s.is_result_table]
    selected = list(sources)
    for index, source in enumerate(sources if primary else []):
        is_worksheet = WORKSHEET in source.episodes.columns
        if (
            not source.row_kind
            or not source.episodes.height
            or (source.is_named and not is_worksheet)
        ):
            continue
        if source.is_result_table:
            code, reason = "result_table", "the table holds results, not runs"
        elif not _has_results(source) and not _describes_episodes(source, primary):
            code, reason = "no_outcome_column", "the table has no known outcome column"
        else:
            continue
        names = (source.episodes[WORKSHEET][0],) if is_worksheet else ()
        unused = Unused("worksheet" if names else "file", str(source.path), names, code, reason)
        selected[index] = Source(source.path, "", pl.DataFrame(), unused=[unused])
    return selected


def describe_skipped_files(unused: Sequence[Unused]) -> list[Diagnostic]:
    """Return the diagnostics that name the skipped files and worksheets which may hold data."""
    entries = [
        e for e in unused if e.code != "unknown_format" or e.file.lower().endswith(_DATA_SUFFIXES)
    ]
    doubtful = [entry for entry in entries if entry.code == "no_outcome_column"]
    return [
        Diagnostic(
            code,
            f"Not read: {format_list((f'{entry}' for entry in group), _MAX_LISTED_COUNT)}.",
            severity="warning" if group is doubtful else "note",
            values={"files": [entry.file for entry in group]},
        )
        for code, group in [
            ("tables_without_outcomes", doubtful),
            ("files_skipped", [entry for entry in entries if entry.code != "no_outcome_column"]),
        ]
        if group
    ]


def _has_results(source: Source) -> bool:
    is_sheet = source.row_kind in ("episodes", "counts")
    return bool(source.episodes.height) and (
        not is_sheet or bool(_OUTCOME_COLUMNS & {*source.episodes.columns})
    )


def _describes_episodes(source: Source, others: Sequence[Source]) -> bool:
    if "episode" not in source.columns:
        return False
    if {"duration_s", "steps"} & {*source.episodes.columns}:
        return True
    key = normalize_ids(pl.col("episode"))
    ids, directory = source.episodes.select(key).to_series().implode(), source.path.parent.resolve()
    return any(
        other.episodes.select(key.is_in(ids).any()).item()
        for other in others
        if "episode" in other.episodes.columns and other.path.resolve().is_relative_to(directory)
    )
