"""A station directory: the log of a blind study, and the trajectories that its robot uploaded."""

from collections.abc import Sequence
from pathlib import Path

from robotally.core.errors import InputError
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.storage.station.layout import LOG_FILE, find_station_directory


def matches_path(path: Path, head: bytes) -> bool:
    return find_station_directory(path) is not None


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    from robotally.readers.formats.station.source import read_station

    directories = set()
    for path in paths:
        directory = find_station_directory(path) or path
        if path not in (directory, directory / LOG_FILE):
            cause = "This path is part of a station, and has no policies or outcomes by itself."
            remedy = f"Give the whole station: {directory}"
            raise InputError(cause, remedy, path, code="partial_station")
        directories.add(directory)
    return [read_station(directory) for directory in sorted(directories)]
