"""Decode text files."""

from pathlib import Path

from charset_normalizer import from_bytes

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options

_DEFAULT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode_text(data: bytes, path: Path, encoding: str | None = None) -> tuple[str, str]:
    """Return the text in `data`, which was read from `path`, and the name of its encoding.

    Without `encoding`, the text must be in UTF-8, UTF-16 or Windows-1252.
    """
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff"), encoding
        except (UnicodeError, LookupError) as error:
            cause = f"Cannot decode the file as {encoding}: {error}."
            raise InputError(cause, "Check the encoding.", path, code="invalid_encoding") from error
    matches = from_bytes(
        data, cp_isolation=_DEFAULT_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    )
    # Valid UTF-8 takes precedence over Windows-1252, which accepts almost any bytes.
    match = min(matches, key=lambda m: (not m.bom, m.encoding == "cp1252"), default=None)
    if match is None:
        raise InputError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252.",
            "Save it as UTF-8 or, for a table, pass "
            f"{format_options(encoding=Placeholder('NAME'))}.",
            path,
            code="invalid_encoding",
        )
    return str(match).removeprefix("\ufeff"), match.encoding


def read_text(path: Path, encoding: str | None = None) -> str:
    """Read and decode the whole file `path`."""
    return decode_text(path.read_bytes(), path, encoding)[0]
