"""The interface between `read` and the reader of one format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions

HEAD_BYTES = 4096


@runtime_checkable
class Reader(Protocol):
    """A module or an object that recognises and reads one format.

    Every registered reader is imported on every run. So a reader's `__init__.py` only recognises
    paths, and its `read_sources` imports the decoder. `check_reader` tests this contract.
    """

    def matches_path(self, path: Path, head: bytes) -> bool:
        """Return whether `path` is in this format. It is called for every path: keep it cheap.

        `head` is the first `HEAD_BYTES` of a file, and is empty for a directory. A directory that
        matches is not searched further.
        """

    def read_sources(self, paths: Sequence[Path], options: SourceOptions) -> list[Source]:
        """Read all matching `paths` at once, so that a run that spans files is counted once.

        The `paths`, and every file in a returned `Source.files`, are not offered to later readers.
        A reader that matches by suffix alone sets `IS_GENERAL = True`; a path that is in none of
        its sources is then passed on.
        """
