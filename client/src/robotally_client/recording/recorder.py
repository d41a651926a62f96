"""Record episodes from any control loop."""

from __future__ import annotations

import itertools
import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from robotally_client.errors import InputError
from robotally_client.fields import BASELINE, SIGNALS, UNNAMED
from robotally_client.recording.episode import Episode
from robotally_client.recording.log_format import EpisodeIdentity, LogEntry, get_episode_identity
from robotally_client.recording.log_writer import LogWriter
from robotally_client.recording.validation import validate_fields, validate_label, validate_rate
from robotally_client.text import format_list
from robotally_client.units import SI_UNITS, validate_units

if TYPE_CHECKING:
    from typing_extensions import Self

_DEFAULT_FIELDS = {"suite": UNNAMED, "task": UNNAMED, "condition": BASELINE}


class Recorder:
    """Writes episodes to a directory that every robotally command reads.

    An episode is in the log when `finish` returns. Any number of recorders may share a directory.

    Args:
        folder: The output directory. It is created if it is missing.
        rate: The control rate in Hz, for a loop whose steps have no time of their own.
        clock: Returns the time in seconds, such as `time.monotonic`. It timestamps the steps
            and events of a real robot.
        units: The unit of each signal. The defaults are metres and radians.
        **fields: Fields of every episode, such as `policy`.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        rate: float | None = None,
        clock: Callable[[], float] | None = None,
        units: Mapping[str, str] | None = None,
        **fields: object,
    ) -> None:
        self.rate = None if rate is None else validate_rate(rate)
        if unknown_names := [name for name in units or {} if name not in SIGNALS]:
            raise InputError(
                f"The keys of units must be among {format_list(SIGNALS)}, "
                f"got {format_list(map(repr, unknown_names))}.",
                code="unknown_signal",
                values={"names": unknown_names},
            )
        self._clock, self._units = clock, {**SI_UNITS, **validate_units(units or {})}
        self._fields = _DEFAULT_FIELDS | validate_fields(fields)
        self._writer = LogWriter(Path(folder))
        self._preexisting_identities: set[EpisodeIdentity] | None = None
        self._finished_identities: set[EpisodeIdentity] = set()
        self._episode_counter = itertools.count()

    @property
    def folder(self) -> Path:
        """The absolute path of the output directory."""
        return self._writer.directory

    def has(self, episode: object, **fields: object) -> bool:
        """Return whether the episode with the id `episode` and the labels `fields` is finished.

        The logs of other recorders are read once, at the first call.
        """
        if self._preexisting_identities is None:
            self._preexisting_identities = self._writer.read_finished_identities()
        identity = get_episode_identity(self._merge_fields(episode, fields))
        return identity in self._preexisting_identities or identity in self._finished_identities

    def episode(
        self, episode: object = None, *, rate: float | None = None, **fields: object
    ) -> Episode:
        """Start an episode.

        Args:
            episode: The id. Defaults to one that is unique across recorders.
            rate: The control rate in Hz. Defaults to the recorder's.
            **fields: Fields that add to, or override, the recorder's.
        """
        if episode is None:
            episode = f"{next(self._episode_counter)}-{secrets.token_hex(6)}"
        elif self.has(episode, **fields):
            raise InputError(
                f"Episode {episode} is already recorded.",
                "Skip it if `recorder.has(...)` is true, or record into another directory.",
                self.folder,
                code="duplicate_episode",
            )
        rate = self.rate if rate is None else validate_rate(rate)
        row = {"order": time.time()} | self._merge_fields(episode, fields)
        self._writer.append(LogEntry(row))
        return Episode(row, self._write_entry, rate=rate, clock=self._clock, units=self._units)

    def close(self) -> None:
        """Sync the log to disk. An unfinished episode is read as interrupted."""
        self._writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def _merge_fields(self, episode: object, fields: Mapping[str, object]) -> dict[str, Any]:
        episode_id = validate_label("episode", episode)
        return self._fields | validate_fields(fields) | {"episode": episode_id}

    def _write_entry(self, entry: LogEntry, samples: bytes) -> None:
        self._writer.append(entry, samples)
        self._finished_identities.add(get_episode_identity(entry.fields))
