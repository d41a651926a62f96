"""LeRobot datasets (v2.0, v2.1 and v3.0), and the recordings of `lerobot-eval`."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.formats.lerobot.layout import is_dataset, is_evaluation_run
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match a dataset, or a whole evaluation so that its `eval_info.json` is not counted too."""
    return not head and (is_dataset(path) or is_evaluation_run(path))


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each dataset, or for all recordings of an evaluation."""
    from robotally.readers.formats.lerobot.sources import build_sources

    return build_sources(paths, options)
