"""Write a Parquet store atomically."""

import secrets
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output
from robotally.core.options import format_option_name
from robotally.core.progress import track_progress
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, INDEX, KEY, RATE_SOURCE_OPTION, SOURCE
from robotally.episodes.source import Source
from robotally.storage.store.manifest import read_manifest, write_manifest
from robotally.storage.store.schema import (
    EPISODE_INDEX,
    FORMAT_PREFIX,
    INPUT_NUMBER,
    STORE_VERSION,
    STORED_RATE_OPTION_BY_VERSION,
    Manifest,
    StepFile,
    StoredDiagnostic,
    StoredExclusion,
    StoredFile,
    StoredSource,
)
from robotally.storage.store.step_tables import (
    encode_parquet,
    encode_step_tables,
    iter_step_tables,
)
from robotally_client.recording.log_format import STORE_MANIFEST_NAME


class StoreSize(NamedTuple):
    step_count: int  # rows of all step files
    byte_count: int  # of all Parquet files


def write_store(episodes: Episodes, directory: Path, ray_address: str | None = None) -> StoreSize:
    """Write `episodes` as a store. On failure, `directory` is unchanged.

    Args:
        episodes: The episodes to store.
        directory: A new or empty directory, or an existing store that is not an input.
        ray_address: The Ray cluster on which to encode the steps, if any.

    Raises:
        InputError: `directory` holds other files, or cannot be written.
    """
    directory = directory.resolve()
    _check_replaceable(directory, episodes.files)
    backup = directory.with_name(f".robotally-{secrets.token_hex(4)}")
    try:
        with open_atomic_output(directory) as temporary_directory:
            temporary_directory.mkdir()
            size = _write_files(episodes, temporary_directory, ray_address)
            if directory.exists():
                _check_replaceable(directory, episodes.files)  # it may have changed meanwhile
                directory.rename(backup)
    finally:
        if backup.exists() and not directory.exists():
            backup.rename(directory)
    shutil.rmtree(backup, ignore_errors=True)
    return size


def _check_replaceable(directory: Path, input_files: Sequence[Path]) -> None:
    if not directory.exists():
        return
    remedy = f"Choose a new or empty directory for {format_option_name('output')}."
    if any(path.resolve().is_relative_to(directory) for path in input_files):
        cause = "The output is an input, or contains one."
        raise InputError(cause, remedy, directory, code="output_is_input")
    if not directory.is_dir():
        cause = "The output is a file, but a store is a directory."
        raise InputError(cause, remedy, directory, code="output_is_file")
    foreign_names = {path.name for path in directory.iterdir()}
    if STORE_MANIFEST_NAME in foreign_names:
        store_names = {file.name for file in read_manifest(directory).files}
        foreign_names -= {STORE_MANIFEST_NAME, *store_names}
    if foreign_names:
        cause = f"The output directory contains {format_list(sorted(foreign_names), 3)}."
        raise InputError(cause, remedy, directory, code="output_not_empty")
    if directory.samefile(Path.cwd()):
        cause = "The output is the working directory."
        raise InputError(
            cause, "Choose a subdirectory.", directory, code="output_is_working_directory"
        )


def _write_files(episodes: Episodes, directory: Path, ray_address: str | None) -> StoreSize:
    episodes = replace(episodes, table=episodes.table.sort(SOURCE, INDEX))
    episode_counts = episodes.table.group_by(SOURCE, maintain_order=True).len().rows()
    sources = {
        index: _describe_source(episodes.sources[index], count) for index, count in episode_counts
    }
    step_count = _write_step_files(episodes, sources, directory, ray_address)
    manifest = Manifest(
        version=STORE_VERSION,
        episode_file=_write_table(directory / "episodes.parquet", _build_episode_table(episodes)),
        event_file=_write_table(directory / "events.parquet", _build_event_table(episodes)),
        sources=list(sources.values()),
        exclusions=[
            StoredExclusion(reason.code, reason.description, count)
            for reason, count in episodes.excluded.items()
        ],
        diagnostics=[_describe_diagnostic(diagnostic) for diagnostic in episodes.diagnostics],
    )
    write_manifest(directory, manifest)
    return StoreSize(step_count, sum(file.size for file in manifest.files))


def _write_step_files(
    episodes: Episodes,
    sources: Mapping[int, StoredSource],
    directory: Path,
    ray_address: str | None,
) -> int:
    """Write the step files, append each to its entry in `sources`, and return the row count."""
    row_count = 0
    with track_progress("Converting", len(episodes)) as advance:
        encoded_tables = encode_step_tables(iter_step_tables(episodes), ray_address)
        for number, (table, content) in enumerate(encoded_tables):
            name = f"steps-{number:05}.parquet"
            size = (directory / name).write_bytes(content)
            index = table.frame[EPISODE_INDEX].to_numpy()
            sources[table.source_index].step_files.append(
                StepFile(name, size, int(index.min()), int(index.max()), table.widths, table.clocks)
            )
            row_count += len(index)
            advance(1 + int((index[1:] != index[:-1]).sum()))
    return row_count


def _build_episode_table(episodes: Episodes) -> pl.DataFrame:
    table = episodes.table
    stored_rate_option = STORED_RATE_OPTION_BY_VERSION[STORE_VERSION]
    return table.select(
        *(table[name] for name in table.columns if not name.startswith("_")),
        # Signals with unknown units are comparable only within one original file.
        pl.col(FILE).rank("dense").alias(INPUT_NUMBER),
    ).with_columns(pl.col("rate_source").replace(RATE_SOURCE_OPTION, stored_rate_option))


def _build_event_table(episodes: Episodes) -> pl.DataFrame:
    index = pl.int_range(pl.len(), dtype=pl.Int32).alias(EPISODE_INDEX)
    columns = [EPISODE_INDEX, "time_s", "kind"]
    events = episodes.events.join(episodes.table.select(KEY, index), on=KEY)
    return events.select(columns).sort(columns)


def _write_table(path: Path, table: pl.DataFrame) -> StoredFile:
    return StoredFile(path.name, path.write_bytes(encode_parquet(table)))


def _describe_source(source: Source, episode_count: int) -> StoredSource:
    return StoredSource(
        episode_count=episode_count,
        step_files=[],
        format=source.format.removeprefix(FORMAT_PREFIX),
        units=dict(source.units),
        columns=dict(source.columns),
        from_counts=source.from_counts,
    )


def _describe_diagnostic(diagnostic: Diagnostic) -> StoredDiagnostic:
    return StoredDiagnostic(
        code=diagnostic.code,
        message=diagnostic.message,
        severity=diagnostic.severity,
        values=dict(diagnostic.values),
        file=None if diagnostic.file is None else str(diagnostic.file),
        row=diagnostic.row,
    )
