"""HDF5 files with a group `data/demo_N` per episode: robomimic, robosuite, LIBERO, Isaac Lab."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from robotally.episodes.source import Source
from robotally.readers.formats import maniskill

if TYPE_CHECKING:  # worker processes import this module, and must not import Polars
    from robotally.readers.options import SourceOptions

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_SUFFIXES = (".h5", ".hdf5")


def matches_path(path: Path, head: bytes) -> bool:
    """Match an HDF5 file by suffix or signature, unless it is ManiSkill's."""
    has_suffix = path.suffix in _SUFFIXES and path.is_file()
    return (has_suffix or head.startswith(_SIGNATURE)) and not maniskill.matches_path(path, head)


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each directory and dialect in `paths`."""
    from robotally.readers.formats.hdf5.sources import build_sources

    return build_sources(paths, options)
