"""Read a table in which each row is a step. This finds its episodes; `step_stream` streams rows."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from robotally.core.errors import InputError
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.fields import DECIDING_STEP, FIELDS, FILE, INDEX, ROW, WORKSHEET
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.parsing.signals import TwoArmsError, format_coordinates
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.step_boundaries import (
    check_resumed_ids,
    check_sample,
    check_segments,
)
from robotally.readers.tabular.step_files import PART, POSITION, StepFiles
from robotally.readers.tabular.step_ids import assign_step_id, build_id_error
from robotally.readers.tabular.step_segments import (
    FIRST,
    LAST,
    ROW_COUNT,
    SUCCESS_OFFSET,
    StepColumns,
    aggregate_episodes,
    aggregate_segments,
    assign_episode_indices,
)
from robotally.readers.tabular.step_stream import StepStream
from robotally.readers.tabular.step_units import find_clock_scale, find_signal_units
from robotally.readers.tabular.table import TableLog, build_ambiguity_error, wrap_read_errors

_CONSTANT_DTYPES = (pl.String, pl.Boolean, pl.Categorical, pl.Enum)


def read_step_table(files: StepFiles, options: SourceOptions) -> Source:
    """Return the episodes in `files`. One episode may span several of the files."""
    paths, log = files.paths, TableLog(files.layout.table)
    layout = _prepare_layout(files.layout, options, log)
    signal_headers = {c.column for coordinates in layout.signals.values() for c in coordinates}
    selection = layout.build_selection([h for h in layout.table.headers if h not in signal_headers])
    sample = layout.sample.select(*selection, ROW)
    columns = _assign_roles(sample.drop(ROW), layout)

    frame = files.scan_rows()
    frame = frame.filter(_select_data_rows(layout)) if layout.table.is_text else frame
    rows = frame.with_row_index(POSITION).select(*selection, PART, ROW, POSITION)
    try:
        with wrap_read_errors(paths[0]):
            segments = aggregate_segments(rows, sample, columns)
    except InputError:
        files.check_each_part()
        raise
    if segments.is_empty():
        raise InputError("The table has a header and no rows.", "", paths[0], code="no_episodes")
    row_offsets = files.compute_row_offsets(segments.group_by(PART).agg(pl.min(ROW)))
    segments = segments.with_columns(pl.col(ROW) - pl.Series(row_offsets).gather(segments[PART]))
    segments = assign_episode_indices(segments, rows, sample, columns, paths, options)
    if columns.clocks:
        check_sample(sample, columns, layout)
        check_segments(segments, columns, layout, paths)
    elif layout.signals:
        message = f"{paths[0]} has no time or step column, so its rows are taken in file order."
        log.add_note("rows_in_file_order", message)
    check_resumed_ids(rows, sample, segments, columns, paths)
    episodes, varying = aggregate_episodes(segments, columns, options, log)
    if "episode" not in (*columns.keys, *options.map):
        for name in varying:
            if name in layout.table.headers and names.matches_name(names.IDENTIFIER, name):
                raise build_id_error(name, layout)
    scale = find_clock_scale(segments, layout, options, log) if "t" in columns.clocks else None

    headers = dict(layout.fields) | {n: format_coordinates(c) for n, c in layout.signals.items()}
    if layout.id_parts:
        headers["episode"] = ",".join(layout.id_parts)
    used = {*episodes.columns, *columns.clocks}
    unused = [
        h
        for h in layout.table.headers
        if h not in (*signal_headers, *layout.id_parts) and layout.get_column_name(h) not in used
    ]
    for is_field in (True, False):
        selected = [h for h in unused if (layout.get_column_name(h) in FIELDS) == is_field]
        reason = "changes within an episode" + ("" if is_field else ", and is not a known signal")
        log.add_unused("column", selected, "varying_column", reason, is_reported=is_field)
    log.add_unused(
        "row", layout.table.title_rows, "title_row", "above the header", is_reported=False
    )
    stream = StepStream(
        frame, layout, paths, row_offsets, columns.keys,
        segments.select(*columns.keys, PART, INDEX, ROW_COUNT, FIRST, LAST), scale,
    )  # fmt: skip
    return Source(
        path=paths[0],
        format=f"{layout.table.format} of steps",
        episodes=_add_step_counts(
            _add_locations(episodes, files), options, has_clock=scale is not None
        ),
        trajectories=stream.iter_batches,
        signals=list(layout.signals) or (["ee", "joints"] if layout.signal_error else []),
        has_clock=scale is not None,
        units=find_signal_units(layout),
        columns=headers,
        unused_columns={h: layout.widths[h] or 1 for h in unused if h in layout.widths},
        diagnostics=log.diagnostics,
        files=list(dict.fromkeys(paths)),
        is_spreadsheet=True,
        decimal_comma=layout.table.decimal_comma,
        row_kind="steps",
        is_named=paths[0] in options.named_paths,
        row_count=int(segments[ROW_COUNT].sum()),
        unused=log.unused,
    )


def _prepare_layout(layout: Layout, options: SourceOptions, log: TableLog) -> Layout:
    if layout.signal_error is not None and not isinstance(layout.signal_error, TwoArmsError):
        raise layout.signal_error
    fields = dict(layout.fields)
    duration = normalize_column_name(fields.get("duration_s", "duration"))
    if "duration_s" not in options.map and duration not in ("duration", "duration_s"):
        del fields["duration_s"]  # a clock, the length of one step, or wall time
    sample = (
        layout.sample.filter(_select_data_rows(layout)) if layout.table.is_text else layout.sample
    )
    signal_error = layout.signal_error or _find_gripper_among_joints(layout, options)
    layout = replace(layout, fields=fields, sample=sample, signal_error=signal_error)
    return assign_step_id(layout.restrict_fields("steps", log), options, log)


def _find_gripper_among_joints(layout: Layout, options: SourceOptions) -> InputError | None:
    """A seven-joint arm's vector often ends with its gripper, which would count as arm motion."""
    joints = layout.signals.get("joints", [])
    if "joints" in options.map or len(joints) not in (8, 9) or joints[0].element is None:
        return None
    name, hand = joints[0].column, "fingers" if len(joints) == 9 else "gripper"
    return build_ambiguity_error(
        f"{name} has {len(joints)} values, and the last may be the gripper's.",
        [
            ("seven arm joints", {"map": {"joints": f"{name}[0:7]", hand: f"{name}[7:]"}}),
            ("arm joints only", {"map": {"joints": name}}),
        ],
        "ambiguous_joints",
        layout.table.path,
    )


