"""RoboLab's output: `episode_results.jsonl`, and a directory of recordings per environment."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.formats.robolab.layout import find_results_file, is_results_file
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match a results file, and the environment directories, whose files repeat its episodes."""
    return is_results_file(path, head) if head else find_results_file(path) is not None


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each environment of each results file."""
    from robotally.readers.formats.robolab.sources import build_sources

    return build_sources(paths, options)
