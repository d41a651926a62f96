"""The paths inside a station directory."""

from pathlib import Path

from robotally_client.station_protocol import SEALED_DIRECTORY

LOG_FILE = "station.sqlite"
TRAJECTORY_DIRECTORY = "trajectories"  # episode logs that name runs by code, and no policy


def find_station_directory(path: Path) -> Path | None:
    """Return the station that `path` is, or whose log, trajectories or sealed files include it."""
    if path.name == LOG_FILE:
        return path.parent
    subdirectories = {TRAJECTORY_DIRECTORY, SEALED_DIRECTORY}
    if subdirectories.intersection(path.absolute().parts):
        resolved = path.resolve()
        for ancestor in (resolved, *resolved.parents):
            if ancestor.name in subdirectories and (ancestor.parent / LOG_FILE).is_file():
                return ancestor.parent
    return path if (path / LOG_FILE).is_file() else None
