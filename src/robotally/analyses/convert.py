"""Write episodes as a Parquet store, and summarize what was written."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from robotally.analyses.estimate import Estimate, ResultTable
from robotally.episodes.collection import Episodes
from robotally.storage.store.writer import write_store


@dataclass(frozen=True, kw_only=True)
class ConversionSummary(Estimate):
    store: ResultTable  # one row: path, episodes, events, steps, bytes
    dropped_columns: Sequence[str]  # per-step columns that are not signals


def convert_episodes(
    episodes: Episodes, output: str | os.PathLike[str], ray_address: str | None
) -> ConversionSummary:
    """Write `episodes` to the directory `output`, as `write_store` does."""
    size = write_store(episodes, Path(output), ray_address)
    row = {
        "path": os.fspath(output),
        "episodes": len(episodes),
        "events": episodes.events.height,
        "steps": size.step_count,
        "bytes": size.byte_count,
    }
    dropped_columns = {name for source in episodes.sources for name in source.unused_columns}
    return ConversionSummary(
        episodes=episodes,
        store=ResultTable(pl.DataFrame(row), ["path"]),
        dropped_columns=sorted(dropped_columns),
    )