def _select_data_rows(layout: Layout) -> pl.Expr:
    """Select the rows that are neither blank nor the header of a file that was appended."""
    headers = layout.table.headers[:2]
    headers = list(
        dict.fromkeys([*headers, *(h for h in layout.fields.values() if h not in headers)])
    )[:3]
    is_filled = pl.any_horizontal(pl.col(header).str.contains(r"\S") for header in headers)
    return is_filled & pl.any_horizontal(pl.col(header).ne_missing(header) for header in headers)


def _assign_roles(sample: pl.DataFrame, layout: Layout) -> StepColumns:
    headers = [header for header in layout.key_headers if header not in layout.id_parts]
    keys = ["episode"] * bool(layout.id_parts) + [layout.get_column_name(h) for h in headers]
    outcomes = [name for name in ("outcome", "success") if name in layout.fields]
    clocks = [name for name in ("t", "step") if name in layout.fields]
    others = [
        column.name
        for column in sample
        if column.name not in (*keys, *outcomes, *clocks)
        and (column.dtype.is_numeric() or column.dtype in _CONSTANT_DTYPES)
    ]
    return StepColumns(
        list(dict.fromkeys(keys)), outcomes, clocks, _list_constants(sample, others, keys)
    )


def _list_constants(
    sample: pl.DataFrame, candidates: Sequence[str], keys: Sequence[str]
) -> list[str]:
    """Return the fields, and the other `candidates` that are constant within sampled episodes."""
    if not candidates:
        return []
    counts = pl.col(candidates).drop_nulls().n_unique()
    max_counts = sample.select(counts.over({*keys}).max() if keys else counts).row(0, named=True)
    return [name for name in candidates if name in FIELDS or max_counts[name] == 1]


def _add_locations(episodes: pl.DataFrame, files: StepFiles) -> pl.DataFrame:
    parts = episodes[PART]
    episodes = episodes.with_columns(pl.Series(FILE, map(str, files.paths)).gather(parts))
    if any(worksheets := [table.worksheet for table in files.tables]):
        column = pl.Series(WORKSHEET, [*worksheets, *[""] * len(files.relatives)])
        episodes = episodes.with_columns(column.gather(parts))
    if "episode" not in episodes.columns:
        episodes = episodes.with_columns(episode=pl.Series(files.names).gather(parts))
    return episodes.drop(PART, INDEX)


def _add_step_counts(
    episodes: pl.DataFrame, options: SourceOptions, has_clock: bool
) -> pl.DataFrame:
    """Add `steps` and DECIDING_STEP. With a clock, the first row precedes the first action."""
    stated = pl.lit(options.set.get("initial_row"), pl.String)
    if "initial_row" in episodes.columns:
        stated = stated.fill_null(pl.col("initial_row").cast(pl.String))
    words = episodes.with_columns(_stated=stated)["_stated"]
    flags = {word: int(parse_outcome(word) == "success") for word in words.drop_nulls().unique()}
    initial_rows = words.replace_strict(flags, default=int(has_clock), return_dtype=pl.Int64)
    if "steps" not in episodes.columns:
        episodes = episodes.with_columns(steps=pl.col(ROW_COUNT) - initial_rows)
    if SUCCESS_OFFSET in episodes.columns:
        step = pl.col(SUCCESS_OFFSET).cast(pl.Int64, strict=False) + 1 - initial_rows
        episodes = episodes.with_columns(step.alias(DECIDING_STEP))
    return episodes.drop(ROW_COUNT, SUCCESS_OFFSET, strict=False)
