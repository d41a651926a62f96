"""Apply the options to one source's episode table, and convert each field to its type."""

from functools import cache
from pathlib import Path

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.parallel.threads import map_columns
from robotally.core.text import format_list
from robotally.episodes.batch import SIGNALS
from robotally.episodes.columns import find_column
from robotally.episodes.fields import (
    FIELDS,
    FIELDS_BY_NAME,
    FILE,
    IMPLIED_POLICY,
    INDEX,
    ROW,
    Field,
)
from robotally.episodes.source import Source
from robotally.episodes.units import SECONDS_PER_UNIT
from robotally.readers.options import MIN_RATE_HZ, SourceOptions
from robotally.readers.parsing.cells import (
    build_error_factory,
    convert_to_text,
    find_first_true,
    parse_order,
    validate_time_unit,
)
from robotally.readers.parsing.headers import extract_time_unit, resolve_field_name
from robotally.readers.parsing.outcome_columns import parse_outcome_column, resolve_outcomes
from robotally.readers.parsing.path_labels import match_path_template, parse_partition_labels
from robotally.readers.parsing.values import parse_durations, parse_numbers

DIRECTORY = "_directory"  # names the policy if nothing else does

_MAX_VALUE = 1e12
_OUTCOME_COLUMNS = ("success", "outcome", "outcome_word")


def convert_episodes(source: Source, options: SourceOptions) -> pl.DataFrame:
    """Return the episodes of `source`, with only the fields that it or `options` give.

    Optional numeric fields stay text here, since `convert_optional_fields` needs all sources.
    """
    table = source.episodes.with_row_index(INDEX)
    file = pl.col(FILE).cast(pl.String) if FILE in table.columns else pl.lit(str(source.path))
    row = pl.col(ROW) if ROW in table.columns else pl.lit(None)
    table = table.with_columns(row.cast(pl.Int64).alias(ROW), file.alias(FILE))
    table = _add_path_labels(_apply_mapping(table, source, options), source, options)
    if "success" in options.set or "outcome" in options.set:
        table = table.drop(_OUTCOME_COLUMNS, strict=False)
    table = table.with_columns(pl.lit(value).alias(name) for name, value in options.set.items())
    table = resolve_outcomes(table, options.success_means)
    nested = [
        n
        for n, dtype in table.schema.items()
        if dtype.is_nested() or dtype in (pl.Binary, pl.Object)
    ]
    for name in nested:
        if name in FIELDS:
            raise build_error_factory(table, name)(
                0, "holds lists.", "Map another column.", "invalid_column_type"
            )
    columns = [
        table[n] for n in table.columns if n not in (*nested, *_OUTCOME_COLUMNS) and n[0] != "_"
    ]
    converted = map_columns(
        lambda c: _convert_column(c, table, source, options), columns, table.height
    )
    words = [pl.col("outcome_word").cast(pl.String)] if "outcome_word" in table.columns else []
    return table.drop(nested).with_columns(*words, *converted)


def convert_optional_fields(table: pl.DataFrame) -> pl.DataFrame:
    """Convert `score` and the other optional numeric fields, unless a value is not a number."""
    for field in FIELDS_BY_NAME.values():
        if field.optional and field.dtype != pl.String and field.name in table.columns:
            text = table[field.name]
            numbers = text.cast(pl.Float64, strict=False)
            is_valid = numbers.is_finite() & (numbers.abs() < _MAX_VALUE)
            if field.dtype == pl.Int64:
                is_valid &= numbers == numbers.floor()
            if is_valid.sum() == text.count():
                table = table.with_columns(numbers.cast(field.dtype))
    return table


def _apply_mapping(table: pl.DataFrame, source: Source, options: SourceOptions) -> pl.DataFrame:
    """Apply the entries of `options.map` that the reader did not apply."""
    original = table
    for name, header in options.map.items():
        is_applied = (
            name in source.columns and find_column(header, [source.columns[name]]) is not None
        )
        if is_applied or (name not in FIELDS_BY_NAME and name != "success"):
            continue
        if name in ("success", "outcome"):
            table = table.drop(_OUTCOME_COLUMNS, strict=False)
        if not header:
            table = table if name == "episode" else table.drop(name, strict=False)
            continue
        columns = [column for column in original.columns if not column.startswith("_")]
        if (column := find_column(header, columns)) is None:
            raise InputError(
                f"{format_option_name('map')} names {header!r} for {name}, which is not a column of"
                " this source.",
                f"Its columns are {format_list(columns, 30)}.",
                source.path,
                code="unknown_column",
                values={"field": name, "column": header},
            )
        table = table.with_columns(original[column].alias(name))
    return table


