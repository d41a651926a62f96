"""ManiSkill recordings: `X.h5` with a group per episode, and the index `X.json`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from robotally.episodes.source import Source

if TYPE_CHECKING:  # worker processes import this module, and must not import Polars
    from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match either file of a recording by the content of its index."""
    if path.suffix == ".h5" and (index_path := path.with_suffix(".json")).is_file():
        with index_path.open("rb") as file:
            head = file.read(4096)
    elif path.suffix != ".json":
        return False
    return b'"env_info"' in head and b'"env_id"' in head


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each recording in `paths`."""
    from robotally.readers.formats.maniskill.sources import build_source

    index_paths = sorted({path.with_suffix(".json") for path in paths})
    return [build_source(index_path, options) for index_path in index_paths]
