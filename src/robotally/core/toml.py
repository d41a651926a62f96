"""Load a versioned TOML file into a typed schema."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.encoding import read_text
from robotally.core.errors import InputError
from robotally.core.versions import check_format_version

MAX_TOML_BYTES = 1_000_000


def load_toml(path: Path, format_name: str, max_version: int, remedy: str) -> dict[str, Any]:
    """Parse the file `path`, and check its size and its `version` key.

    `remedy` is the advice that accompanies a syntax error.
    """
    try:
        if path.stat().st_size > MAX_TOML_BYTES:
            cause = f"The {format_name} exceeds the limit of {MAX_TOML_BYTES:,} bytes."
            raise InputError(cause, remedy, path, code="file_too_large")
        document = tomllib.loads(read_text(path))
    except OSError as error:
        cause = f"Cannot read the {format_name}: {error.strerror}."
        raise InputError(cause, "Check the path.", path, code="unreadable_file") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{str(error).rstrip('.')}.", remedy, path, code="invalid_toml") from error
    check_format_version(format_name, document.get("version"), max_version, path)
    return document


def convert_toml[Schema](document: object, schema: type[Schema], path: Path, remedy: str) -> Schema:
    """Validate the parsed `document` of the file `path` against the msgspec type `schema`."""
    try:
        return msgspec.convert(document, schema, strict=False)
    except (msgspec.ValidationError, RecursionError) as error:
        cause = f"{str(error).rstrip('.')}."
        raise InputError(cause, remedy, path, code="schema_mismatch") from error
