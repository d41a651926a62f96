"""Assign the columns of a plain table to fields and signals."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.batch import SIGNALS
from robotally.episodes.columns import find_column, normalize_column_name
from robotally.episodes.fields import FILE, LABELS, REPEAT_COLUMNS, ROW
from robotally.readers.options import SourceOptions
from robotally.readers.parameters import RowKind
from robotally.readers.parsing.cells import convert_to_text, is_scalar_column, list_distinct_words
from robotally.readers.parsing.headers import HEADER_ALIASES, extract_time_unit, is_rate_header
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.parsing.signals import SignalColumns, TwoArmsError, find_signals
from robotally.readers.parsing.values import has_fractions
from robotally.readers.tabular.table import Table, TableLog

VECTOR_ELEMENT = r"[^\s,\[\]()]+"
# Fields for which `map` may list several columns.
_COMPOSITE_FIELDS = ("episode", "success", "outcome", "trials")
_UNUSED_FIELDS: dict[RowKind, Sequence[str]] = {
    "steps": ("order", "kind", "trials", "successes", "failures", "start_s", "end_s"),
    "events": tuple({*HEADER_ALIASES} - {"episode", "t", "kind", "variant", *LABELS}),
}
_DECISIVE_FIELDS = ("policy", "outcome", "success", "duration_s", "items_moved", "t")
_OBJECT_CLASSES = ("object_class", "object", "item_class", "class", "item_type", "sku", "product")
_VECTOR = r"^\s*(?:\[[^\[\]]*\]|\([^()]*,[^()]*\))\s*$"
# Permissive, so that a signal with a stray unit or sign is rejected at its row, not overlooked.
_NUMERIC = re.compile(r"(?i)\s*\(?[-+−]?(?:[.,]?\d[-+\d.,eE ]*\)?\s*[a-z°]{0,3}\s*$|nan|inf)")


@dataclass(frozen=True)
class Layout:
    """A table with its columns assigned.

    Attributes:
        table: The table.
        sample: Its first rows.
        fields: The header of each field.
        alternatives: The other headers that match each field.
        id_parts: The headers that form the episode id together, if there are several.
        widths: The vector length of each unassigned numeric column; None for a scalar.
        signals: The coordinates of each signal.
        signal_error: Why the signals cannot be used, if they cannot.
    """

    table: Table
    sample: pl.DataFrame
    fields: Mapping[str, str]
    alternatives: Mapping[str, Sequence[str]]
    id_parts: Sequence[str]
    widths: Mapping[str, int | None]
    signals: SignalColumns
    signal_error: InputError | None

    @property
    def id_headers(self) -> list[str]:
        """The headers of the episode id; empty if the table has none."""
        return [*self.id_parts] or [
            self.fields[name] for name in ["episode"] if name in self.fields
        ]

    @property
    def has_result(self) -> bool:
        """Whether a column records how episodes went."""
        return bool({"outcome", "success", "items_moved", "successes"} & {*self.fields})

    @property
    def has_signal(self) -> bool:
        """Whether the table has positions, joints or columns of vectors."""
        has_vectors = any(self.widths.values()) or isinstance(self.signal_error, TwoArmsError)
        return has_vectors or bool({"ee", "joints"} & {*self.signals})

    @property
    def key_headers(self) -> list[str]:
        """The headers that distinguish one episode from another."""
        keys = [self.fields[name] for name in LABELS if name in self.fields]
        repeats = {self.fields[name] for name in REPEAT_COLUMNS if name in self.fields}
        for column in self.sample:
            name = normalize_column_name(column.name)
            is_repeat = column.name in repeats or name in REPEAT_COLUMNS
            if (
                not is_repeat
                or column.name == self.fields.get("step")
                or not is_scalar_column(column)
            ):
                continue
            has_time = name == "date" and column.cast(pl.String).str.contains(":").any()
            if not column.null_count() and not has_time:
                keys.append(column.name)
        return list(dict.fromkeys([*self.id_headers, *keys]))

    def restrict_fields(self, kind: RowKind, log: TableLog) -> Layout:
        """Drop the fields that a table of `kind` does not have, and log the contested ones."""
        unused = _UNUSED_FIELDS.get(kind, ("t", "step", "kind"))
        fields = {name: header for name, header in self.fields.items() if name not in unused}
        for name, headers in self.alternatives.items():
            others = [header for header in headers if header not in fields.values()]
            if others and name in fields and name in _DECISIVE_FIELDS:
                log.add_note(
                    "column_chosen",
                    f"{name} is read from {fields[name]!r}, not from "
                    f"{format_list(map(repr, others))};"
                    f" {format_options(map={name: others[0]})} changes that.",
                    field=name,
                    column=fields[name],
                )
        return replace(self, fields=fields)

    def get_column_name(self, header: str) -> str:
        """Return the name that `header` has after `build_selection`."""
        if names := [name for name, used in self.fields.items() if used == header]:
            return names[0]
        is_reserved = (
            header in (*HEADER_ALIASES, "outcome_word", "rate_source") and header != "step"
        )
        return f"{header} column" if is_reserved or header in self.fields else header

    def build_selection(self, headers: Sequence[str]) -> list[pl.Expr]:
        """Select the fields under their own names, and `headers` under non-conflicting names."""
        columns = [pl.col(header).alias(name) for name, header in self.fields.items()]
        if self.id_parts:
            parts = [pl.col(part).cast(pl.String).str.strip_chars() for part in self.id_parts]
            columns.append(pl.concat_str(parts, separator="/").alias("episode"))
        others = (header for header in headers if header not in self.fields.values())
        return columns + [pl.col(header).alias(self.get_column_name(header)) for header in others]

    def select_columns(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Apply `build_selection` to all columns of `rows`, and add FILE."""
        file = pl.col(FILE) if FILE in rows.columns else pl.lit(str(self.table.path))
        return rows.select(*self.build_selection(self.table.headers), ROW, file.alias(FILE))


