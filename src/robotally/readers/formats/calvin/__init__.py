"""CALVIN's `results.json`: successes and attempts for each subtask."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match by content under any `.json` name."""
    return path.suffix.lower() == ".json" and b'"avg_seq_len"' in head and b'"chain_sr"' in head


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each epoch in each of `paths`."""
    from robotally.readers.formats.calvin.sources import build_sources

    return build_sources(paths, options)
