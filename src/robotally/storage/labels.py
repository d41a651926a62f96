"""The label file that the explorer writes (docs/formats/labels.md): append-only JSON Lines."""

import codecs
import datetime
import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from robotally.core.errors import InputError
from robotally.core.versions import check_format_version
from robotally_client.fields import IDENTITY

LABEL_FILE_SUFFIX = ".rtlabels"
LABEL_FILE_VERSION = 1
MAX_FILE_BYTES = 256 * 2**20

type Outcome = Literal["success", "failure", "timeout", "safety_stop", "error"]
type Score = Annotated[float, msgspec.Meta(ge=0, le=1)]
type Text = Annotated[str, msgspec.Meta(min_length=1, max_length=2000)]
type Identity = tuple[str, ...]  # the values of `IDENTITY`


class _Header(msgspec.Struct, tag="robotally labels"):
    version: int


class LabelEntry(msgspec.Struct, tag="label", kw_only=True, forbid_unknown_fields=True):
    """All labels of one episode. It replaces earlier entries; None keeps the recorded value."""

    policy: str
    suite: str
    task: str
    condition: str
    episode: str
    steps: int | None = None  # detects another recording that has the same identity
    outcome: Outcome | None = None
    score: Score | None = None
    failure_mode: Text | None = None
    note: Text | None = None
    policy_hidden: bool = False
    saved_at: datetime.datetime | None = None

    @property
    def identity(self) -> Identity:
        return tuple(getattr(self, name) for name in IDENTITY)


def is_label_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a label file."""
    return path.suffix.lower() == LABEL_FILE_SUFFIX


class LabelFile:
    """The label file `path`. If it does not exist, the first `append_entry` creates it.

    Attributes:
        entries: The last entry of each episode.
        rows: The 1-based line of each entry that was read.
        has_incomplete_line: Whether the file ended in an interrupted write, which is ignored.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[Identity, LabelEntry] = {}
        self.rows: dict[Identity, int] = {}
        content = _read_content(path) if path.exists() else b""
        complete = self._decode_lines(content)
        self.has_incomplete_line = len(complete) < len(content)
        self._file_size, self._complete_size = len(content), len(complete)
        self._prefix = b"" if complete.endswith(b"\n") else b"\n"
        if not complete:
            self._prefix = msgspec.json.encode(_Header(LABEL_FILE_VERSION)) + b"\n"

    def append_entry(self, entry: LabelEntry) -> None:
        """Return once `entry` is on disk, or raise an `InputError`. This is not thread-safe."""
        data = self._prefix + msgspec.json.encode(entry) + b"\n"
        try:
            with self.path.open("ab", buffering=0) as stream:
                if os.fstat(stream.fileno()).st_size != self._file_size:
                    cause = "Another process has changed the label file."
                    remedy = "Restart the explorer, and give each person a separate file."
                    raise InputError(cause, remedy, self.path, code="label_file_changed")
                if self._complete_size < self._file_size:
                    self._file_size = stream.truncate(self._complete_size)
                while (written_size := self._file_size - self._complete_size) < len(data):
                    self._file_size += stream.write(data[written_size:])
                os.fsync(stream.fileno())
            if not self._complete_size:
                _sync_directory(self.path.resolve().parent)
        except OSError as error:
            cause = f"Cannot write the label file: {error.strerror}."
            remedy = "Check its permissions and the free space."
            raise InputError(cause, remedy, self.path, code="write_failed") from error
        self._complete_size, self._prefix = self._file_size, b""
        self.entries[entry.identity] = entry

    def _decode_lines(self, content: bytes) -> bytes:
        """Fill `entries`, and return `content` without an incomplete last line."""
        lines = content.removeprefix(codecs.BOM_UTF8).split(b"\n")
        decoder, has_header = msgspec.json.Decoder(_Header | LabelEntry), False
        for row, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                record = decoder.decode(line)
            except (ValueError, RecursionError) as error:
                is_truncated = row == len(lines) and not isinstance(error, msgspec.ValidationError)
                if has_header and is_truncated:
                    return content.removesuffix(line)
                raise self._create_line_error(str(error)[:200], row) from error
            if isinstance(record, _Header):
                check_format_version("label file", record.version, LABEL_FILE_VERSION, self.path)
                has_header = True
            elif has_header:
                self.entries[record.identity], self.rows[record.identity] = record, row
            else:
                raise self._create_line_error("the header line is missing", row)
        return content if has_header else b""

    def _create_line_error(self, detail: str, row: int) -> InputError:
        remedy = "Correct the line, and save the file as UTF-8."
        cause = f"This is not a line of a label file: {detail}."
        return InputError(cause, remedy, self.path, row, code="invalid_label_file")


def _read_content(path: Path) -> bytes:
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        cause = f"A label file must be a regular file of at most {MAX_FILE_BYTES >> 20} MiB."
        raise InputError(cause, "Pass another file.", path, code="invalid_label_file")
    return path.read_bytes()


def _sync_directory(directory: Path) -> None:
    """Make a new file's name durable. Windows cannot open a directory, and does not need to."""
    if os.name == "posix":
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
