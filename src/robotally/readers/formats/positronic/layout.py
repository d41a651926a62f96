"""Recognize the blocks, episodes, annotation files and edit logs of a dataset."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from robotally.core.errors import InputError

EDIT_LOG = "edits.jsonl"
UNFINISHED_MARKER = ".unfinished"
_NUMBERED_NAME = re.compile(r"\d{12}")
_ANNOTATION_NAME = re.compile(r"\d{12}\.json")


def is_edit_log(path: Path, head: bytes) -> bool:
    """Return whether the file `path`, which starts with `head`, is Positronic's edit log."""
    return path.name == EDIT_LOG and (b'"op"' in head or any(path.parent.glob("[0-9]" * 12)))


def is_dataset_part(path: Path) -> bool:
    """Return whether `path` is a block, an episode or an annotation file."""
    if _ANNOTATION_NAME.fullmatch(path.name):
        return bool(_NUMBERED_NAME.fullmatch(path.absolute().parent.name))
    if not (_NUMBERED_NAME.fullmatch(path.name) and path.is_dir()):
        return False
    # Twelve digits can also be a date and a time, so check the directory's entries.
    names = list_directory(path)
    return _is_episode(names) or (
        path.name.endswith("000")
        and any(_NUMBERED_NAME.fullmatch(name.removesuffix(".json")) for name in names)
    )


def group_parts(parts: Sequence[Path]) -> tuple[dict[Path, list[Path]], list[Path]]:
    """Return the episode directories in `parts` by dataset root, and the annotation files."""
    members: list[Path] = []
    for part in parts:
        names = list_directory(part) if part.is_dir() else []
        is_block = names and not _is_episode(names)
        members += [part / name for name in names] if is_block else [part.absolute()]
    members.sort(key=str)
    directories_by_root: dict[Path, list[Path]] = {}
    for member in members:
        if _NUMBERED_NAME.fullmatch(member.name):
            root = member.parents[1 if _NUMBERED_NAME.fullmatch(member.parent.name) else 0]
            directories_by_root.setdefault(root, []).append(member)
    return directories_by_root, [path for path in members if _ANNOTATION_NAME.fullmatch(path.name)]


def list_directory(directory: Path) -> list[str]:
    """Return the sorted entry names. Path objects are too slow for thousands of directories."""
    try:
        return sorted(os.listdir(directory))  # noqa: PTH208
    except OSError as error:
        cause = f"Cannot read the directory: {error.strerror}."
        remedy = "Check its permissions."
        raise InputError(cause, remedy, directory, code="unreadable_file") from None


def _is_episode(names: Sequence[str]) -> bool:
    return "static.json" in names or UNFINISHED_MARKER in names