def _add_path_labels(table: pl.DataFrame, source: Source, options: SourceOptions) -> pl.DataFrame:
    """Add DIRECTORY, and the labels of Hive-style directories and of `options.from_path`."""
    rows = []
    is_dataset = source.path.is_dir()
    get_partitions, resolve_path = cache(parse_partition_labels), cache(Path.resolve)
    for (file,) in table.select(pl.col(FILE).unique()).iter_rows():
        path = source.path if is_dataset else Path(file)
        partitions = get_partitions(path.absolute().parent)
        labels = {resolve_field_name(name): value for name, value in partitions.items()}
        labels = {name: value for name, value in labels.items() if name not in table.columns}
        directory = source.policy_directory or (
            path if is_dataset else path.absolute().parents[len(partitions)]
        )
        if source.format.startswith("frame"):
            directory = Path("/", path)  # two frames are two policies
        if options.from_path:
            matched_path = path if source.policy_directory is None or is_dataset else source.path
            matched, parent = match_path_template(options.from_path, matched_path)
            labels |= {resolve_field_name(name): value for name, value in matched.items()}
            directory = min(directory.absolute(), parent, key=lambda p: len(p.parts))
        labels = {name: value for name, value in labels.items() if name not in SIGNALS}
        rows.append({**labels, FILE: file, DIRECTORY: str(resolve_path(directory))})
    if "policy" in rows[0]:
        table = table.drop(IMPLIED_POLICY, strict=False)
    if len(rows) == 1:
        return table.with_columns(pl.lit(value).alias(name) for name, value in rows[0].items())
    labels_by_file = pl.from_dicts(rows, infer_schema_length=None)
    table = table.drop(labels_by_file.drop(FILE).columns, strict=False)
    return table.join(labels_by_file, on=FILE, how="left", maintain_order="left")


def _convert_column(
    column: pl.Series, table: pl.DataFrame, source: Source, options: SourceOptions
) -> pl.Series:
    name, field = column.name, FIELDS_BY_NAME.get(column.name)
    if field is None or field.optional or field.dtype == pl.String:
        text = convert_to_text(column)
        if (
            source.decimal_comma
            and name not in FIELDS
            and text.str.contains(r"^-?\d+(?:,\d+)?$").all()
        ):
            return text.str.replace(",", ".", literal=True)
        return text
    if field.dtype == pl.Boolean:
        outcomes = parse_outcome_column(convert_to_text(column), table, ())
        return (outcomes == "success").set(outcomes == "unlabelled", None).alias(name)
    if name == "order":
        return parse_order(column)
    create_error = build_error_factory(table, name)
    if field.unit in SECONDS_PER_UNIT:
        unit = _find_time_unit(field, source, options)
        values = column
        if unit != field.unit or not column.dtype.is_numeric():
            seconds = parse_durations(column, create_error, unit, source.decimal_comma)
            values = seconds / SECONDS_PER_UNIT[field.unit]
        values = values.cast(pl.Float64)
    else:
        values = parse_numbers(column, create_error, source.decimal_comma)
    values = (values.fill_nan(None) if values.is_nan().any() else values).alias(name)
    for is_invalid, cause in [
        (values < 0, "negative"),
        (values > _MAX_VALUE, "too large"),
        (values != values.floor() if field.dtype == pl.Int64 else None, "not a whole number"),
        (values < MIN_RATE_HZ if name == "rate_hz" else None, "not a control rate"),
    ]:
        if is_invalid is not None and (index := find_first_true(is_invalid)) is not None:
            remedy = "Correct it, or leave it blank."
            raise create_error(
                index, f"is {column[index]}, which is {cause}.", remedy, "invalid_value"
            )
    return values.cast(field.dtype)


def _find_time_unit(field: Field, source: Source, options: SourceOptions) -> str | None:
    """Return the unit in the header, else that of `options.units`, else the field's own."""
    header = "" if field.name in options.set else source.columns.get(field.name, "")
    stated = extract_time_unit(header) if source.is_spreadsheet and header != field.name else None
    unit = stated if stated in SECONDS_PER_UNIT else options.units.get(field.name) or stated
    return validate_time_unit(unit, field.name, source.path) or field.unit
