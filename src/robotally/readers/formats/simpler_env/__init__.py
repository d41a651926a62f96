"""SimplerEnv's results, whose outcomes are in the names of the videos."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match the directory of one robot pose, if it has a video of an episode."""
    is_pose_directory = path.name.startswith("rob_") and "_rot_" in path.name and not head
    return is_pose_directory and any(path.glob("*_obj_*.mp4"))


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each checkpoint."""
    from robotally.readers.formats.simpler_env.sources import build_sources

    return build_sources(paths, options)
