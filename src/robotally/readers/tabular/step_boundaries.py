"""Check that a step table's labels delimit its episodes."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.episodes.fields import INDEX, ROW
from robotally.readers.parsing.cells import build_clock_expression
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.step_files import PART, POSITION
from robotally.readers.tabular.step_segments import (
    FIRST,
    LAST,
    MAX_GAP_STRIDES,
    ORIGIN_COUNT,
    ROW_COUNT,
    RUNNING_COUNTS,
    StepColumns,
    get_min_name,
)
from robotally.readers.tabular.table import build_ambiguity_error, wrap_read_errors


def build_repeated_step_error(
    header: str, value: float, file: Path | str, row: int, id_headers: Sequence[str] = ()
) -> InputError:
    """Return the error for a step or a time that occurs twice in one episode.

    `id_headers` are columns that would make it unique, if any are known.
    """
    options = {"map": {"episode": ",".join(id_headers) or Placeholder("COLUMN,COLUMN")}}
    return InputError(
        f"{header} is {value:.10g} twice in one episode.",
        "Remove the repeated row. If these are different episodes, name the columns that "
        f"distinguish them with {format_options(**options)}.",
        file,
        row,
        code="repeated_step",
        values={"options": [options] if id_headers else []},
    )


def check_sample(sample: pl.DataFrame, columns: StepColumns, layout: Layout) -> None:
    """Check that, in the first rows, no step repeats and no running count falls."""
    keys, clock, path = columns.keys, columns.clocks[-1], layout.table.path
    rows = sample.with_columns(build_clock_expression(clock, sample[clock])).drop_nulls(clock)
    repeated = rows.filter(~pl.struct(*keys, clock).is_first_distinct())
    if repeated.height:
        id_headers = next(
            (
                [header, *layout.id_headers]
                for header in layout.table.headers
                if (name := layout.get_column_name(header)) in rows.columns
                and name not in (*keys, *columns.clocks, *columns.outcomes)
                and not rows[name].dtype.is_nested()
                and 2 * rows[name].n_unique() <= rows.height
                and rows.n_unique([*keys, name, clock]) == rows.height
            ),
            [],
        )
        raise build_repeated_step_error(
            layout.fields[clock], repeated[clock][0], path, repeated[ROW][0], id_headers
        )
    for name in (name for name in RUNNING_COUNTS if name in rows.columns):
        change = build_clock_expression(name, rows[name]).forward_fill().diff()
        falls = rows.sort(clock).filter((change.over(keys) if keys else change) < 0)
        if falls.height:
            remedy = "Give the running count, or the total on each episode's last row."
            cause = f"{name} falls within an episode."
            raise InputError(cause, remedy, path, falls[ROW][0], code="decreasing_count")


def check_segments(
    segments: pl.DataFrame, columns: StepColumns, layout: Layout, paths: Sequence[Path]
) -> None:
    """Reject several episodes under one label, and one episode under several labels."""
    keys, clock = columns.keys, columns.clocks[-1]
    start = get_min_name(clock)
    counts = [name for name in (ROW_COUNT, ORIGIN_COUNT) if name in segments.columns]
    episodes = (
        segments.group_by(INDEX)
        .agg(
            pl.col(PART, ROW, *keys).first(),
            pl.sum(*counts),
            pl.min(FIRST, start),
            pl.max(LAST, clock),
        )
        .sort(INDEX)
    )
    span, row_count = pl.col(clock) - pl.col(start), pl.col(ROW_COUNT)
    repeats = (
        pl.col(ORIGIN_COUNT) > 1
        if clock == "t"
        else (row_count > span + 1) & (span == span.floor())
    )
    if (repeated := episodes.filter(repeats)).height:
        first = repeated.row(0, named=True)
        raise build_repeated_step_error(
            layout.fields[clock], first[start], paths[first[PART]], first[ROW]
        )
    if "episode" not in keys:
        return
    stride = (span / (row_count - 1)).fill_nan(None)
    gap = pl.col(start) - pl.col(clock).shift()
    continued = episodes.filter(
        *(pl.col(name) == pl.col(name).shift() for name in ("episode", PART)),
        pl.col(FIRST) == pl.col(LAST).shift() + 1,
        gap > 0,
        gap <= MAX_GAP_STRIDES * pl.coalesce(stride.shift(), stride),
    )
    if continued.height:
        after = continued.row(0, named=True)
        before = episodes.row(after[INDEX] - 1, named=True)
        name = next((key for key in keys if before[key] != after[key]), "episode")
        cause = (
            f"{name} changes from {before[name]!r} to {after[name]!r} while episode "
            f"{after['episode']!r} continues. Give each episode one value."
        )
        code, location = "label_changes_within_episode", (paths[after[PART]], after[ROW])
        if name not in layout.fields:
            raise InputError(cause, "", *location, code=code)
        raise build_ambiguity_error(
            cause, [("ignoring the column", {"map": {name: ""}})], code, *location
        )


def check_resumed_ids(
    rows: pl.LazyFrame,
    sample: pl.DataFrame,
    segments: pl.DataFrame,
    columns: StepColumns,
    paths: Sequence[Path],
) -> None:
    """Reject an id that returns after other episodes, as when a second pass is appended.

    Parallel environments may also write blocks of rows in turn, but their clocks have no gap.
    """
    keys = [PART, *columns.keys]
    extents = segments.group_by(INDEX, PART).agg(pl.sum(ROW_COUNT), pl.min(FIRST), pl.max(LAST))
    is_contiguous = (extents[LAST] - extents[FIRST] + 1 == extents[ROW_COUNT]).all()
    if is_contiguous or "episode" not in keys:
        return
    if 4 * len(sample.select(columns.keys).hash_rows().rle()) > sample.height:
        return  # shuffled or interleaved rows form no blocks
    clock = (
        build_clock_expression(columns.clocks[-1], sample[columns.clocks[-1]])
        if columns.clocks
        else pl.col(POSITION)
    )
    with wrap_read_errors(paths[0]):
        blocks = (
            rows.group_by(pl.struct(keys).rle_id().alias("_block"))
            .agg(pl.col(*keys, POSITION).first(), _start=clock.min(), _end=clock.max())
            .collect()
            .sort("_start")
        )
    span = pl.col("_end") - pl.col("_start")
    gap = pl.col("_start") - pl.col("_end").shift().over(keys)
    is_resumed = (gap < 0) | (gap > span.max().over(keys)) if columns.clocks else gap.is_not_null()
    if (resumed := blocks.filter(is_resumed, span.max().over(keys) > 0)).height:
        first = resumed.row(0, named=True)
        offset = segments.filter(pl.col(PART) == first[PART]).row(0, named=True)
        raise InputError(
            f"Episode {first['episode']!r} appears again after other episodes, and does not "
            "continue its earlier rows.",
            "If this is a second pass, save it as a file of its own, or add a column named run.",
            paths[first[PART]],
            first[POSITION] - offset[FIRST] + offset[ROW],
            code="reused_episode_id",
        )
