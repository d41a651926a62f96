"""Expand the subtask counts in CALVIN's `results.json` into episodes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.episodes.source import Source
from robotally.readers.formats._run_names import separate_runs
from robotally.readers.formats._sources import build_unused_source, expand_counts
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import Count, convert_document, load_json

FORMAT = "CALVIN results"


class _TaskCounts(msgspec.Struct):
    success: Count
    total: Count


class _Evaluation(msgspec.Struct):
    avg_seq_len: float
    task_info: dict[str, _TaskCounts] = {}


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read each of `paths`. The epochs in one file are separate policies."""
    return separate_runs([run for path in paths for run in _iter_runs(path)], options)


def _iter_runs(path: Path) -> Iterator[tuple[Source, str]]:
    document = load_json(path, object)
    entries: dict[str, Any] = document if isinstance(document, dict) else {}
    evaluations = {
        epoch: convert_document(entry, _Evaluation, path)
        for epoch, entry in ({"": entries} if "avg_seq_len" in entries else entries).items()
        if isinstance(entry, dict) and "avg_seq_len" in entry and entry.get("task_info")
    }
    if not evaluations:
        reason = "it has CALVIN's rates, but no task_info with the counts"
        yield build_unused_source(path, FORMAT, "rates_without_counts", reason), path.stem
    for epoch, evaluation in evaluations.items():
        name = f"{path.stem} epoch {epoch}" if len(evaluations) > 1 else path.stem
        yield _build_source(path, name, epoch, evaluation), name


def _build_source(path: Path, name: str, epoch: str, evaluation: _Evaluation) -> Source:
    rows = [(task, counts.success, counts.total) for task, counts in evaluation.task_info.items()]
    for task, successes, trials in rows:
        if successes > trials:
            cause = f"{task} has {successes} successes in {trials} attempts."
            raise InputError(cause, "Use the file as CALVIN wrote it.", path, code="invalid_counts")
    counts = pl.DataFrame(rows, schema=["task", "successes", "trials"], orient="row")
    table = expand_counts(counts, path).with_columns(
        episode=f"{name}/" + pl.col("episode").cast(pl.String), suite=pl.lit("calvin")
    )
    if epoch.isascii() and epoch.isdigit() and len(epoch) < 10:
        table = table.with_columns(training_step=int(epoch))
    diagnostic = Diagnostic(
        "dependent_subtasks",
        "Each CALVIN episode is an attempt at one subtask. A chain stops at its first failure, so "
        "the attempts are not independent: intervals are approximate, and the rate is not "
        "CALVIN's chain success rate.",
        severity="warning",
    )
    length = Diagnostic(
        "average_sequence_length",
        f"CALVIN's average sequence length for {path.parent / name} is {evaluation.avg_seq_len:g}.",
        file=path,
    )
    return Source(path, FORMAT, table, diagnostics=[diagnostic, length], from_counts=True)
