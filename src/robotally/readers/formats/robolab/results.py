"""Parse the results file and the event logs into episode fields."""

import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

import msgspec

from robotally.episodes.fields import FIELDS_BY_NAME
from robotally.readers.parsing.json_documents import (
    Count,
    convert_document,
    load_json,
    load_json_lines,
)

DROP_EVENT = "TARGET_OBJECT_DROPPED"


class Result(msgspec.Struct):
    """One episode of the results file. `extras` holds the keys that variation scripts add."""

    episode: Count
    success: bool | None
    env_name: str | None = None
    task_name: str | None = None
    task: str | None = None  # the environment, in old files
    run: Count | None = None
    env_id: Count | None = None
    policy: str | None = None
    instruction: str = ""
    instruction_type: str = "default"
    attributes: list[str] | None = None
    score: float | None = None
    reason: str | None = None
    episode_step: Count | None = None
    dt: Annotated[float, msgspec.Meta(ge=1e-6, le=1e3)] | None = None
    metrics: dict[str, Any] | None = None
    events: dict[str, Any] | None = None
    extras: dict[str, Any] = {}

    @property
    def environment(self) -> str:
        return self.env_name or self.task or self.task_name or ""

    @property
    def recording(self) -> tuple[str, str]:
        """The name of the HDF5 file and of the episode's group."""
        if self.run is None or self.env_id is None:
            return "data.hdf5", f"demo_{self.episode}"
        return f"run_{self.run}.hdf5", f"demo_{self.env_id}"


class _Event(msgspec.Struct):
    step: Annotated[int, msgspec.Meta(lt=2**40)]  # -1 if it is unknown
    name: str = ""


class _EventLog(msgspec.Struct):
    events: list[_Event] = []


def load_results(path: Path) -> list[Result]:
    """Return the episodes in `path`, in the order in which they were appended."""
    if path.suffix == ".jsonl":
        records = load_json_lines(path, dict[str, Any])
    else:
        records = load_json(path, list[dict[str, Any]])
    known = {*Result.__struct_fields__, *FIELDS_BY_NAME, "duration", "run_name"}
    results = []
    for row, record in enumerate(records, 1):
        result = convert_document(record, Result, path, row if path.suffix == ".jsonl" else None)
        result.extras = {key: value for key, value in record.items() if key not in known}
        results.append(result)
    return results


def load_events(path: Path) -> list[tuple[int, str]]:
    """Return the step and name of each event in a version 2 log. Older logs give none."""
    log = load_json(path, _EventLog | list[object])  # type: ignore[arg-type]
    events = log.events if isinstance(log, _EventLog) else []
    return [(event.step, event.name) for event in events if event.step >= 0]


def build_fields(result: Result, event_names: Collection[str]) -> dict[str, Any]:
    """Return the fields of `result`, with a count for each of `event_names`."""
    environment = result.environment
    task = result.task_name or environment
    # Every variation script records the lighting, and registers an environment per variation.
    variation = environment.replace(task, "").strip("_") if "lighting_type" in result.extras else ""
    phrasing = (
        "" if result.instruction_type == "default" else f"{result.instruction_type} instruction"
    )
    return {
        **result.extras,
        **{f"robolab_{name}": value for name, value in (result.metrics or {}).items()},
        **{name.lower(): (result.events or {}).get(name, 0) for name in event_names},
        "episode": result.episode if environment == task else f"{environment}/{result.episode}",
        "policy": result.policy,
        "task": task or None,
        "condition": " + ".join(filter(None, [variation, phrasing])) or "baseline",
        # `success` is Isaac Lab's `terminated`, so any other episode reached the time limit.
        "outcome": {True: "success", False: "timeout", None: None}[result.success],
        "score": None if result.score is None or math.isnan(result.score) else result.score,
        "note": result.reason,
        "attributes": "+".join(sorted(result.attributes or [])) or None,
        "steps": result.episode_step,
        "rate_hz": result.dt and round(1 / result.dt, 6),
        "rate_source": result.dt and "the file's dt",
        "initial_row": False,  # poses and states are recorded after each step
    }


def list_video_names(result: Result) -> list[str]:
    """Return the possible names of the episode's video, with the policy's camera first."""
    stem = re.sub(r"[^\w\s]", "", result.instruction).replace(" ", "_")
    stem += f"_{result.episode if result.run is None else result.run}"
    return [
        f"{stem}{environment}{camera}.mp4"
        for camera in ("", "_viewport")
        for environment in (f"_env{result.env_id}", "")
    ]
