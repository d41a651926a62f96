import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.diagnostics import raises_input_error
from support.station import BLINDED_NAMES

from robotally.core.errors import InputError
from robotally.readers.pipeline import read

STORED_V1 = Path(__file__).parents[2] / "stored" / "station-v1"


NEXT_ENTRY = 31  # the stored log has 30 entries


def test_only_the_plan_entry_names_policies(driver):
    driver.complete_run()
    rows = driver.study.log.connection.execute("SELECT entry FROM log WHERE id > 1").fetchall()
    assert len(rows) == 6
    assert not any(secret in entry for secret in BLINDED_NAMES for (entry,) in rows)


@pytest.mark.parametrize(
    ("statement", "code", "entry"),
    [
        ("PRAGMA user_version = 99", "unsupported_version", None),
        ("PRAGMA application_id = 0", "not_a_station_log", None),
        ("DROP TRIGGER no_delete; DELETE FROM log WHERE id = 3", "corrupt_station_log", 3),
        ("DROP TRIGGER no_delete; DELETE FROM log", "corrupt_station_log", 1),
        (
            "DROP TRIGGER no_update; UPDATE log SET entry = replace(entry, ':\"seed', ':\"x')",
            "corrupt_station_log",
            2,
        ),
        ("INSERT INTO log (at, entry) VALUES (0, '{')", "corrupt_station_log", NEXT_ENTRY),
        (
            """INSERT INTO log (at, entry) VALUES (1e99, '{"entry":"unblind"}')""",
            "corrupt_station_log",
            NEXT_ENTRY,
        ),
        (
            """INSERT INTO log (at, entry) VALUES (0, '{"entry":"resume","run":"x"}')""",
            "corrupt_station_log",
            NEXT_ENTRY,
        ),
    ],
)
def test_newer_or_corrupt_log_is_rejected(tmp_path, statement, code, entry):
    directory = shutil.copytree(STORED_V1, tmp_path / "study")
    with closing(sqlite3.connect(directory / "station.sqlite")) as connection:
        connection.executescript(statement)
    with raises_input_error(code) as error:
        read(directory)
    assert error.value.values.get("entry") == entry


def test_log_with_mutated_bytes_is_read_or_rejected(tmp_path):
    original, rng, rejected_count = (STORED_V1 / "station.sqlite").read_bytes(), random.Random(0), 0
    nonzero_offsets = [offset for offset, byte in enumerate(original) if byte]
    for _ in range(60):
        changed = bytearray(original)
        changed[rng.choice(nonzero_offsets)] = rng.choice(b'\0\xff09"a')
        (tmp_path / "station.sqlite").write_bytes(changed)
        try:
            read(tmp_path)
        except InputError:
            rejected_count += 1
    assert rejected_count > 15


def test_log_is_append_only(driver):
    for statement in ("UPDATE log SET at = 0", "DELETE FROM log"):
        with pytest.raises(sqlite3.IntegrityError, match="append only"):
            driver.study.log.connection.execute(statement)
