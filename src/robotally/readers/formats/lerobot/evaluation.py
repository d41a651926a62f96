"""The output of `lerobot-eval`: `eval_info.json` and `recordings/<suite>_<task id>[/env_<n>]`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.episodes.fields import FILE
from robotally.episodes.source import Source
from robotally.readers.formats.lerobot.layout import EVAL_INFO, RECORDINGS
from robotally.readers.formats.lerobot.meta import Dataset
from robotally.readers.normalization.libero_plus import resolve_variant_ids
from robotally.readers.parsing.json_documents import load_json
from robotally.suites.libero import LIBERO_90_SCENES, TASKS

FORMAT = "LeRobot evaluation"
_UNFINISHED = ExclusionReason("unfinished", "unfinished")
_LABEL_SCHEMA = pl.Schema(dict.fromkeys(["_prefix", "suite", "task_id", FILE], pl.String))


class _Metrics(msgspec.Struct):
    successes: list[bool]
    per_episode: list[object] = []  # since 0.7


class _Task(msgspec.Struct):
    metrics: _Metrics


class _EvalInfo(msgspec.Struct):
    per_task: list[_Task]


@dataclass(frozen=True)
class Recording:
    """A recorded dataset, with the labels in its path."""

    dataset: Dataset
    run_directory: Path
    suite: str
    task_id: int
    environment: str  # "" unless the environments ran in parallel

    @property
    def is_empty(self) -> bool:
        return self.dataset.info.total_episodes == 0


def parse_recording(dataset: Dataset) -> Recording | None:
    """Return the labels of `dataset`, or None if it is not a recording of `lerobot-eval`."""
    directory = dataset.root.absolute()
    environment = directory.name if re.fullmatch(r"env_\d+", directory.name) else ""
    directory = directory.parent if environment else directory
    match = re.fullmatch(r"(.+)_(\d{1,18})", directory.name)
    is_in_recordings = directory.parent.name == RECORDINGS
    if match is None or "next.success" not in dataset.info.features:
        return None
    if not is_in_recordings and not environment:
        return None
    run_directory = directory.parents[1] if is_in_recordings else directory.parent
    return Recording(dataset, run_directory, match[1], int(match[2]), environment)


def build_recording_labels(recordings: Sequence[Recording]) -> pl.DataFrame:
    """Return for each recording its episode id prefix, suite, task id and path."""
    rows = [
        (
            f"{recording.suite}_{recording.task_id}/{recording.environment}/".replace("//", "/"),
            recording.suite,
            str(recording.task_id),
            str(recording.dataset.root),
        )
        for recording in recordings
    ]
    return pl.DataFrame(rows, _LABEL_SCHEMA, orient="row")


class EvaluationRun:
    """The recordings in one output directory.

    LeRobot 0.6 saves no episode that reaches the step limit, so an empty recording is a failure
    if its task finished. `eval_info.json` is written last. Without it, the highest task id of a
    suite may still have been running. If that task has an empty recording, the whole task is
    excluded, because its saved episodes are only those that succeeded first.

    Attributes:
        saved: The recordings of finished tasks that have episodes.
        has_simulator_fps: Whether LeRobot 0.7 or later wrote the run, so that fps is correct.
    """

    def __init__(self, directory: Path, recordings: Sequence[Recording]) -> None:
        self.directory, self._info_path = directory, directory / EVAL_INFO
        self._info = load_json(self._info_path, _EvalInfo) if self._info_path.is_file() else None
        tasks = self._info.per_task if self._info else []
        self.has_simulator_fps = any(task.metrics.per_episode for task in tasks)
        self._is_libero_plus = any(r.suite in TASKS and r.task_id > 9 for r in recordings)
        last_ids = {r.suite: r.task_id for r in sorted(recordings, key=lambda r: r.task_id)}
        unfinished_tasks = {
            (recording.suite, recording.task_id)
            for recording in (recordings if self._info is None else [])
            if recording.is_empty and recording.task_id == last_ids[recording.suite]
        }
        self._unfinished = [r for r in recordings if (r.suite, r.task_id) in unfinished_tasks]
        finished = [r for r in recordings if (r.suite, r.task_id) not in unfinished_tasks]
        self.saved = [recording for recording in finished if not recording.is_empty]
        self._empty = [recording for recording in finished if recording.is_empty]

    def complete_sources(self, saved_sources: Sequence[Source], is_whole: bool) -> list[Source]:
        """Add the unsaved episodes and the task labels to the sources of `saved`.

        If the input `is_whole` run, the episode count is verified against `eval_info.json`.
        """
        sources = [*saved_sources, *([self._build_unsaved_source()] if self._empty else [])]
        instructions = {
            f"{suite}_{task_id}": task
            for suite, tasks in TASKS.items()
            for task_id, task in enumerate(tasks)
        } | {
            f"{suite}_{task_id}": task
            for source in saved_sources
            for suite, task_id, task in source.episodes["suite", "task_id", "task"].rows()
            if task
        }
        sources = [
            replace(source, episodes=self._label_tasks(source.episodes, instructions))
            for source in sources
        ]
        if self._info is None:
            return [*sources, self._build_unfinished_source()]
        return [*sources, self._verify_count(self._info, sources)] if is_whole else sources

    def _label_tasks(self, episodes: pl.DataFrame, instructions: Mapping[str, str]) -> pl.DataFrame:
        task_key = pl.format("{}_{}", "suite", "task_id")
        task = pl.coalesce(pl.col("task").replace("", None), task_key.replace(instructions))
        # LIBERO-90 repeats instructions across scenes.
        scenes = {f"libero_90_{task_id}": scene for task_id, scene in enumerate(LIBERO_90_SCENES)}
        scene = task_key.replace_strict(scenes, default=None, return_dtype=pl.String)
        episodes = episodes.with_columns(task=pl.coalesce(scene + " " + task, task))
        if not self._is_libero_plus:
            return episodes
        # The instruction of a language variant is a paraphrase, with no suffix to parse.
        variants = resolve_variant_ids(episodes["suite"], episodes["task_id"])
        return episodes.with_columns(variants.with_columns(pl.coalesce("task", episodes["task"])))

    def _build_unsaved_source(self) -> Source:
        episodes = build_recording_labels(self._empty).with_columns(
            episode=pl.col("_prefix") + "0", task=pl.lit(None, pl.String), outcome=pl.lit("failure")
        )
        diagnostic = Diagnostic(
            "empty_recordings_failed",
            f"{format_count(len(self._empty), 'empty recording')} of {self.directory.name} counted "
            "as failed: lerobot-eval 0.6 does not save an episode that reaches the step limit.",
            values={"count": len(self._empty)},
        )
        files = [file for recording in self._empty for file in recording.dataset.files]
        table = episodes.drop("_prefix")
        return Source(self.directory, FORMAT, table, diagnostics=[diagnostic], files=files)

    def _build_unfinished_source(self) -> Source:
        count = sum(recording.dataset.info.total_episodes or 1 for recording in self._unfinished)
        message = f"{self.directory.name} has no {EVAL_INFO}, so the run may be unfinished."
        if count:
            message += (
                f" {format_count(count, 'episode')} of its last task are excluded: an empty "
                "recording there is either a timeout or an interrupted episode."
            )
        diagnostic = Diagnostic(
            "unfinished_run", message, severity="warning", values={"excluded_count": count}
        )
        return Source(
            self.directory,
            FORMAT,
            pl.DataFrame(),
            excluded={_UNFINISHED: count} if count else {},
            diagnostics=[diagnostic],
            files=[file for recording in self._unfinished for file in recording.dataset.files],
        )

    def _verify_count(self, info: _EvalInfo, sources: Sequence[Source]) -> Source:
        """Return an empty source that accounts for `eval_info.json`."""
        path = self._info_path
        listed = sum(len(task.metrics.successes) for task in info.per_task)
        recorded = sum(source.episodes.height for source in sources)
        cause = (
            f"The file lists {format_count(listed, 'episode')}; the recordings have {recorded:,}."
        )
        values = {"listed": listed, "recorded": recorded}
        if recorded < listed:
            remedy = f"Restore the recordings, or read this file alone for its {listed:,} outcomes."
            raise InputError(cause, remedy, path, code="missing_episodes", values=values)
        message = f"{path}: {cause} The recordings are used."
        diagnostic = Diagnostic("surplus_recordings", message, values=values, file=path)
        return Source(path, FORMAT, pl.DataFrame(), diagnostics=[diagnostic] * (recorded > listed))
