"""The part of robotally that runs inside the process of a simulator or a robot.

It requires Python 3.10, NumPy and msgspec, and never imports `robotally`. Names are imported on
first use, so that `robotally_client.errors` does not load NumPy and `Recorder` does not need
Gymnasium.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from robotally_client.errors import InputError
    from robotally_client.recording.recorder import Recorder
    from robotally_client.recording.wrappers import RecordEpisodes, RecordVectorEpisodes
    from robotally_client.station import runs

__version__ = "0.1.0"

__all__ = ["InputError", "RecordEpisodes", "RecordVectorEpisodes", "Recorder", "runs"]

_MODULE_BY_NAME = {
    "InputError": "errors",
    "RecordEpisodes": "recording.wrappers",
    "RecordVectorEpisodes": "recording.wrappers",
    "Recorder": "recording.recorder",
    "runs": "station",
}

if not TYPE_CHECKING:  # hidden from type checkers, so that they reject a misspelled name

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
