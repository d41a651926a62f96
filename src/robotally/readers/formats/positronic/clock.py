"""The time column of a signal file, and episode durations."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
import polars.selectors as cs

from robotally.readers.formats._datasets.parquet import PATH, run_query
from robotally.readers.formats.positronic.recordings import Recording

# Newer files have several timelines, in Positronic's order of precedence. Older files have
# `timestamp`, or `ts_ns` in a camera's frame index.
_TIME_COLUMNS = ("ts.harness.world", "ts.received.world", "ts.recorded", "timestamp", "ts_ns")
TIME_NS = pl.coalesce(*(cs.by_name(n, require_all=False) for n in _TIME_COLUMNS)).cast(pl.Int64)


def resolve_durations(recordings: Sequence[Recording]) -> list[object]:
    """Return `eval.duration`, else `duration_ns`, else the signals' latest end - latest start."""
    durations = [r.static.get("eval.duration") or r.duration_s for r in recordings]
    rows_by_signal: dict[str, dict[str, int]] = {}
    for row, recording in enumerate(recordings):
        for name in recording.parquet_names if durations[row] is None else []:
            rows_by_signal.setdefault(name, {})[str(recording.directory / name)] = row
    bounds: dict[int, tuple[int, int]] = {}
    for rows in rows_by_signal.values():
        for file, start, end in run_query(list(map(Path, rows)), _query_bounds).iter_rows():
            latest_start, latest_end = bounds.get(rows[file], (start, end))
            bounds[rows[file]] = max(start, latest_start), max(end, latest_end)
    for row, (start, end) in bounds.items():
        durations[row] = (end - start) / 1e9
    return durations


def _query_bounds(scan: pl.LazyFrame) -> pl.LazyFrame:
    if not set(_TIME_COLUMNS) & set(scan.collect_schema()):  # the signal has a custom timeline
        return pl.LazyFrame(schema={PATH: pl.String, "start": pl.Int64, "end": pl.Int64})
    return scan.group_by(PATH).agg(start=TIME_NS.min(), end=TIME_NS.max()).drop_nulls()
