"""Read the episodes of each run in an `eval_info.json`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.source import Source
from robotally.readers.formats._policy_directories import assign_policy_directories
from robotally.readers.normalization.libero_plus import resolve_variant_ids
from robotally.readers.parsing.json_documents import Count, convert_document, load_json
from robotally.suites.libero import TASKS
from robotally.suites.libero_pro import split_suite_name

FORMAT = "LeRobot eval_info"

_VIDEO_PATH = re.compile(r"(?:^|/)(videos/(?:\w[\w-]{0,99}/)?eval_episode_\d{1,9}\.mp4)$")
_TABLE_SCHEMA = pl.Schema(
    dict.fromkeys(("suite", "condition", "episode", "outcome", "start", "video"), pl.String())
    | {"task_id": pl.Int64(), "sum_reward": pl.Float64(), "max_reward": pl.Float64()}
)


class _Episode(msgspec.Struct):
    success: bool | float | None = None
    seed: int | None = None
    sum_reward: float | None = None
    max_reward: float | None = None


class _TaskMetrics(msgspec.Struct):
    successes: list[bool | float | None]
    sum_rewards: list[float | None] = []
    max_rewards: list[float | None] = []
    video_paths: list[str] = []
    per_episode: list[_Episode] = []  # since 0.7


class _Task(msgspec.Struct):
    task_group: str
    task_id: Count
    metrics: _TaskMetrics


class _EvalInfo(msgspec.Struct):
    per_task: list[_Task] = []  # since 0.4
    per_episode: list[_Episode] = []  # before 0.4
    video_paths: list[str] = []


def build_sources(paths: Sequence[Path]) -> list[Source]:
    """Read each of `paths`, and set the directory that names each run's policy."""
    sources = [source for path in paths for source in _read_file(path)]
    return assign_policy_directories(sources, default_stem="eval_info")


def _read_file(path: Path) -> list[Source]:
    document = load_json(path, object)
    if _is_run(document):
        return [_build_source(path, document)]
    # Users also combine several runs in one file, keyed by name.
    entries = document.items() if isinstance(document, dict) else ()
    sources_by_name = {name: _build_source(path, run) for name, run in entries if _is_run(run)}
    if not sources_by_name:
        message = f"{path} is not read: it has neither per_task nor per_episode, as LeRobot's has."
        diagnostic = Diagnostic("unknown_eval_info_schema", message, file=path)
        return [Source(path, FORMAT, pl.DataFrame(), diagnostics=[diagnostic])]
    diagnostic = Diagnostic(
        "policies_from_keys",
        f"The runs in {path.name} are read as policies: {format_list(sources_by_name)}.",
        values={"policies": list(sources_by_name)},
        file=path,
    )
    return [
        replace(
            source,
            episodes=source.episodes.with_columns(policy=pl.lit(name)),
            diagnostics=[*source.diagnostics, diagnostic],
        )
        for name, source in sources_by_name.items()
    ]


def _is_run(document: object) -> bool:
    return isinstance(document, dict) and any(
        isinstance(document.get(key), list) for key in ("per_task", "per_episode")
    )


def _build_source(path: Path, document: object) -> Source:
    info = convert_document(document, _EvalInfo, path)
    tasks: list[tuple[str | None, int | None, list[_Episode], list[str]]] = [
        (task.task_group, task.task_id, _list_episodes(task.metrics), task.metrics.video_paths)
        for task in info.per_task
    ] or [(None, None, info.per_episode, info.video_paths)]
    rows = [
        (
            *(split_suite_name(suite) if suite else (None, None)),
            str(index) if episode.seed is None else f"seed{episode.seed}",
            _parse_outcome(path, episode.success),
            None if episode.seed is None else f"seed{episode.seed}",
            _find_video(path, video_paths[index]) if index < len(video_paths) else None,
            task_id,
            episode.sum_reward,
            episode.max_reward,
        )
        for suite, task_id, episodes, video_paths in tasks
        for index, episode in enumerate(episodes)
    ]
    if not rows:
        cause = f"This {FORMAT} file has no episodes."
        raise InputError(cause, "Remove it from the input.", path, code="no_episodes")
    table, diagnostics = _add_task_labels(pl.DataFrame(rows, _TABLE_SCHEMA, orient="row"), path)
    table = table.select(c.name for c in table if c.count() or c.name == "outcome")
    return Source(path, FORMAT, table, diagnostics=diagnostics)


def _list_episodes(metrics: _TaskMetrics) -> list[_Episode]:
    seeds = dict(enumerate(episode.seed for episode in metrics.per_episode))
    sums, maxima = dict(enumerate(metrics.sum_rewards)), dict(enumerate(metrics.max_rewards))
    return [
        _Episode(success, seeds.get(index), sums.get(index), maxima.get(index))
        for index, success in enumerate(metrics.successes)
    ]


def _parse_outcome(path: Path, success: bool | float | None) -> str | None:
    if success not in (True, False, None):
        raise InputError(
            f"An episode's success must be true or false, got {success}.",
            "Use the file as LeRobot wrote it.",
            path,
            code="non_binary_success",
            values={"value": success},
        )
    return None if success is None else "success" if success else "failure"


def _find_video(path: Path, stored_path: str) -> str | None:
    """Look beside `path`, since `stored_path` is relative to LeRobot's working directory."""
    match = _VIDEO_PATH.search(stored_path)
    if match and (video := path.parent / match[1]).is_file():
        return str(video.absolute())
    return None


def _add_task_labels(table: pl.DataFrame, path: Path) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """Derive tasks from task ids, which are at most 9 in LIBERO and over 2,400 in LIBERO-Plus."""
    default_task = pl.format("{}_{}", "suite", "task_id")
    if table.filter(pl.col("suite").is_in(list(TASKS)), pl.col("task_id") > 9).is_empty():
        instructions = {
            f"{suite}_{task_id}": task
            for suite, tasks in TASKS.items()
            for task_id, task in enumerate(tasks)
        }
        return table.with_columns(task=default_task.replace(instructions)), []
    table = (
        table.drop("condition")
        .hstack(resolve_variant_ids(table["suite"], table["task_id"]))
        .with_columns(
            pl.col("task").fill_null(default_task),
            episode=pl.format("task{}/{}", "task_id", "episode"),
        )
    )
    message = (
        f"{path.name} has task ids above LIBERO's maximum of 9, so they are read as LIBERO-Plus's, "
        "which give each episode's base task and condition."
    )
    return table, [Diagnostic("libero_plus_task_ids", message, file=path)]
