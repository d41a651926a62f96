"""Map the static values of episodes to fields."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.fields import FIELDS
from robotally.readers.formats._datasets.diagnostics import report_missing_outcomes
from robotally.readers.formats._labels import build_label_table
from robotally.readers.formats.positronic.clock import resolve_durations
from robotally.readers.formats.positronic.recordings import Recording
from robotally.readers.options import SourceOptions

type Static = Mapping[str, Any]

_SERVER = "inference.policy.server"
_ENDPOINT = "inference.policy.label"
_KEYS_BY_FIELD = {
    "items_total": "eval.total_items",
    "items_moved": "eval.successful_items",
    "suite": "eval.suite",
    "start": "eval.seed",
}
_OBJECT_INSTRUCTION = re.compile(r"Pick all the (?!items )(.+) one by one from .*")
_RENAMED_KEYS = {"eval.tote_placement": "tote_placement", "eval.external_camera": "external_camera"}


class PolicyNames:
    """Names the policies of all datasets together, so that no checkpoints merge silently."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._checkpoints: dict[str | None, set[str | None]] = {}
        for recording in recordings:
            model, checkpoint = _get_model(recording.static), _get_checkpoint(recording.static)
            self._checkpoints.setdefault(model, set()).add(checkpoint)
        declared = {str(r.static["model"]) for r in recordings if r.static.get("model")}
        self._pooled = sorted(model for model in declared if len(self._checkpoints[model]) > 1)

    def get_name(self, static: Static) -> str | None:
        """Return the policy of the episode with the values `static`."""
        model, checkpoint = _get_model(static), _get_checkpoint(static)
        if static.get("model") or not checkpoint or len(self._checkpoints[model]) == 1:
            return model
        return f"{model} {checkpoint}" if model else checkpoint

    def report_pooled_checkpoints(self) -> list[Diagnostic]:
        """Return a note if a declared `model` has several checkpoints."""
        if not self._pooled:
            return []
        message = (
            f"The runs of {format_list(self._pooled)} come from several checkpoints. Separate them "
            f"with {format_options(by='checkpoint')}, or select one with "
            f"{format_options(where={'checkpoint': 'NAME'})}."
        )
        return [Diagnostic("pooled_checkpoints", message, values={"policies": self._pooled})]


def build_episode_table(
    recordings: Sequence[Recording], policies: PolicyNames, root: Path, options: SourceOptions
) -> tuple[pl.DataFrame, dict[str, str], list[Diagnostic]]:
    """Return the episodes of the dataset `root`, the static key of each field, and diagnostics."""
    durations = resolve_durations(recordings)
    rows = [
        {**_build_row(recording, policies), "duration_s": duration}
        for recording, duration in zip(recordings, durations, strict=True)
    ]
    if {row["outcome"] for row in rows} == {"timeout", None} and any(
        row["outcome"] is None and row.get("eval.terminated") for row in rows
    ):
        # No episode that ended in time is scored yet, so the timeouts alone would read 0%.
        rows = [{**row, "outcome": None} for row in rows]
    table = build_label_table(rows).with_columns(
        video=pl.Series(map(_find_video, recordings), dtype=pl.String)
    )
    keys = {**_KEYS_BY_FIELD, "task": "eval.object", "outcome": "eval.outcome", "policy": "model"}
    columns = {field: key for field, key in keys.items() if key in table.columns}
    diagnostics = []
    if count := sum(row["outcome"] is None for row in rows):
        cause = f"{root.absolute().name} has no verdict for {format_count(count, 'episode')}."
        diagnostics += report_missing_outcomes(cause, options, count=count)
    if count := sum("meta.json" not in recording.file_names for recording in recordings):
        message = f"{root.name} lacks the meta.json of {format_count(count, 'episode')}."
        diagnostics.append(Diagnostic("missing_metadata", message, values={"count": count}))
    return table, columns, diagnostics


def _build_row(recording: Recording, policies: PolicyNames) -> dict[str, Any]:
    static = recording.static
    # A static key that equals a field name is not that field: PhAIL's `variant` is the checkpoint.
    labels = {
        _RENAMED_KEYS.get(key, key): value
        for key, value in static.items()
        if key not in FIELDS and key != "success"
    }
    return {
        **labels,
        **{field: static.get(key) for field, key in _KEYS_BY_FIELD.items()},
        "policy": policies.get_name(static),
        "checkpoint": _get_checkpoint(static),
        "task": _get_task(static),
        "outcome": _get_outcome(static),
        "time_limit_s": _get_time_limit(static),
        "order": recording.created_s,
        "initial_row": True,
        "uid": recording.uid,
    }


def _get_first_value(static: Static, *keys: str) -> str | None:
    return next((str(static[key]) for key in keys if static.get(key) not in (None, "")), None)


def _get_model(static: Static) -> str | None:
    name = _get_first_value(static, "model", _ENDPOINT, f"{_SERVER}.type", "inference.policy.type")
    return None if name == "remote" else name


def _get_checkpoint(static: Static) -> str | None:
    keys = (f"{_SERVER}.experiment_name", f"{_SERVER}.checkpoint_id")
    return (
        _get_first_value(static, "variant")
        or ":".join(filter(None, (_get_first_value(static, key) for key in keys)))
        or _get_first_value(
            static, f"{_SERVER}.checkpoint_path", "inference.policy.checkpoint_path"
        )
    )


def _get_task(static: Static) -> str | None:
    task = _get_first_value(static, "eval.object", "eval.task", "task", "eval.task_id")
    match = _OBJECT_INSTRUCTION.fullmatch(task or "")
    return match[1].capitalize() if match else task


def _get_outcome(static: Static) -> str | None:
    if (verdict := _get_first_value(static, "eval.outcome")) not in (None, "UNSCORED"):
        return verdict
    success, terminated = static.get("eval.success"), static.get("eval.terminated")
    # `eval.terminated` is false on a timeout. Otherwise, a simulator can omit `eval.success` on
    # failure, but on a real robot its absence is no verdict.
    is_unscored = static.get("eval.universe") == "real" or static.get("eval.ended_by") == "operator"
    if success is None and (terminated is None or (terminated and is_unscored)):
        return None
    if success not in (None, False):
        return str(success)
    return "timeout" if terminated is False else "failure"


def _get_time_limit(static: Static) -> Any:
    match static:
        case {"eval.cap_per_item": int(cap) | float(cap), "eval.total_items": int(item_count)}:
            return cap * item_count or None
    return static.get("eval.timeout")


def _find_video(recording: Recording) -> str | None:
    names = (name for name in recording.file_names if name.endswith(".mp4"))
    return next((f"{recording.directory}/{name}" for name in names), None)
