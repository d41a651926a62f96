"""Recognize the files that robotally wrote, so that generated names never replace other files."""

import codecs
import struct
import zlib
from pathlib import Path

_SIGNATURE = b"Written by robotally"
_COMMENT_BY_SUFFIX = {".tex": b"%% %s\n", ".pdf": b"\n%% %s\n", ".svg": b"<!-- %s -->\n"}
_PNG_TRAILER_SIZE = 12  # the IEND chunk
_TAIL_SIZE = 100
_MAX_HEADER_SIZE = 1_000_000


def add_signature(content: bytes, suffix: str) -> bytes:
    """Append the signature to `content` as a comment of the format `suffix`. CSV has none."""
    if suffix == ".png":
        chunk = b"tEXtSoftware\0" + _SIGNATURE
        chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        return content[:-_PNG_TRAILER_SIZE] + chunk + content[-_PNG_TRAILER_SIZE:]
    return content + _COMMENT_BY_SUFFIX[suffix] % _SIGNATURE if suffix != ".csv" else content


def is_own_output(path: Path, content: bytes) -> bool:
    """Return whether the file `path` is an earlier version of the signed `content`.

    A CSV file is one if it has the same columns.
    """
    with path.open("rb") as file:
        if path.suffix.lower() == ".csv":
            return _parse_header(file.readline(_MAX_HEADER_SIZE)) == _parse_header(content)
        file.seek(max(path.stat().st_size - _TAIL_SIZE, 0))
        return _SIGNATURE in file.read()


def _parse_header(content: bytes) -> bytes:
    return content.partition(b"\n")[0].removeprefix(codecs.BOM_UTF8).rstrip()
