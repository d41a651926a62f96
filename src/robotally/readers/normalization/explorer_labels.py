"""Join the explorer's label file to assembled episodes, by their exact identity."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_count
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FIELDS_BY_NAME, IDENTITY, IS_LABELLED, KEY
from robotally.episodes.source import Source
from robotally.readers.normalization.episode_matching import merge_values
from robotally.storage.labels import LabelEntry, LabelFile, is_label_file

LABEL_FIELDS = ("outcome", "score", "failure_mode", "note")

_SCHEMA = {name: FIELDS_BY_NAME[name].dtype for name in (*IDENTITY, "steps", *LABEL_FIELDS)}


def reject_label_files(paths: Iterable[Path]) -> None:
    """Raise an `InputError` if one of the input `paths` is a label file."""
    if path := min(filter(is_label_file, paths), default=None):
        remedy = f"Pass the episodes that it labels, with {format_options(labels=path)}."
        cause = "A label file holds no episodes."
        raise InputError(cause, remedy, path, code="label_file_as_input")


def apply_label_file(episodes: Episodes, path: Path) -> Episodes:
    """Return `episodes` with the labels in `path`, which take precedence over recorded values."""
    if not path.exists():
        raise InputError("There is no such file.", "Check the path.", path, code="path_not_found")
    label_file = LabelFile(path)
    labels = match_entries(episodes.table, label_file.entries.values())
    _check_matches(episodes.table, labels, label_file)
    source = Source(path, "robotally labels", pl.DataFrame())
    return replace(
        episodes,
        table=merge_labels(episodes.table, labels),
        sources=[*episodes.sources, source],  # so that no output can replace the file
        diagnostics=[*episodes.diagnostics, *_describe_join(episodes.table, labels, label_file)],
    )


def match_entries(table: pl.DataFrame, entries: Iterable[LabelEntry]) -> pl.DataFrame:
    """Return the `entries` that label an episode of `table`, each with that episode's KEY."""
    rows = [[getattr(entry, name) for name in _SCHEMA] for entry in entries]
    labels = pl.DataFrame(rows, _SCHEMA, orient="row")
    return labels.join(table.select(*IDENTITY, KEY), on=IDENTITY, maintain_order="left")


def merge_labels(table: pl.DataFrame, labels: pl.DataFrame) -> pl.DataFrame:
    """Replace values of `table` with the non-null `LABEL_FIELDS` of `labels`, by KEY."""
    values = labels.select(KEY, *LABEL_FIELDS, outcome_word="outcome")
    return merge_values(table, values, overrides=True)


def _check_matches(table: pl.DataFrame, labels: pl.DataFrame, label_file: LabelFile) -> None:
    if label_file.entries and labels.is_empty():
        identity = next(iter(label_file.entries))
        raise InputError(
            f"No label matches an episode. The first is for {' / '.join(identity)!r}, and the "
            f"first episode is {' / '.join(table.select(IDENTITY).row(0))!r}.",
            "Pass the inputs and reading options that the explorer had, or another label file.",
            label_file.path,
            label_file.rows[identity],
            code="labels_match_no_episode",
        )
    pairs = labels.join(table.select(KEY, actual="steps"), on=KEY, maintain_order="left")
    if (changed := pairs.filter(pl.col("steps") != pl.col("actual"))).height:
        episode, expected, actual = changed.select("episode", "steps", "actual").row(0)
        raise InputError(
            f"Episode {episode!r} had {expected} steps when it was labelled, and now has {actual}.",
            "The labels belong to another recording: use another label file.",
            label_file.path,
            label_file.rows[changed.select(IDENTITY).row(0)],
            code="labelled_episode_changed",
        )


def _describe_join(
    table: pl.DataFrame, labels: pl.DataFrame, label_file: LabelFile
) -> Iterable[Diagnostic]:
    path = label_file.path
    count = labels.filter(pl.any_horizontal(pl.col(LABEL_FIELDS).is_not_null())).height
    message = f"{path} labels {count:,} of {format_count(table.height, 'episode')}."
    yield Diagnostic("labels_joined", message, values={"episode_count": count}, file=path)
    if count := len(label_file.entries) - labels.height:
        message = f"{path} also labels {format_count(count, 'episode')} that the input lacks."
        yield Diagnostic(
            "unmatched_label_row", message, severity="warning", values={"episode_count": count}
        )
    pairs = labels.join(table.filter(IS_LABELLED).select(KEY, recorded="outcome"), on=KEY)
    if count := pairs.filter(pl.col("outcome") != pl.col("recorded")).height:
        message = f"{path} overrides the recorded outcome of {format_count(count, 'episode')}."
        yield Diagnostic(
            "outcomes_overridden", message, severity="warning", values={"episode_count": count}
        )
    if label_file.has_incomplete_line:
        message = f"The last line of {path} is incomplete, and is ignored."
        yield Diagnostic("incomplete_label_line", message, severity="warning", file=path)
