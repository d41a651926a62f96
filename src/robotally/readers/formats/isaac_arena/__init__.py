"""Isaac Lab Arena's `episode_results*.jsonl`: one episode on each line."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match by content, since other harnesses use the same file name."""
    return path.suffix.lower() == ".jsonl" and b'"episode_in_env"' in head and b'"job_name"' in head


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each of `paths`."""
    from robotally.readers.formats.isaac_arena.sources import build_sources

    return build_sources(paths, options)
