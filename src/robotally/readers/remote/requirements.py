"""Decide from their names which remote files the readers will open."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from robotally.readers.discovery import IGNORED_SUFFIXES
from robotally.readers.formats.hdf5.demos import get_companion_path

VIDEO_SUFFIXES = frozenset({".mp4", ".mkv", ".avi", ".mov", ".webm", ".gif"})
# Weights, archives and training logs, which no reader decodes.
_OPAQUE_SUFFIXES = frozenset({".bin", ".gguf", ".msgpack", ".onnx", ".tar", ".wandb", ".zip"})
# The reader opens these files of a LeRobot dataset, and no others below its root.
_LEROBOT_FILE = re.compile(
    r"meta/(info\.json|modality\.json|episodes\.jsonl|tasks\.(jsonl|parquet))"
    r"|(meta/episodes|data)/.+\.parquet"
)
_POSITRONIC_FILE = re.compile(r"(.+?)(/\d{12}){1,2}/static\.json")
_LEROBOT_RECORDING = re.compile(r"(.+)/recordings/[^/]+(/env_\d+)?/meta/info\.json")


def select_required_paths(
    paths: Collection[PurePosixPath], include_videos: bool
) -> set[PurePosixPath]:
    """Return the `paths` whose content is needed. Of the others, readers use only the names."""
    names = set(map(str, paths))
    lerobot_roots = {
        path.parents[1]
        for path in paths
        if path.match("*/meta/info.json")
        and (f"{path.parent}/episodes.jsonl" in names or f"{path.parent}/tasks.parquet" in names)
    }

    def is_required(path: PurePosixPath) -> bool:
        suffix = path.suffix.lower()
        if suffix in VIDEO_SUFFIXES:
            return include_videos
        if root := next((parent for parent in path.parents if parent in lerobot_roots), None):
            return bool(_LEROBOT_FILE.fullmatch(str(path.relative_to(root))))
        return suffix not in IGNORED_SUFFIXES and suffix not in _OPAQUE_SUFFIXES

    return set(filter(is_required, paths))


def list_companion_paths(
    paths: Collection[PurePosixPath], root: PurePosixPath
) -> set[PurePosixPath]:
    """Return the files outside `root`, whose files are `paths`, that a reader opens if they exist.

    Without them the result would silently differ: Isaac Lab's failures, SQLite's write-ahead log
    and Positronic's corrections are all optional files.
    """
    companions = set()
    if root in paths:
        if root.suffix in (".h5", ".hdf5"):
            companions.add(get_companion_path(root))
        if root.suffix in (".h5", ".json"):  # ManiSkill's pair
            companions |= {root.with_suffix(".h5"), root.with_suffix(".json")}
        if root.suffix in (".db3", ".sqlite"):
            companions.add(root.with_name(f"{root.name}-wal"))
    if any(_POSITRONIC_FILE.fullmatch(str(path)) for path in paths):
        companions |= {parent / "edits.jsonl" for parent in root.parents if parent.parts}
    recordings = filter(None, (_LEROBOT_RECORDING.fullmatch(str(path)) for path in paths))
    companions |= {PurePosixPath(match[1], "eval_info.json") for match in recordings}
    return {path for path in companions if not path.is_relative_to(root)}
