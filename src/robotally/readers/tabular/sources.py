"""Read files and frames of plain tables, each according to its row kind."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.core.progress import track_progress
from robotally.core.text import format_list
from robotally.episodes.account import Unused
from robotally.episodes.columns import find_column
from robotally.episodes.fields import FILE, IDENTITY, IMPLIED_POLICY, ROW
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.tabular.columns import build_layout
from robotally.readers.tabular.delimited import MAX_IN_MEMORY_BYTES
from robotally.readers.tabular.episode_table import read_episode_table
from robotally.readers.tabular.event_table import read_event_table
from robotally.readers.tabular.fieldtrial import is_fieldtrial_export, read_fieldtrial_export
from robotally.readers.tabular.files import open_tables
from robotally.readers.tabular.row_kind import decide_row_kind
from robotally.readers.tabular.step_files import StepFiles
from robotally.readers.tabular.step_table import read_step_table
from robotally.readers.tabular.table import NotEpisodesError, Table, wrap_read_errors

_MIN_BATCH_FILE_COUNT = 8
_OUTCOME_COLUMNS = {"outcome", "success", "items_moved"}
# Pairs of columns that only robotally's own result tables have.
_RESULT_SIGNATURES = (
    {"runs", "share"},
    {"labelled", "successes"},
    {"kind", "origin"},
    {"rho", "cells"},
    {"analysis", "ready"},
)


def read_tables(inputs: Sequence[Path | Table], options: SourceOptions) -> list[Source]:
    """Return a source for every table in `inputs`; one that is skipped has only `Source.unused`.

    A frame, or a file in `options.named_paths`, must hold episodes. Any other may be skipped.
    """
    sources: list[Source] = []
    step_groups: dict[object, StepFiles] = {}
    pending = dict(enumerate(inputs))
    may_batch = True
    with track_progress("Reading tables", len(inputs)) as advance:
        for index, item in enumerate(inputs):
            advance(1)
            if pending.pop(index, None) is None:
                continue
            if isinstance(item, Path) and any(
                group.add_relative(item) for group in step_groups.values()
            ):
                continue
            is_named = isinstance(item, Table) or item in options.named_paths
            tables = [item] if isinstance(item, Table) else _open_file(item, is_named, options)
            if not tables and isinstance(item, Path):
                sources.append(
                    _build_skipped_source(item, "", "not_a_table", "The file holds no table.")
                )
            new_sources = _read_file_tables(tables, is_named, options, step_groups)
            sources += new_sources
            if may_batch and len(pending) >= _MIN_BATCH_FILE_COUNT and _is_plain(new_sources):
                batch = _read_batch(tables[0], new_sources[0], pending, options)
                sources += batch
                may_batch = bool(batch) or index < _MIN_BATCH_FILE_COUNT
    return [
        *_concatenate_sources(sources),
        *(read_step_table(group, options) for group in step_groups.values()),
    ]


def read_event_sources(item: Path | Table, options: SourceOptions) -> list[Source]:
    """Read the file or frame that the `events` option names."""
    tables = [item] if isinstance(item, Table) else _open_file(item, True, options)
    tables = [table for table in tables if not table.skip_reason] or tables
    layouts = [build_layout(table, _restrict_options(options, table)) for table in tables]
    layouts = [layout for layout in layouts if "kind" in layout.fields] or layouts[:1]
    return [read_event_table(layout, options) for layout in layouts]


def read_label_source(path: Path, options: SourceOptions) -> tuple[Source, SourceOptions]:
    """Read the file that the `labels` option names; also return the options that apply to it."""
    tables = _open_file(path, True, options)
    layouts = (build_layout(table, _restrict_options(options, table)) for table in tables)
    layout = max(layouts, key=lambda candidate: len(candidate.fields))
    own_options = _restrict_options(options, layout.table)
    source = read_episode_table(layout, "episodes", own_options, is_label_sheet=True)
    if not source.episodes.height or not {"episode", "end_s"} & {*source.columns}:
        raise InputError(
            "A label sheet needs rows with an episode id, or with a start and an end time. The "
            f"columns are {format_list(layout.table.headers, 20)}.",
            f"Name the id column with {format_options(map={'episode': Placeholder('COLUMN')})}.",
            path,
            code="missing_column",
        )
    others = tuple(table.worksheet for table in tables if table is not layout.table)
    unused = [Unused("worksheet", str(path), others, "not_label_sheet", "not the label sheet")]
    return replace(source, unused=[*source.unused, *unused * bool(others)]), own_options


def _open_file(path: Path, is_named: bool, options: SourceOptions) -> list[Table]:
    tables = open_tables(path, options)
    if not tables and (is_named or path.suffix.lower() != ".json"):
        remedy = "Pass a sheet, a recording or a dataset."
        raise InputError("The file holds no table.", remedy, path, code="not_a_table")
    return tables


def _read_file_tables(
    tables: Sequence[Table],
    is_named: bool,
    options: SourceOptions,
    step_groups: dict[object, StepFiles],
) -> list[Source]:
    """Read the tables of one file. Step tables are added to `step_groups`, to be read together."""
    sources, errors = [], []
    for table in tables:
        is_result = _is_result_table(table)
        try:
            if table.skip_reason:
                raise NotEpisodesError(table.skip_reason, "", table.path, code="hidden_worksheet")
            source = _read_table(
                table, is_named and len(tables) == 1, options, step_groups, is_result
            )
            sources += (
                [
                    replace(
                        source,
                        is_named=is_named,
                        is_result_table=is_result or source.is_result_table,
                    )
                ]
                if source
                else []
            )
        except InputError as error:
            # A mapped column need not be in every table of a directory or a workbook.
            is_unrelated = (
                error.code == "unknown_column"
                and not _OUTCOME_COLUMNS & {*build_layout(table, SourceOptions()).fields}
                and bool(table.worksheet)
            )
            if not isinstance(error, NotEpisodesError) and not is_result and not is_unrelated:
                raise
            errors.append(error)
            code, cause = (
                ("result_table", "The table holds results, not runs.")
                if is_result
                else (error.code, error.cause)
            )
            sources.append(_build_skipped_source(table.path, table.worksheet, code, cause))
    if is_named and errors and len(errors) == len(tables):
        raise errors[0]
    return _name_policies_by_worksheet(sources, options)


def _read_table(
    table: Table,
    is_named: bool,
    options: SourceOptions,
    step_groups: dict[object, StepFiles],
    is_result: bool,
) -> Source | None:
    if is_fieldtrial_export(table):
        return read_fieldtrial_export(table)
    schema = (table.format, table.decimal_comma, *table.frame.collect_schema().items())
    if schema not in step_groups:
        layout = build_layout(table, options)
        kind, layout = decide_row_kind(layout, options, is_named)
        if is_result and kind in ("steps", "events"):
            cause = "The table holds results, not runs."
            raise NotEpisodesError(cause, "Pass the runs.", table.path, code="result_table")
        if kind == "events":
            return read_event_table(layout, options)
        if kind != "steps":
            return read_episode_table(layout, kind, options)
        step_groups[schema] = StepFiles(layout)
    step_groups[schema].tables.append(table)
    return None


def _is_result_table(table: Table) -> bool:
    """Return whether `table` has the columns of a result that robotally writes."""
    headers = {*table.headers}
    has_interval = any({f"{header}_low", f"{header}_high"} <= headers for header in headers)
    has_metrics = tuple(table.headers[:5]) == IDENTITY and bool(
        {"jerk_mean", "path_length"} & headers
    )
    is_per_episode = "episode" in headers
    has_signature = any(signature <= headers for signature in _RESULT_SIGNATURES)
    return (
        table.is_own_output or has_metrics or has_signature or (has_interval and not is_per_episode)
    )


def _build_skipped_source(path: Path, worksheet: str, code: str, cause: str) -> Source:
    reason = cause[0].lower() + cause[1:].split(". ")[0].rstrip(".")
    unused = Unused(
        "worksheet" if worksheet else "file",
        str(path),
        (worksheet,) * bool(worksheet),
        code,
        reason,
    )
    return Source(path, "", pl.DataFrame(), unused=[unused])


def _restrict_options(options: SourceOptions, table: Table) -> SourceOptions:
    """Return those of `options` that can apply to an auxiliary `table`."""
    mapped = {
        name: columns
        for name, columns in options.map.items()
        if all(find_column(part, table.headers) for part in columns.split(","))
    }
    return SourceOptions(map=mapped, success_means=options.success_means, units=options.units)


def _name_policies_by_worksheet(sources: list[Source], options: SourceOptions) -> list[Source]:
    """Where several worksheets have results, one without a policy column is named by its tab."""
    scored = [s for s in sources if s.episodes.height and _OUTCOME_COLUMNS & {*s.episodes.columns}]
    detailed = [
        s
        for s in scored
        if not names.matches_name(names.SUMMARY, s.episodes.get_column("sheet", default=[""])[0])
        or not s.from_counts
    ]
    if len(detailed) < 2 or "policy" in options.set:
        return sources
    diagnostic = Diagnostic(
        "policy_from_worksheet",
        f"{sources[0].path} names no policy, so each worksheet's name does.",
        file=sources[0].path,
    )
    return [
        replace(
            source,
            episodes=source.episodes.with_columns(
                pl.col("sheet").alias(IMPLIED_POLICY), policy="sheet"
            ),
            diagnostics=[*source.diagnostics, diagnostic],
        )
        if "policy" not in source.episodes.columns and any(source is s for s in detailed)
        else source
        for source in sources
    ]


def _is_plain(sources: Sequence[Source]) -> bool:
    """Return whether `sources` is one table in which each row is an episode with an outcome."""
    if len(sources) != 1 or sources[0].format != "CSV of runs":
        return False
    source, episodes = sources[0], sources[0].episodes
    outcomes = [episodes[name] for name in ("outcome", "success") if name in episodes.columns]
    return (
        source.row_count == episodes.height
        and bool(outcomes)
        and not any(column.has_nulls() for column in outcomes)
        and all(entry.kind == "column" for entry in source.unused)
        and {d.code for d in source.diagnostics} <= {"field_inferred", "column_chosen"}
    )


def _read_batch(
    first: Table, source: Source, pending: dict[int, Path | Table], options: SourceOptions
) -> list[Source]:
    """Read, in one scan, the small `pending` files that have the header of `first`.

    They are removed from `pending`, unless one of them needs to be examined on its own.
    """
    family = first.family
    if family is None or source.decimal_comma or find_column("step", first.headers):
        return []
    relatives = {
        index: path
        for index, path in pending.items()
        if isinstance(path, Path) and path.suffix == first.path.suffix
        and family.includes(path) and path.stat().st_size < MAX_IN_MEMORY_BYTES
    }  # fmt: skip
    if len(relatives) < _MIN_BATCH_FILE_COUNT:
        return []
    paths = list(relatives.values())
    files = {str(path.absolute()): str(path) for path in paths}
    try:
        with wrap_read_errors(first.path):
            rows = family.scan([path.absolute() for path in paths], FILE).collect()
            row_numbers = pl.int_range(pl.len(), dtype=pl.UInt32).over(FILE) + family.first_row
            rows = rows.with_columns(row_numbers.alias(ROW), pl.col(FILE).replace_strict(files))
        table = replace(first, path=paths[0], frame=rows.lazy(), rows=rows, family=None)
        kind, layout = decide_row_kind(build_layout(table, options), options, is_named=False)
        batch = [read_episode_table(layout, kind, options)] if kind == "episodes" else []
    except InputError:
        return []
    if not _is_plain(batch) or batch[0].columns != source.columns:
        return []
    for index in relatives:
        del pending[index]
    unused = [replace(entry, file=str(path)) for path in paths for entry in batch[0].unused]
    return [replace(batch[0], files=paths, unused=unused)]


def _concatenate_sources(sources: Sequence[Source]) -> list[Source]:
    """Merge the sources that have the same columns, so that thousands of files stay fast."""
    groups = defaultdict(list)
    for index, source in enumerate(sources):
        schema = (*source.columns.items(), *source.episodes.schema.items(), source.decimal_comma)
        is_mergeable = (
            _OUTCOME_COLUMNS & {*source.episodes.columns}
            and not source.is_result_table
            and not source.excluded
        )
        groups[(source.format, schema) if is_mergeable else index].append(source)
    return [
        replace(
            group[0],
            episodes=pl.concat([source.episodes for source in group], rechunk=len(group) > 1),
            diagnostics=list(dict.fromkeys(d for source in group for d in source.diagnostics)),
            files=list(dict.fromkeys(file for s in group for file in s.files or [s.path])),
            row_count=sum(source.row_count for source in group),
            unused=[entry for source in group for entry in source.unused],
        )
        for group in groups.values()
    ]
