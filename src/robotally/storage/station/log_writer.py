"""The writer of the log. An entry is durable before its request is acknowledged."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from robotally.core.files import open_atomic_output
from robotally.storage.station.entries import AnyEntry, Plan
from robotally.storage.station.errors import RequestRejectedError, WriteFailedError
from robotally.storage.station.layout import LOG_FILE
from robotally.storage.station.log import APPLICATION_ID, ENTRY_DECODER, LOG_VERSION, LogReader

_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {LOG_VERSION};
CREATE TABLE log (
    id INTEGER PRIMARY KEY, at REAL NOT NULL, request TEXT UNIQUE, entry TEXT NOT NULL
);
CREATE TRIGGER no_update BEFORE UPDATE ON log BEGIN SELECT RAISE(ABORT, 'append only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON log BEGIN SELECT RAISE(ABORT, 'append only'); END;
"""


def create_log(directory: Path, plan: Plan, at: float) -> None:
    """Write a log whose only entry is `plan`, at Unix time `at`."""
    with (
        _wrap_write_errors(directory / LOG_FILE),
        open_atomic_output(directory / LOG_FILE) as temporary_path,
        closing(sqlite3.connect(temporary_path, isolation_level=None)) as connection,
    ):
        connection.executescript(_SCHEMA)
        _insert_entry(connection, at, plan, None)


class LogWriter(LogReader):
    """A log that is open for appending. Several processes may write to one log."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self.connection.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Hold the write lock. `history` is updated on entry and after the commit."""
        with _wrap_write_errors(self.path):
            # With a write-ahead log a tap costs one flush, and readers never block it.
            self.connection.executescript("PRAGMA journal_mode = WAL; BEGIN IMMEDIATE")
            try:
                self.read_new_entries()
                yield
                self.connection.commit()
            finally:
                self.connection.rollback()
        self.read_new_entries()

    def append_entry(self, at: float, entry: AnyEntry, request_id: str | None = None) -> None:
        """Append `entry` at Unix time `at`. Call it inside `open_transaction`."""
        # An older robotally would ignore the keys that it does not know.
        if self.connection.execute("PRAGMA user_version").fetchone() != (LOG_VERSION,):
            self.connection.execute(f"PRAGMA user_version = {LOG_VERSION}")
        _insert_entry(self.connection, at, entry, request_id)

    def has_request(self, request_id: str) -> bool:
        """Return whether an entry was appended for `request_id`."""
        cursor = self.connection.execute("SELECT 1 FROM log WHERE request = ?", [request_id])
        return bool(cursor.fetchall())

    def close(self) -> None:
        # Leave a single file, which can be read from a read-only directory. This fails while
        # another process has the log open; that process then does it on closing.
        with suppress(sqlite3.Error):
            self.connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
        super().close()


def _insert_entry(
    connection: sqlite3.Connection, at: float, entry: AnyEntry, request_id: str | None
) -> None:
    try:
        encoded = msgspec.json.encode(entry)
        ENTRY_DECODER.decode(encoded)  # an invalid entry could never be removed from the log
    except ValueError as error:
        raise RequestRejectedError(f"Invalid entry: {error}.", code="invalid_entry") from error
    row = [at, request_id, encoded.decode()]
    connection.execute("INSERT INTO log (at, request, entry) VALUES (?, ?, ?)", row)


@contextmanager
def _wrap_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise WriteFailedError(f"Not saved: {error}.", path) from error
