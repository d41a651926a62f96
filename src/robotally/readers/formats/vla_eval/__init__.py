"""vla-eval's output: the SQLite recording, the aggregates and the exported steps."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from robotally.readers.formats._heads import is_damaged_json
from robotally.readers.formats.vla_eval.signatures import EXPORT_NAME, SQLITE_MAGIC

if TYPE_CHECKING:  # the worker processes that decode steps start faster without NumPy
    from robotally.episodes.source import Source
    from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match by content, or by name if the content may be damaged."""
    if path.suffix == ".jsonl":
        return bool(EXPORT_NAME.fullmatch(path.name)) or _is_renamed_export(path, head)
    if path.suffix == ".json":
        matches_name = path.name.endswith("_aggregate.json") or path.name.startswith("merged_")
        has_header = b'"benchmark"' in head and b'"tasks"' in head
        has_marker = b'"harness_version"' in head or b'"episode_id"' in head
        return (has_header and has_marker) or (matches_name and is_damaged_json(head))
    matches_name = path.name.startswith("recording-") and path.suffix == ".sqlite"
    return matches_name or (head.startswith(SQLITE_MAGIC) and b"episode_results" in head)


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each benchmark entry of each run in `paths`."""
    from robotally.readers.formats.vla_eval.sources import build_sources

    return build_sources(paths, options)


def _is_renamed_export(path: Path, head: bytes) -> bool:
    """Return whether `path` holds steps under a run's `episodes` directory, with a custom name."""
    if not head.startswith(b'{"step": '):
        return False
    return any(
        any(parent.parent.glob("recording-*.sqlite")) or any(parent.parent.glob("*_aggregate.json"))
        for parent in path.absolute().parents[:3]
        if parent.name == "episodes"
    )
