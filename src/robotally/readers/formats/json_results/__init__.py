"""Nested JSON results, and one JSON file for each episode, including BEHAVIOR's."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions

IS_GENERAL = True


def matches_path(path: Path, head: bytes) -> bool:
    """Match any JSON file. Flat tables are passed on to the table reader."""
    return path.suffix.lower() == ".json" and (bool(head) or path.is_file())


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return the sources of those of `paths` that hold outcomes."""
    from robotally.readers.formats.json_results.sources import build_sources

    return build_sources(paths, options)
