"""JSON results: `<benchmark>_aggregate.json`, and the shard and merged files before 0.3."""

import re
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.errors import InputError
from robotally.readers.formats.vla_eval.exports import fetch_exported_steps
from robotally.readers.formats.vla_eval.model import Episode, Header, Run, derive_status
from robotally.readers.parsing.json_documents import Count, convert_document, load_json

FORMAT = "vla-eval aggregate"


class _EpisodeRecord(msgspec.Struct, gc=False):
    episode_id: Count | str  # before 0.1: "<task>_ep12"
    metrics: dict[str, Any] | None = None
    success: bool | None = None  # before 0.1, instead of `metrics`
    steps: Count | None = None
    elapsed_sec: float | None = None
    failure_reason: str | None = None
    eid: str | None = None


class _TaskRecord(msgspec.Struct):
    task: str
    episodes: list[_EpisodeRecord]


class _Shard(msgspec.Struct):
    id: Count
    total: Count


class _Aggregate(Header, kw_only=True):
    tasks: list[_TaskRecord]
    partial: bool = False
    shard: _Shard | None = None


_NON_CONTEXT_KEYS = {*_EpisodeRecord.__struct_fields__, "sid", "task", "failure_detail"}


def read_aggregate(path: Path) -> Run:
    """Read the episodes in `path`. The file's own rates and totals are ignored."""
    document = load_json(path, dict[str, Any])
    aggregate = convert_document(document, _Aggregate, path)
    episodes = [
        _build_episode(path, aggregate.benchmark, task.task, record, raw_record)
        for task, raw_task in zip(aggregate.tasks, document["tasks"], strict=True)
        for record, raw_record in zip(task.episodes, raw_task["episodes"], strict=True)
    ]
    run = Run(path, FORMAT, aggregate, episodes, fetch_exported_steps, path.parent)
    run.is_unfinished = aggregate.partial
    if aggregate.shard and "eval_id" not in document:
        run.shard = (aggregate.shard.id, aggregate.shard.total)
    return run


def _build_episode(
    path: Path, benchmark: str, task: str, record: _EpisodeRecord, raw_record: dict[str, Any]
) -> Episode:
    number_match = re.search(r"(?:^|_ep)(\d{1,13})$", str(record.episode_id))
    if not number_match:
        raise InputError(
            f"episode_id must end in a number, got {record.episode_id!r}.",
            "Use the file as vla-eval wrote it.",
            path,
            code="invalid_episode_id",
        )
    metrics = record.metrics or {"success": record.success}
    status = derive_status(metrics, record.failure_reason)
    return Episode(
        task=task,
        number=int(number_match[1]),
        status=status,
        step_count=record.steps,
        context={key: value for key, value in raw_record.items() if key not in _NON_CONTEXT_KEYS},
        results={
            **metrics,
            "elapsed_sec": record.elapsed_sec,
            "failure_reason": record.failure_reason,
        },
        uid=record.eid or (benchmark, task, number_match[1], status, record.elapsed_sec),
    )
