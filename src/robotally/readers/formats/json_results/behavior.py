"""BEHAVIOR's `json/{task}_{instance}_{rollout}.json`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl

from robotally.episodes.fields import FILE
from robotally.episodes.source import Source
from robotally.readers.formats._secondary import Rank
from robotally.readers.formats._sources import build_outcome_column, drop_null_columns
from robotally.readers.formats.json_results.records import Record
from robotally.readers.parsing.json_documents import Count, convert_document

FORMAT = "BEHAVIOR results"

_FILE_STEM = re.compile(r"(.+)_(\d+)_(\d+)")


class _Score(msgspec.Struct):
    final: Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Time(msgspec.Struct):
    simulator_steps: Count | None = None
    simulator_time: float | None = None


class _Rollout(msgspec.Struct):
    q_score: _Score
    time: _Time
    # The 2025 challenge's files have none of these.
    task: str | None = None
    instance_id: Count | None = None
    success: bool | None = None


def is_behavior_rollout(document: Mapping[str, Any]) -> bool:
    """Return whether `document` has the metrics of BEHAVIOR's evaluator."""
    return all(isinstance(document.get(key), dict) for key in ("q_score", "time"))


def parse_behavior_rollout(document: Mapping[str, Any], path: Path) -> Record:
    """Return the episode in `document`. Its Q-score is 1 if and only if it is a success."""
    rollout = convert_document(document, _Rollout, path)
    name_match = _FILE_STEM.fullmatch(path.stem)
    task, instance = name_match.group(1, 2) if name_match else (None, None)
    return {
        FILE: str(path),
        "episode": path.stem,
        "suite": "behavior_1k",
        "task": rollout.task or task,
        "start": instance if rollout.instance_id is None else str(rollout.instance_id),
        "success": rollout.q_score.final == 1 if rollout.success is None else rollout.success,
        "score": rollout.q_score.final,
        "steps": rollout.time.simulator_steps,
        "duration_s": rollout.time.simulator_time,
    }


def build_behavior_runs(records_by_path: Mapping[Path, Record]) -> list[tuple[Source, str]]:
    """Return one source for each directory of rollouts, with the directory's name."""
    paths_by_directory: dict[Path, list[Path]] = defaultdict(list)
    for path in records_by_path:
        paths_by_directory[path.absolute().parent].append(path)
    runs = []
    for directory, paths in paths_by_directory.items():
        table = pl.from_dicts([records_by_path[path] for path in paths], infer_schema_length=None)
        table = table.with_columns(build_outcome_column(pl.col("success"))).drop("success")
        source = Source(
            directory,
            FORMAT,
            drop_null_columns(table),
            files=paths,
            policy_directory=directory.parent if directory.name == "json" else directory,
            rank=Rank.EPISODE_JSON,
        )
        runs.append((source, directory.name))
    return runs
