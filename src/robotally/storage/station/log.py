"""The reader of the log: an SQLite file with one append-only table of JSON entries."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from robotally.core.errors import InputError
from robotally.core.options import format_command
from robotally.core.versions import check_format_version
from robotally.storage.station.entries import AnyEntry, Plan
from robotally.storage.station.history import History
from robotally.storage.station.layout import LOG_FILE

LOG_VERSION = 2  # it only adds entries and keys, whose defaults give version 1
APPLICATION_ID = int.from_bytes(b"RTst")
ENTRY_DECODER: msgspec.json.Decoder[AnyEntry] = msgspec.json.Decoder(AnyEntry)

_MAX_UNIX_TIME = 3.25e10  # the year 3000


class LogReader:
    """An open log.

    Attributes:
        history: The replay of the entries that have been read.
        entry_count: The number of those entries.
        last_entry_at: The Unix time of the last one.
    """

    def __init__(self, directory: Path) -> None:
        self.path = directory / LOG_FILE
        if not self.path.is_file():
            cause = "This directory is not a station."
            remedy = f"Create one with {format_command('station new')}."
            raise InputError(cause, remedy, directory, code="station_not_found")
        self.entry_count = 0
        self.last_entry_at = 0.0
        with self._wrap_read_errors():
            # SQLite needs write access to recover its journal after a crash.
            self.connection = sqlite3.connect(
                f"{self.path.absolute().as_uri()}?mode=rw",
                uri=True,
                isolation_level=None,
                check_same_thread=False,
            )
        try:
            self.history = History(self._read_first_plan())
            self.read_new_entries()
        except InputError:
            self.connection.close()
            raise

    def read_new_entries(self) -> None:
        """Apply the entries that any process has appended since the last call."""
        with self._wrap_read_errors():
            query = "SELECT id, at, entry FROM log WHERE id > ? ORDER BY id"
            for row_id, at, entry in self.connection.execute(query, [self.entry_count]).fetchall():
                if row_id != self.entry_count + 1:
                    raise ValueError("the entry is missing")
                if not 0 <= at < _MAX_UNIX_TIME:
                    raise ValueError(f"the time {at} is out of range")
                self.last_entry_at = at
                self.history.apply_entry(at, ENTRY_DECODER.decode(entry))
                self.entry_count = row_id

    def close(self) -> None:
        self.connection.close()

    def _read_first_plan(self) -> Plan:
        with self._wrap_read_errors():
            query = "SELECT * FROM pragma_application_id, pragma_user_version"
            application_id, version = self.connection.execute(query).fetchone()
            if application_id != APPLICATION_ID:
                cause = "This file is not a station log."
                raise InputError(cause, "", self.path, code="not_a_station_log")
            check_format_version("station log", version, LOG_VERSION, self.path)
            (entry,) = self.connection.execute("SELECT entry FROM log WHERE id = 1").fetchone()
            return msgspec.json.decode(entry, type=Plan)

    @contextmanager
    def _wrap_read_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (sqlite3.Error, LookupError, TypeError, ValueError, RecursionError) as error:
            raise InputError(
                f"Cannot read entry {self.entry_count + 1} of the station log ({error}).",
                "If the file is corrupt, restore the whole directory from a copy.",
                self.path,
                code="corrupt_station_log",
                values={"entry": self.entry_count + 1},
            ) from error
