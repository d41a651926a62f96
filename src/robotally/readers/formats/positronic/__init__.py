"""Positronic datasets, including PhAIL's: `<root>/<12-digit block>/<12-digit episode>/`."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.formats.positronic.layout import is_dataset_part, is_edit_log
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match blocks instead of roots, so that datasets and annotations inside a root are found."""
    return is_edit_log(path, head) or is_dataset_part(path)


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each dataset that `paths` are parts of."""
    from robotally.readers.formats.positronic.sources import build_sources

    return build_sources(paths, options)
