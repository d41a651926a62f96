"""Pipe tables in Markdown documents."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions

IS_GENERAL = True


def matches_path(path: Path, head: bytes) -> bool:
    """Match by suffix."""
    return path.suffix.lower() in (".md", ".markdown") and (bool(head) or path.is_file())


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each table of results."""
    from robotally.readers.formats.markdown.sources import build_sources

    return build_sources(paths, options)
