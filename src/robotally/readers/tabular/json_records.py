"""JSON Lines, and JSON documents that hold one array of records."""

import io
import re
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from robotally.core.encoding import read_text
from robotally.core.errors import InputError
from robotally.episodes.fields import LABELS
from robotally.readers.parsing.headers import resolve_field_name
from robotally.readers.parsing.json_documents import parse_json
from robotally.readers.tabular.table import Table, build_typed_table, wrap_read_errors

MAX_JSON_TABLE_BYTES = 1_000_000_000
MAX_NESTING_DEPTH = 32
_OUTCOME_FIELDS = ("outcome", "success", "successes")


def open_json(path: Path, encoding: str | None) -> list[Table]:
    """Return the table in `path`, if any. Objects inside records become dotted columns."""
    if path.stat().st_size > MAX_JSON_TABLE_BYTES:
        cause = f"The file exceeds the limit of {MAX_JSON_TABLE_BYTES:,} bytes."
        raise InputError(cause, "Save it as Parquet.", path, code="file_too_large")
    text = read_text(path, encoding).strip()
    if _measure_depth(text) > MAX_NESTING_DEPTH:
        cause = f"The JSON nests deeper than {MAX_NESTING_DEPTH} levels."
        raise InputError(cause, "Flatten it.", path, code="nesting_too_deep")
    is_one_line = path.suffix.lower() == ".json" and "\n" not in text
    is_indented = "\n" in text and not text.partition("\n")[0].rstrip().endswith("}")
    if text.startswith("[") or is_one_line or is_indented:
        records = _extract_records(parse_json(text, object, path))
        text = msgspec.json.Encoder().encode_lines(records).decode()
    if not text:
        return []
    try:
        with wrap_read_errors(path):
            frame = pl.read_ndjson(io.BytesIO(_replace_non_finite(text)), infer_schema_length=None)
    except InputError:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                parse_json(line, object, path, number)
        raise
    with wrap_read_errors(path):
        while nested := [column.name for column in frame if column.dtype == pl.Struct]:
            frame = frame.unnest(nested, separator=".")
    return [build_typed_table(frame.lazy(), path, "JSON Lines")]


def _extract_records(document: object) -> list[dict[str, object]]:
    """Accept an array of objects, or an object with labels and either that array or columns."""
    if isinstance(document, list):
        return document if all(isinstance(row, dict) for row in document) else []
    if not isinstance(document, dict):
        return []
    labels = {
        key: value
        for key, value in document.items()
        if isinstance(value, str) and resolve_field_name(key) in LABELS
    }
    arrays = {key: value for key, value in document.items() if isinstance(value, list) and value}
    tables = [records for value in arrays.values() if (records := _extract_records(value))]
    if len(tables) == 1:
        return [labels | record for record in tables[0]]
    outcome_keys = [key for key in arrays if resolve_field_name(key) in _OUTCOME_FIELDS]
    if tables or len(outcome_keys) != 1:
        return []
    columns = {
        "success" if resolve_field_name(key) == "successes" else key: values
        for key, values in arrays.items()
        if len(values) == len(arrays[outcome_keys[0]])
    }
    rows = zip(*columns.values(), strict=True)
    return [labels | dict(zip(columns, row, strict=True)) for row in rows]


def _measure_depth(text: str) -> int:
    brackets = pl.Series([text]).str.replace_all(r'"(?:[^"\\]|\\.)*"|[^\[\]{}"]+', "")[0]
    codes = np.frombuffer(brackets.encode(), np.uint8)
    change = np.isin(codes, list(b"[{")).astype(np.int32) - np.isin(codes, list(b"]}"))
    return int(np.cumsum(change).max(initial=0))


def _replace_non_finite(text: str) -> bytes:
    """Replace the bare NaN and Infinity that Python writes, and that JSON forbids, with null."""
    if "NaN" in text or "Infinity" in text:
        text = re.sub(r'("(?:[^"\\]|\\.)*")|NaN|-?Infinity', lambda m: m[1] or "null", text)
    return text.encode()
