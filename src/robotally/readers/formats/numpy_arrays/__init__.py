"""NumPy's `.npy` and `.npz` files. Pickles are recognised only to be refused."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions

IS_GENERAL = True


def matches_path(path: Path, head: bytes) -> bool:
    """Match by suffix."""
    is_file = bool(head) or path.is_file()
    return path.suffix.lower() in (".npy", ".npz", ".pkl", ".pickle") and is_file


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each file of outcomes."""
    from robotally.readers.formats.numpy_arrays.sources import build_sources

    return build_sources(paths, options)
