"""inspect-robots logs: one JSON file for each run, with scores for each trial."""

import re
from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.formats._heads import is_damaged_json
from robotally.readers.options import SourceOptions

_LOG_NAME = re.compile(r".*_[0-9a-f]{8}(\.live)?\.json")


def matches_path(path: Path, head: bytes) -> bool:
    """Match logs and their action files."""
    if path.suffix == ".jsonl":
        return head.startswith(b'{"kind": "header", "run_id": ')
    if path.suffix != ".json":
        return False
    # Keys are sorted, so a long `error` value can push `eval` out of `head`.
    if _LOG_NAME.fullmatch(path.name) and (is_damaged_json(head) or b'"error"' in head[:20]):
        return True
    return b'"eval"' in head and b'"embodiment_info"' in head


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for all logs, since a real robot writes one log for each trial."""
    from robotally.readers.formats.inspect_robots.sources import build_source

    return [build_source(paths, options)]
