"""Read a Parquet store."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.episodes.batch import Batch, Ints, Signal
from robotally.episodes.fields import FILE, INDEX, RATE_SOURCE_OPTION
from robotally.episodes.source import Source
from robotally.storage.store.manifest import read_manifest
from robotally.storage.store.schema import (
    EPISODE_INDEX,
    FORMAT_PREFIX,
    INPUT_NUMBER,
    STORED_RATE_OPTION_BY_VERSION,
    Manifest,
    StoredFile,
    StoredSource,
    get_step_columns,
)
from robotally_client.recording.log_format import STORE_MANIFEST_NAME, create_corruption_error


def read_store(directory: Path) -> list[Source]:
    """Read the store in `directory`, as one source for each source that was converted.

    The first source carries the stored exclusions and diagnostics. Step files are read lazily.

    Raises:
        InputError: A file is missing or corrupt, or the version is unsupported.
    """
    manifest = read_manifest(directory)
    manifest_path = directory / STORE_MANIFEST_NAME
    for file in manifest.files:
        _check_file_size(directory / file.name, file.size)
    episodes = _read_episode_table(directory, manifest)
    events = _read_parquet(directory, manifest.event_file, [EPISODE_INDEX, "time_s", "kind"])
    row_offsets = list(accumulate((source.episode_count for source in manifest.sources), initial=0))
    if row_offsets[-1] != episodes.height:
        detail = f"it lists {row_offsets[-1]:,} episodes, and the store has {episodes.height:,}"
        raise create_corruption_error(manifest_path, detail)
    event_offsets = events[EPISODE_INDEX].search_sorted(pl.Series(row_offsets), "left").to_list()
    sources = [
        _build_source(
            directory,
            stored_source,
            row_offsets[index],
            episodes,
            events[event_offsets[index] : event_offsets[index + 1]],
        )
        for index, stored_source in enumerate(manifest.sources)
    ]
    sources[0] = replace(
        sources[0],
        excluded={
            ExclusionReason(exclusion.code, exclusion.description): exclusion.count
            for exclusion in manifest.exclusions
        },
        diagnostics=[Diagnostic(**msgspec.structs.asdict(item)) for item in manifest.diagnostics],
        files=[*(directory / file.name for file in manifest.files), manifest_path],
    )
    return sources


def _check_file_size(path: Path, expected_size: int) -> None:
    if not path.is_file():
        raise create_corruption_error(path, "it is missing")
    if (size := path.stat().st_size) != expected_size:
        raise create_corruption_error(path, f"it has {size:,} bytes instead of {expected_size:,}")


def _read_episode_table(directory: Path, manifest: Manifest) -> pl.DataFrame:
    episodes = _read_parquet(directory, manifest.episode_file)
    if "rate_source" in episodes.columns:
        stored_value = STORED_RATE_OPTION_BY_VERSION[manifest.version]
        episodes = episodes.with_columns(
            pl.col("rate_source").replace(stored_value, RATE_SOURCE_OPTION)
        )
    # Episodes from different original files keep distinct `FILE` values.
    if INPUT_NUMBER in episodes.columns and episodes[INPUT_NUMBER].n_unique() > 1:
        file_label = pl.format("{} (input {})", pl.lit(str(directory)), INPUT_NUMBER)
        episodes = episodes.with_columns(file_label.alias(FILE))
    return episodes.drop(INPUT_NUMBER, strict=False)


def _build_source(
    directory: Path,
    stored_source: StoredSource,
    row_offset: int,
    episodes: pl.DataFrame,
    events: pl.DataFrame,
) -> Source:
    step_files = stored_source.step_files
    index = (pl.col(EPISODE_INDEX) - row_offset).alias(INDEX)
    iter_batches = partial(_iter_batches, directory, stored_source, row_offset)
    return Source(
        path=directory,
        format=FORMAT_PREFIX + stored_source.format,
        episodes=episodes.slice(row_offset, stored_source.episode_count),
        events=events.select(index, "time_s", "kind") if events.height else None,
        trajectories=iter_batches if step_files else None,
        signals={signal for file in step_files for signal in file.widths},
        has_clock=any("t" in file.clocks for file in step_files),
        units=stored_source.units,
        columns=stored_source.columns,
        files=[directory / STORE_MANIFEST_NAME],
        policy_directory=directory,
        from_counts=stored_source.from_counts,
    )


def _iter_batches(
    directory: Path,
    stored_source: StoredSource,
    row_offset: int,
    rows: Ints,
    signals: Collection[Signal],
) -> Iterator[Batch]:
    """Yield one batch for each step file whose index range contains one of the sorted `rows`."""
    requested_indices = rows + row_offset
    for file in stored_source.step_files:
        start = np.searchsorted(requested_indices, file.min_episode_index)
        if start == np.searchsorted(requested_indices, file.max_episode_index, "right"):
            continue
        columns_by_signal = {
            signal: get_step_columns(signal, width)
            for signal, width in file.widths.items()
            if signal in signals
        }
        column_names = [EPISODE_INDEX, *file.clocks, *chain(*columns_by_signal.values())]
        frame = _read_parquet(directory, file, column_names)
        run_lengths = frame[EPISODE_INDEX].rle().struct.unnest()
        index = run_lengths["value"].fill_null(-1).to_numpy().astype(np.int64) - row_offset
        if not np.all((index >= 0) & (index < stored_source.episode_count)):
            detail = f"its {EPISODE_INDEX} is out of range"
            raise create_corruption_error(directory / file.name, detail)
        yield Batch(
            index=index,
            offsets=np.concatenate([[0], np.cumsum(run_lengths["len"].to_numpy(), dtype=np.int64)]),
            signals={
                signal: [frame[name].to_numpy() for name in names]
                for signal, names in columns_by_signal.items()
            },
            t=frame["t"].to_numpy() if "t" in file.clocks else None,
            step=frame["step"].to_numpy() if "step" in file.clocks else None,
        )


def _read_parquet(
    directory: Path, file: StoredFile, columns: list[str] | None = None
) -> pl.DataFrame:
    path = directory / file.name
    try:
        return pl.read_parquet(path, columns=columns, glob=False)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise create_corruption_error(path, str(error).splitlines()[0].rstrip(".")) from error
