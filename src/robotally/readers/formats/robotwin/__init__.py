"""RoboTwin's `_result.txt` files and console logs."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.formats._heads import is_log_name
from robotally.readers.options import SourceOptions

IS_GENERAL = True


def matches_path(path: Path, head: bytes) -> bool:
    """Match any log, since the start-up output of libraries can fill `head`."""
    return is_log_name(path.name) and (bool(head) or path.is_file())


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each run in those of `paths` that are RoboTwin's."""
    from robotally.readers.formats.robotwin.sources import build_sources

    return build_sources(paths, options)
