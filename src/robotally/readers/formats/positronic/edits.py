"""`edits.jsonl`: corrections appended after recording, which can include the only verdict."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from robotally.readers.formats.positronic.layout import EDIT_LOG, is_edit_log
from robotally.readers.parsing.json_documents import load_json_lines


class Edit(msgspec.Struct):
    """One line of the log. `ep` is the episode's uid, and `v` the version of the line's format."""

    op: Literal["set_static", "drop", "undrop"]
    ep: str
    v: Literal[1] = 1
    data: dict[str, Any] = {}


def find_edit_logs(root: Path) -> list[Path]:
    """Return the logs in and above the dataset `root`, innermost first, as Positronic does."""
    paths = [directory / EDIT_LOG for directory in [root, *root.resolve().parents]]
    return [path for path in paths if path.is_file() and is_edit_log(path, path.read_bytes())]


def load_edits(paths: Sequence[Path]) -> dict[str, list[Edit]]:
    """Return the edits in the logs `paths` by episode uid, in order."""
    edits: dict[str, list[Edit]] = {}
    for path in paths:
        for edit in load_json_lines(path, Edit):
            edits.setdefault(edit.ep, []).append(edit)
    return edits


def apply_edits(edits: Sequence[Edit], static: dict[str, Any]) -> bool:
    """Update `static` in place, and return whether the episode is dropped."""
    is_dropped = False
    for edit in edits:
        if edit.op == "set_static":
            static.update(edit.data)
        else:
            is_dropped = edit.op == "drop"
    return is_dropped
