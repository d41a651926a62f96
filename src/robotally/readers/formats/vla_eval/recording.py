"""Read `recording-<id>.sqlite` without modifying it or blocking its writer."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.errors import InputError
from robotally.readers.formats.vla_eval.model import Episode, Header, Run, derive_status
from robotally.readers.formats.vla_eval.signatures import SQLITE_MAGIC
from robotally.readers.parsing.json_documents import RESTORE_REMEDY, Count, convert_document

FORMAT = "vla-eval recording"

_EPISODES_QUERY = """
    SELECT sid, eid, eval_id, task_name, episode_id, steps, elapsed_sec, failure_reason, jsonl_path,
        EXISTS (SELECT 1 FROM step_rows AS s WHERE s.sid = e.sid AND s.eid = e.eid),
        coalesce(nullif(metrics, ''), '{}'), coalesce(nullif(context, ''), '{}')
    FROM episode_results AS e ORDER BY rowid
"""
# SQLite preserves a subquery's order for an aggregate function (select.c, flattening rule 16).
# Without ORDER BY, the steps are in storage order whenever the planner skips the key's index.
_ORDERED_STEPS_QUERY = "SELECT fields FROM step_rows WHERE sid = ? AND eid = ? ORDER BY step_id"
_ALL_STEPS_QUERY = f"SELECT group_concat(fields, '\n') FROM ({_ORDERED_STEPS_QUERY})"
_FIRST_STEP_QUERY = f"{_ORDERED_STEPS_QUERY} LIMIT 1"
# Per table, whether an entry is finished. The work queue, being last, overrides the shards.
_FINISHED_EXPRESSIONS = {
    "eval_shards": "count(*) >= max(num_shards) AND min(complete)",
    "work_queue": "min(done)",
}
_LOCKLESS_VFS = "win32-none" if os.name == "nt" else "unix-none"
_LOCK_TIMEOUT_S = 60
# SQLite's error name to the error code and the remedy.
_SQLITE_ERRORS = {
    "SQLITE_BUSY": (
        "database_locked",
        f"Another process has held its lock for {_LOCK_TIMEOUT_S} s. Try again.",
    ),
    "SQLITE_TOOBIG": (
        "episode_too_large",
        "The limit for one episode's steps is 1 GB. Record fewer fields.",
    ),
    "SQLITE_READONLY_ROLLBACK": (
        "interrupted_transaction",
        "Its writer was stopped during a transaction. Run `vla-eval export` to roll that back.",
    ),
}
_DAMAGED_DATABASE = ("damaged_database", f"It may be truncated or damaged. {RESTORE_REMEDY}")


class _EpisodeRow(msgspec.Struct, array_like=True, gc=False):
    sid: str
    eid: str
    eval_id: str
    task: str | None
    number: Count
    step_count: Count | None
    elapsed_sec: float | None
    failure_reason: str | None
    jsonl_path: str | None
    has_steps: int
    metrics: dict[str, Any]
    context: dict[str, Any]


def read_recording(path: Path) -> tuple[list[Run], list[str]]:
    """Return the benchmark entries in `path`, and its export paths relative to its directory."""
    with _open_database(path) as database:
        database.execute("BEGIN")  # read one snapshot, since a writer may be active
        entries = database.execute("SELECT eval_id, metadata FROM eval_metadata").fetchall()
        records = database.execute(_EPISODES_QUERY).fetchall()
        unfinished_ids = _find_unfinished_entries(database)
    try:
        metadata = {eval_id: json.loads(text) for eval_id, text in entries}
        objects = json.loads("[" + ",".join(f"[{row[-2]},{row[-1]}]" for row in records) + "]")
        records = [(*row[:-2], *pair) for row, pair in zip(records, objects, strict=True)]
    except (ValueError, TypeError, RecursionError) as error:
        cause = f"This {FORMAT} contains invalid JSON."
        raise InputError(cause, RESTORE_REMEDY, path, code="invalid_json") from error
    headers = convert_document(metadata, dict[str, Header], path)
    rows = convert_document(records, list[_EpisodeRow], path)
    if not rows:
        remedy = "Wait for an episode to end, copy its -wal file too, or remove it from the input."
        raise InputError(f"This {FORMAT} has no episodes.", remedy, path, code="no_episodes")

    rows_by_entry: dict[str, list[_EpisodeRow]] = defaultdict(list)
    for row in rows:
        rows_by_entry[row.eval_id].append(row)
    runs = []
    for eval_id, entry_rows in rows_by_entry.items():
        runs.append(_build_run(path, headers.get(eval_id) or Header(benchmark=eval_id), entry_rows))
        runs[-1].is_unfinished = eval_id in unfinished_ids
    for eval_id in sorted({*headers, *unfinished_ids} - {*rows_by_entry}):
        message = f"{path.name} has no episodes of {eval_id}, which was started."
        runs[0].add_diagnostic("empty_benchmark_entry", message, eval_id=eval_id)
    sidecars = [Path(f"{path}-{suffix}") for suffix in ("wal", "shm", "journal")]
    runs[0].files += filter(Path.exists, sidecars)
    return runs, [row.jsonl_path for row in rows if row.jsonl_path]


def _build_run(path: Path, header: Header, rows: list[_EpisodeRow]) -> Run:
    run = Run(path, FORMAT, header, [], partial(_fetch_recorded_steps, path), path.parent)
    latest_attempts: dict[object, Episode] = {}
    for row in rows:
        episode = Episode(
            task=row.task or "",
            number=row.number,
            status=derive_status(row.metrics, row.failure_reason),
            step_count=row.step_count,
            context=row.context,
            results={
                **row.metrics,
                "elapsed_sec": row.elapsed_sec,
                "failure_reason": row.failure_reason,
            },
            uid=row.eid,
            step_location=(row.sid, row.eid) if row.has_steps else None,
        )
        # As in vla-eval's export: keep the last attempt, and every row without `task_idx` (< 0.7).
        key = (row.task, row.number, str(row.context.get("task_idx", row.eid)))
        if key in latest_attempts:
            run.superseded_episodes.append(latest_attempts[key])
        latest_attempts[key] = episode
    run.episodes = list(latest_attempts.values())
    if run.superseded_episodes:
        run.add_diagnostic(
            "reruns_superseded",
            f"{path.name} has reruns. The last attempt at each episode counts, as in vla-eval.",
        )
    return run


def _find_unfinished_entries(database: sqlite3.Connection) -> set[str]:
    tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    finished_by_id: dict[str, int] = {}
    for table, expression in _FINISHED_EXPRESSIONS.items():
        if table in tables:
            query = f"SELECT eval_id, {expression} FROM {table} GROUP BY 1"
            finished_by_id.update(database.execute(query))
    return {str(eval_id) for eval_id, is_finished in finished_by_id.items() if not is_finished}


def _fetch_recorded_steps(
    path: Path, keys: Sequence[tuple[str, str]], first_step_only: bool
) -> Iterator[bytes]:
    query = _FIRST_STEP_QUERY if first_step_only else _ALL_STEPS_QUERY
    with _open_database(path) as database:
        database.text_factory = bytes
        database.execute("PRAGMA cache_size = 50")  # few pages are read twice
        for key in keys:
            rows = database.execute(query, key).fetchall()
            yield rows[0][0] if rows and isinstance(rows[0][0], bytes) else b""


@contextmanager
def _open_database(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with path.open("rb") as file:
            head = file.read(20)
        if not head.startswith(SQLITE_MAGIC) or path.stat().st_size % 512:
            cause = f"This {FORMAT} is truncated, or is not an SQLite database."
            raise InputError(cause, RESTORE_REMEDY, path, code="damaged_database")
        real_path = path.resolve()
        # A WAL database without a -shm file has no writer. Disable locking for it: SQLite would
        # otherwise create files beside the recording, or fail in a read-only directory.
        is_idle_wal = head[18] == 2 and not Path(f"{real_path}-shm").exists()
        uri = f"{real_path.as_uri()}?mode=ro"
        if is_idle_wal:
            uri += f"&vfs={_LOCKLESS_VFS}" if Path(f"{real_path}-wal").exists() else "&immutable=1"
        with closing(sqlite3.connect(uri, uri=True, timeout=_LOCK_TIMEOUT_S)) as database:
            if is_idle_wal:
                database.execute("PRAGMA locking_mode = EXCLUSIVE")
            yield database
    except (sqlite3.Error, OSError, UnicodeError) as error:
        code, remedy = _SQLITE_ERRORS.get(getattr(error, "sqlite_errorname", ""), _DAMAGED_DATABASE)
        raise InputError(
            f"Cannot read this {FORMAT} ({error}).", remedy, path, code=code
        ) from error