def build_layout(table: Table, options: SourceOptions) -> Layout:
    """Assign the columns of `table`, from `options.map`, its headers and its first rows."""
    sample = table.read_sample()
    fields, id_parts = _resolve_mapped_fields(table, options)
    matches = _match_headers(table, sample, options, {*fields.values()})
    fields |= {name: headers[0] for name, headers in matches.items()}
    unassigned = (sample[header] for header in table.headers if header not in fields.values())
    widths = {column.name: width for column in unassigned if (width := _find_width(column)) != 0}
    signals: SignalColumns = {}
    signal_error = None
    try:
        if widths or any(options.map.get(name) for name in SIGNALS):
            signals = find_signals(widths, options, table.path, find_actions=True)
    except InputError as error:
        signal_error = error
    alternatives = {name: headers[1:] for name, headers in matches.items()}
    return Layout(table, sample, fields, alternatives, id_parts, widths, signals, signal_error)


def _resolve_mapped_fields(
    table: Table, options: SourceOptions
) -> tuple[dict[str, str], list[str]]:
    fields, id_parts = {}, []
    for name, columns in options.map.items():
        if name in SIGNALS or not columns:
            continue
        is_single = find_column(columns, table.headers) is not None or name not in _COMPOSITE_FIELDS
        headers = []
        for part in [columns] if is_single else columns.split(","):
            if (header := find_column(part, table.headers)) is None:
                raise InputError(
                    f"{format_option_name('map')} names {part!r} for {name}, which is not a column"
                    " of this table.",
                    f"Its columns are {format_list(table.headers, 40)}.",
                    table.path,
                    code="unknown_column",
                    values={"field": name, "column": part},
                )
            headers.append(header)
        if is_single:
            fields[name] = headers[0]
        elif name == "episode":
            id_parts = headers
    return fields, id_parts


def _match_headers(
    table: Table, sample: pl.DataFrame, options: SourceOptions, assigned: set[str]
) -> dict[str, list[str]]:
    """Return the headers that match each unmapped field, in order of precedence."""
    headers_by_name: dict[str, list[str]] = {}
    for header in table.headers:
        if header not in assigned and is_scalar_column(sample[header]):
            name = normalize_column_name(re.sub(r" \[\d+\]$", "", header))
            headers_by_name.setdefault(name, []).append(header)
    mapped = {*options.map}
    if mapped & {"success", "outcome", "successes"}:
        mapped |= {"success", "outcome", "successes"}
    matches = {}
    for name, aliases in HEADER_ALIASES.items():
        headers = [header for alias in aliases for header in headers_by_name.get(alias, [])]
        headers = [header for header in headers if _is_compatible(name, sample[header])]
        if name in mapped or not headers:
            continue
        if len(headers) > 1:
            headers = [h for h in headers if convert_to_text(sample[h]).count()] or headers[:1]
        if name == "task" and len(headers) > 1 and sample[headers[0]].n_unique() == 1:
            # With one task and a column of objects, the objects are the classes, as in PhAIL.
            headers.sort(key=lambda header: normalize_column_name(header) not in _OBJECT_CLASSES)
        for other in headers[1:]:
            is_repeated = re.sub(r" \[\d+\]$", "", other).casefold() == headers[0].casefold()
            if is_repeated and name != "note" and not sample[other].equals(sample[headers[0]]):
                cause = f"Two columns could be {name}: {headers[0]!r} and {other!r}."
                raise InputError(cause, "Rename one of them.", table.path, code="duplicate_column")
        matches[name] = headers
    return matches


def _is_compatible(name: str, column: pl.Series) -> bool:
    """Return whether the cells of `column` allow it to be the field `name`."""
    if name in ("policy", "episode"):
        return not has_fractions(column) or (name == "episode" and column.name.casefold() != "id")
    if name == "task" and normalize_column_name(column.name) == "env":
        return not all(map(str.isdigit, list_distinct_words(column)))  # a parallel environment
    if name == "step":  # `frame` may name a coordinate frame
        numbers = convert_to_text(column.head(200)).drop_nulls().cast(pl.Float64, strict=False)
        return 2 * (numbers == numbers.floor()).sum() >= len(numbers)
    if name == "duration_s":
        return extract_time_unit(column.name) not in ("steps", "frames", "utc", "local")
    if name in ("success", "successes"):
        return not is_rate_header(column.name)
    if name in ("items_moved", "assists") and column.dtype in (pl.String, pl.Boolean):
        words = list_distinct_words(column)  # "Placed" may be a stage, marked yes or no
        return not words or not all(parse_outcome(word) and not word.isdigit() for word in words)
    return True


def _find_width(column: pl.Series) -> int | None:
    """Return None for a column of numbers, the length for one of vectors, and 0 otherwise."""
    dtype = column.dtype
    if dtype.is_numeric() or dtype in (pl.Null, pl.Boolean):
        return None
    if isinstance(dtype, pl.Array):
        return dtype.size if dtype.inner.is_numeric() else 0
    cells = column.drop_nulls().head(20)
    if isinstance(dtype, pl.List):
        return len(cells[0]) if dtype.inner.is_numeric() and len(cells) else 0
    if dtype != pl.String:
        return 0
    texts = cells.to_list()
    if texts and re.match(_VECTOR, texts[0]):
        elements = re.findall(VECTOR_ELEMENT, texts[0])
        return len(elements) if all(_NUMERIC.match(e) for e in elements[:3]) else 0
    numeric_count = sum(bool(_NUMERIC.match(text[:100])) for text in texts)
    return None if 2 * numeric_count >= len(texts) else 0
