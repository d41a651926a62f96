"""LeRobot's `eval_info.json`: the outcome of each episode, without lengths or trajectories."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match by name, or by content under any other `.json` name."""
    is_per_task = b'"per_task"' in head and b'"task_group"' in head
    is_per_episode = b'"per_episode"' in head and b'"episode_ix"' in head
    return path.name == "eval_info.json" or (
        path.suffix == ".json" and (is_per_task or is_per_episode)
    )


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each run in `paths`."""
    from robotally.readers.formats.lerobot_eval_info.sources import build_sources

    return build_sources(paths)
