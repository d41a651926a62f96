"""Aggregate a step table's rows to segments, and the segments to episodes.

A segment is the rows of one episode, in one part, that have one outcome word. For each clock and
constant it has the maximum under the column's own name, and the minimum under `get_min_name`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from robotally.episodes.fields import INDEX, ROW
from robotally.episodes.labels import normalize_label_column
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.cells import build_clock_expression, convert_to_text
from robotally.readers.parsing.outcomes import is_boolean_word, parse_outcome
from robotally.readers.parsing.path_labels import match_path_template
from robotally.readers.tabular.step_files import PART, POSITION
from robotally.readers.tabular.table import TableLog

ROW_COUNT, FIRST, LAST = "_row_count", "_first", "_last"  # FIRST and LAST are POSITIONs
ORIGIN_COUNT = "_origin_count"  # the rows whose clock has the table's first value
SUCCESS_OFFSET = "_success_offset"  # the number of rows that precede the first success
RUNNING_COUNTS = ("items_moved", "assists")
MAX_GAP_STRIDES = 1.5  # a longer gap between two rows skips at least one step

_ACCUMULATED = (*RUNNING_COUNTS, "latency_ms")
# An unknown word has the highest rank, so that it is reported.
_OUTCOME_RANKS = {"failure": 1, "success": 3, None: 4}


@dataclass(frozen=True)
class StepColumns:
    """The roles of a step table's columns, under their field names.

    Attributes:
        keys: They distinguish one episode's rows from another's.
        outcomes: Those of `outcome` and `success` that the table has.
        clocks: Those of `t` and `step` that the table has. The last one orders the rows.
        constants: They may have one value for each episode.
    """

    keys: Sequence[str]
    outcomes: Sequence[str]
    clocks: Sequence[str]
    constants: Sequence[str]


def get_min_name(name: str) -> str:
    """Return the name of the column of minima of `name`."""
    return f"_min {name}"


def aggregate_segments(
    rows: pl.LazyFrame, sample: pl.DataFrame, columns: StepColumns
) -> pl.DataFrame:
    """Return the segments of `rows` in file order, from one streaming pass."""
    values = {name: build_clock_expression(name, sample[name]) for name in columns.clocks}
    for name in columns.constants:
        values[name] = pl.col(name)
        if sample.schema[name] in (pl.Categorical, pl.Enum):
            values[name] = values[name].cast(pl.String)
        if name in _ACCUMULATED:
            values[name] = values[name].cast(pl.Float64, strict=False)
    extras = [values[name].mean().alias("_latency") for name in {"latency_ms"} & {*values}]
    if list(columns.clocks) == ["t"]:
        origin = sample.select(values["t"].min()).item()
        extras.append((values["t"] == pl.lit(origin, pl.Float64)).sum().alias(ORIGIN_COUNT))
    # Categories are grouped faster than text.
    group_names = (*columns.keys, *columns.outcomes)
    texts = pl.col([name for name in group_names if sample.schema[name] == pl.String])
    return (
        rows.with_columns(texts.cast(pl.Categorical))
        .group_by(PART, *group_names)
        .agg(
            pl.len().cast(pl.Int64).alias(ROW_COUNT),
            pl.col(POSITION).min().cast(pl.Int64).alias(FIRST),
            pl.col(POSITION).max().cast(pl.Int64).alias(LAST),
            pl.col(ROW).min(),
            *(value.min().alias(get_min_name(name)) for name, value in values.items()),
            *(value.max().alias(name) for name, value in values.items()),
            *extras,
        )
        .collect()
        .with_columns(texts.cast(pl.String))
        .sort(FIRST)
    )


def assign_episode_indices(
    segments: pl.DataFrame,
    rows: pl.LazyFrame,
    sample: pl.DataFrame,
    columns: StepColumns,
    paths: Sequence[Path],
    options: SourceOptions,
) -> pl.DataFrame:
    """Add INDEX. An episode spans the files of one directory if its clock continues across them."""
    normalized = {f"_key {name}": _normalize_key(segments[name]) for name in columns.keys}
    segments, episode = segments.with_columns(**normalized), [PART, *normalized]
    if len(paths) > 1 and columns.clocks and "episode" in columns.keys:
        template, clock = options.from_path, columns.clocks[-1]
        locations = pl.Series(
            f"{path.absolute().parent} {template and match_path_template(template, path)[0]}"
            for path in paths
        )
        segments = segments.with_columns(
            _location=locations.gather(segments[PART]),
            _start=pl.col(get_min_name(clock)).min().over(episode),
        )
        merged = ["_location", *normalized]
        restarts = pl.col("_start").n_unique().over(merged) < pl.col(PART).n_unique().over(merged)
        stride = (pl.col(clock).max() - pl.col("_start").min()) / (pl.col(ROW_COUNT).sum() - 1)
        segments = segments.with_columns(_stride=stride.over(episode).fill_nan(None))
        has_gap = stride.over(merged) > MAX_GAP_STRIDES * pl.col("_stride").max().over(merged)
        overlaps = stride.over(merged) * MAX_GAP_STRIDES < pl.col("_stride").min().over(merged)
        is_separate = restarts | has_gap | overlaps
        if segments.select((is_separate & ~restarts).any()).item() and _is_sharded(
            rows, build_clock_expression(clock, sample[clock]), columns.keys, locations
        ):
            is_separate = restarts
        segments = segments.with_columns(_separate=pl.when(is_separate).then(PART))
        episode = [*merged, "_separate"]
    first_position = pl.col(FIRST).min().over(episode)
    return segments.with_columns((first_position.rank("dense").cast(pl.Int64) - 1).alias(INDEX))


def aggregate_episodes(
    segments: pl.DataFrame, columns: StepColumns, options: SourceOptions, log: TableLog
) -> tuple[pl.DataFrame, list[str]]:
    """Return one row for each episode, and the `columns.constants` that vary within one."""
    clock = columns.clocks[-1] if columns.clocks else None
    start, end = (
        (pl.col(get_min_name(clock)), pl.col(clock)) if clock else (pl.col(FIRST), pl.col(LAST))
    )
    outcomes = []
    for name in columns.outcomes:
        success_means = options.success_means if name == columns.outcomes[0] else ()
        ranks, is_flag = _rank_outcomes(segments[name], success_means)
        segments = segments.with_columns(
            (ranks if is_flag else ranks * 0 + end).alias(f"_rank {name}")
        )
        deciding = pl.col(f"_rank {name}").arg_max().fill_null(0)
        outcomes.append(pl.col(name).get(deciding))
        ranked = segments.drop_nulls(f"_rank {name}")
        if ranked.n_unique([INDEX, name]) == ranked[INDEX].n_unique():
            continue
        code, rule = (
            ("success_at_any_step", "a success at any step")
            if is_flag
            else ("last_outcome_counts", "the last word")
        )
        log.add_note(code, f"The {name} column changes from step to step: {rule} counts.")
        if is_flag and name == columns.outcomes[-1]:
            share = (start.get(deciding) - start.min()) / (end.max() - start.min())
            outcomes.append(
                (share * (pl.col(ROW_COUNT).sum() - 1)).fill_nan(0).round().alias(SUCCESS_OFFSET)
            )
    timed_row_count = pl.col(ROW_COUNT).filter(pl.col("_latency").is_not_null()).sum()
    mean_latency = ((pl.col("_latency") * pl.col(ROW_COUNT)).sum() / timed_row_count).round(6)
    checked = [name for name in columns.constants if name not in _ACCUMULATED]
    episodes = (
        segments.group_by(INDEX)
        .agg(
            pl.col(PART, ROW, *columns.keys).first(),
            pl.col(ROW_COUNT).sum(),
            *outcomes,
            *(
                (mean_latency if n == "latency_ms" else pl.col(n).max()).alias(n)
                for n in columns.constants
            ),
            *(pl.col(get_min_name(name)).min() for name in checked),
        )
        .sort(INDEX)
    )
    varying = [name for name in checked if (episodes[name] != episodes[get_min_name(name)]).any()]
    return episodes.drop(*varying, *map(get_min_name, checked)), varying


def _is_sharded(
    rows: pl.LazyFrame, clock: pl.Expr, keys: Sequence[str], locations: pl.Series
) -> bool:
    """Return whether each episode's rows, over all parts, have an evenly spaced `clock`.

    That holds for one table whose rows were distributed over files, and not for separate runs.
    """
    location = pl.lit(locations.rank("dense")).gather(pl.col(PART)).alias("_location")
    stride = pl.col("_clock").sort().diff()
    episodes = rows.select(location, *keys, _clock=clock).group_by("_location", *keys)
    evenness = episodes.agg(_is_even=stride.max() < MAX_GAP_STRIDES * stride.min())
    return bool(evenness.select(pl.col("_is_even").all()).collect().item())


def _normalize_key(labels: pl.Series) -> pl.Series:
    if labels.dtype != pl.String:
        return labels
    distinct = labels.unique()
    keys = pl.select(normalize_label_column(pl.lit(distinct))).to_series()
    return labels if keys.n_unique() == len(distinct) else labels.replace(distinct, keys)


def _rank_outcomes(column: pl.Series, success_means: Sequence[str]) -> tuple[pl.Series, bool]:
    """Return the rank of each outcome word, and whether the words are success flags.

    A flag that is set at any step is a success. Of words such as "safety stop", the last counts.
    """
    words = convert_to_text(column)
    outcomes = {word: parse_outcome(word, success_means) for word in words.drop_nulls().unique()}
    ranks = {w: _OUTCOME_RANKS.get(o, 2) for w, o in outcomes.items() if o != "unlabelled"}
    is_flag = column.name == "success" or all(map(is_boolean_word, ranks))
    return words.replace_strict(ranks, default=None, return_dtype=pl.Float64), is_flag
