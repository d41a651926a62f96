"""ROS 2 bags: a directory with `metadata.yaml`, or a single `.mcap` or `.db3` file."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.formats.ros.layout import METADATA, STORAGE_SUFFIXES, list_storage_files
from robotally.readers.options import SourceOptions


def matches_path(path: Path, head: bytes) -> bool:
    """Match a bag or a storage file. A ROS 1 bag matches too, so that it gets a specific error."""
    if head or not path.is_dir():
        is_ros1_bag = path.suffix == ".bag" and head.startswith(b"#ROSBAG")
        return is_ros1_bag or path.name.endswith(STORAGE_SUFFIXES)
    metadata = path / METADATA
    return metadata.is_file() and (
        bool(list_storage_files(path)) or b"rosbag2_" in metadata.read_bytes()
    )


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Return one source for each bag in `paths`."""
    from robotally.readers.formats.ros.sources import build_sources

    return build_sources(paths, options)
