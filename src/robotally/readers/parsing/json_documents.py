"""Load JSON and JSON Lines, as Python's `json` module writes them, into msgspec schemas."""

import json
from pathlib import Path
from typing import Annotated

import msgspec

from robotally.core.errors import InputError

type Count = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]

MAX_JSON_BYTES = 2**29
RESTORE_REMEDY = "Copy or download the file again, or move it out of the directory."


def load_json[Schema](path: Path, schema: type[Schema]) -> Schema:
    """Return the one document in the file `path`."""
    return parse_json(_read_bytes(path), schema, path)


def load_json_lines[Schema](path: Path, schema: type[Schema]) -> list[Schema]:
    """Return the document on each non-empty line of the file `path`."""
    lines = enumerate(_read_bytes(path).splitlines(), 1)
    return [parse_json(line, schema, path, row) for row, line in lines if line.strip()]


def parse_json[Schema](
    text: bytes | str, schema: type[Schema], path: Path, row: int | None = None
) -> Schema:
    """Parse `text`, which is at `row` of `path`. Unlike msgspec, this accepts NaN and Infinity."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = f"The JSON is truncated or malformed ({error})."
        raise InputError(cause, RESTORE_REMEDY, path, row, code="invalid_json") from None
    return convert_document(document, schema, path, row)


def convert_document[Schema](
    document: object, schema: type[Schema], path: Path, row: int | None = None
) -> Schema:
    """Validate `document` against `schema`. Keys that `schema` does not declare are ignored."""
    try:
        msgspec.json.encode(document)  # rejects lone surrogates
        return msgspec.convert(document, schema, strict=False)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        cause = f"The content does not match the format's schema ({error})."
        remedy = "Use the file as its tool wrote it."
        raise InputError(cause, remedy, path, row, code="schema_mismatch") from None


def check_last_line(path: Path) -> Path:
    """Return `path`, or raise an `InputError` if this JSON Lines file is empty or truncated."""
    try:
        with path.open("rb", buffering=0) as file:
            file.seek(max(0, path.stat().st_size - 8))
            ending = file.read()
    except OSError as error:
        raise _build_read_error(path, error) from error
    if not ending.rstrip().endswith(b"}"):
        cause = "The last line is not a complete JSON object."
        raise InputError(cause, RESTORE_REMEDY, path, code="invalid_json")
    return path


def _read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            cause = f"The file exceeds the limit of {MAX_JSON_BYTES >> 20} MB."
            raise InputError(cause, "Split it.", path, code="file_too_large")
        return path.read_bytes()
    except OSError as error:
        raise _build_read_error(path, error) from None


def _build_read_error(path: Path, error: OSError) -> InputError:
    cause = f"Cannot read the file: {error.strerror}."
    return InputError(cause, RESTORE_REMEDY, path, code="unreadable_file")
