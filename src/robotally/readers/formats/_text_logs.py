"""Stream console logs, and extract the messages that a regular expression matches."""

import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

import polars as pl

from robotally.core.errors import InputError
from robotally.core.progress import track_progress

MAX_PREAMBLE_BYTES = 2**24  # before the first message that identifies a format
MAX_LINE_BYTES = 2**24
CONTINUATION_INDENT = 24  # Rich indents the continuation of a wrapped message at least this far

_CHUNK_BYTES = 2**22
_MAX_MESSAGE_BYTES = 2**16
_COLOR_CODE = r"\x1b\[[0-9;]*m"


def has_marker(path: Path, markers: tuple[str, ...]) -> bool:
    """Return whether `path` has one of `markers` within `MAX_PREAMBLE_BYTES`."""
    with _open_log(path) as file:
        preamble = file.read(MAX_PREAMBLE_BYTES)
    return any(marker.encode() in preamble for marker in markers)


def iter_matches(path: Path, pattern: str) -> Iterator[pl.Series]:
    """Yield the matches of `pattern` in `path`, in order, for one chunk at a time.

    Color codes are removed first. A match can span a line and its indented continuation lines.
    """
    with _open_log(path) as file, track_progress(path.name, path.stat().st_size) as advance:
        for chunk in _iter_chunks(file, path):
            try:
                text = pl.Series([chunk]).cast(pl.String)  # several times as fast as `decode`
            except pl.exceptions.PolarsError:  # a log mixes the output of many libraries
                text = pl.Series([chunk.decode(errors="replace")])
            yield text.str.replace_all(_COLOR_CODE, "").str.extract_all(pattern)[0].alias("text")
            advance(len(chunk))


def find_line_number(path: Path, pattern: str, match_index: int) -> int | None:
    """Return the 1-based line of the match of `pattern` that has the 0-based `match_index`."""
    color_code, message = re.compile(_COLOR_CODE.encode()), re.compile(pattern.encode())
    with _open_log(path) as file:
        for line_number, line in enumerate(file, 1):
            match_index -= len(message.findall(color_code.sub(b"", line)))
            if match_index < 0:
                return line_number
    return None


def _iter_chunks(file: BinaryIO, path: Path) -> Iterator[bytes]:
    """Yield about `_CHUNK_BYTES` at a time, ending at a message boundary."""
    indent, next_line = b" " * CONTINUATION_INDENT, b""
    while (body := file.read(_CHUNK_BYTES)) or next_line:
        first_line, tail = next_line, file.readline(MAX_LINE_BYTES)
        while (next_line := file.readline(MAX_LINE_BYTES)).startswith(indent):
            if len(tail) > _MAX_MESSAGE_BYTES:  # indented output, not a wrapped message
                break
            tail += next_line
        if max(len(tail), len(next_line)) >= MAX_LINE_BYTES:
            cause = f"A line exceeds the limit of {MAX_LINE_BYTES >> 20} MB."
            raise InputError(cause, "Remove that line.", path, code="line_too_long")
        yield b"".join([first_line, body, tail])


@contextmanager
def _open_log(path: Path) -> Iterator[BinaryIO]:
    """Open `path` as UTF-8 bytes. PowerShell redirects output as UTF-16, which is transcoded."""
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] not in (b"\xff\xfe", b"\xfe\xff"):
                yield file
                return
            with tempfile.TemporaryFile("w+", encoding="utf-8") as transcoded:
                with io.TextIOWrapper(file, "utf-16", errors="replace") as text:
                    shutil.copyfileobj(text, transcoded)
                transcoded.seek(0)
                yield cast("BinaryIO", transcoded.buffer)
    except OSError as error:
        cause = f"Cannot read the file: {error.strerror}."
        raise InputError(cause, "Check the path.", path, code="unreadable_file") from error
