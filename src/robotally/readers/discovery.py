"""Search directories, and offer each path to the readers that match it."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from robotally.core.errors import InputError
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.protocol import HEAD_BYTES, Reader
from robotally.readers.registry import load_readers

MAX_FILE_COUNT = 1_000_000

# Never opened in a directory: media, code, typeset documents and weights.
IGNORED_SUFFIXES = frozenset({
    ".mp4", ".mkv", ".avi", ".mov", ".webm", ".gif", ".png", ".jpg", ".jpeg", ".bmp", ".tif",
    ".tiff", ".webp", ".svg", ".wav", ".pdf", ".html", ".rst", ".tex", ".py", ".pyc", ".sh",
    ".ipynb", ".lock", ".toml", ".pt", ".pth", ".ckpt", ".safetensors",
})  # fmt: skip
# Offered to the readers, although most such files hold no results.
_PROSE_SUFFIXES = (".log", ".out", ".md")
# Hidden files, partial downloads, and the temporary files of editors and archivers.
_IGNORED_PREFIXES = (".", "~$", "__")


@dataclass
class Discovery:
    """The sources that the readers returned, and the files that no reader accounted for."""

    sources: list[Source] = field(default_factory=list)
    unclaimed_files: list[Path] = field(default_factory=list)


def discover_sources(
    paths: Sequence[Path], options: SourceOptions, excluded_paths: Iterable[Path] = ()
) -> Discovery:
    """Read everything under `paths` except `excluded_paths`. Each file is read at most once.

    A file that a reader matches but does not account for is offered to the next reader.
    """
    readers = list(load_readers().values())
    visited = {_get_file_id(path.stat()) for path in excluded_paths if path.is_file()}
    pending: list[tuple[Path, list[Reader]]] = []
    for path in sorted(paths, key=Path.resolve):
        if not path.exists():
            cause = "There is no such file or directory."
            raise InputError(cause, "Check the path.", path, code="path_not_found")
        pending += _walk_tree(path, readers, visited)
    sources = []
    for reader in readers:
        matched = [path for path, matching in pending if reader in matching]
        if not matched:
            continue
        new_sources = reader.read_sources(matched, options)
        sources += new_sources
        files = {file for source in new_sources for file in source.files or [source.path]}
        if not getattr(reader, "IS_GENERAL", False):
            files.update(matched)
        pending = [entry for entry in pending if entry[0] not in files]
        if pending and files:
            real_paths = set(map(os.path.realpath, files))
            pending = [entry for entry in pending if os.path.realpath(entry[0]) not in real_paths]
    return Discovery(sources, [path for path, _ in pending if not path.is_dir()])


def find_matching_paths(reader: Reader, root: Path) -> list[Path]:
    """Return the paths under `root` that `reader` matches."""
    return [path for path, matching in _walk_tree(root, [reader], set()) if matching]


def _walk_tree(
    root: Path, readers: Sequence[Reader], visited: set[tuple[int, int]]
) -> Iterator[tuple[Path, list[Reader]]]:
    """Yield each file, and each directory that a reader matches, with its matching readers."""
    stack = [root]
    while stack:
        path = stack.pop()
        if path is not root and path.suffix.lower() in IGNORED_SUFFIXES and not path.is_dir():
            continue
        try:
            file_id = _get_file_id(path.stat())
            if file_id in visited:
                continue
            visited.add(file_id)
            if len(visited) > MAX_FILE_COUNT:
                cause = f"The directory exceeds the limit of {MAX_FILE_COUNT:,} files."
                remedy = "Pass the directory that holds the results."
                raise InputError(cause, remedy, root, code="too_many_files")
            is_directory = path.is_dir()
            head = b"" if is_directory else _read_head(path, path is root)
            matching = [reader for reader in readers if reader.matches_path(path, head)]
            if matching or not is_directory:
                yield path, matching
            else:
                children = (p for p in path.iterdir() if not p.name.startswith(_IGNORED_PREFIXES))
                stack += sorted((p for p in children if not _is_special_file(p)), reverse=True)
        except OSError as error:
            cause = f"Cannot read the path: {error.strerror}."
            raise InputError(cause, "", path, code="unreadable_file") from error


def _get_file_id(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _is_special_file(path: Path) -> bool:
    return not path.is_file() and not path.is_dir() and path.exists()


def _read_head(path: Path, is_named: bool) -> bytes:
    if not path.is_file():
        cause = "The path is a pipe or a device."
        raise InputError(cause, "Save its content to a file first.", path, code="special_file")
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
    is_required = is_named or path.suffix.lower() not in _PROSE_SUFFIXES
    if is_required and head.startswith(b"version https://git-lfs"):
        cause = "The file is a Git LFS pointer, not the data."
        raise InputError(cause, "Run: git lfs pull", path, code="lfs_pointer")
    return head
