"""Load and validate a study file (docs/running.md)."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.core.toml import load_toml
from robotally.episodes.labels import normalize_labels
from robotally.storage.study.conditions import expand_conditions
from robotally.storage.study.schema import STUDY_VERSION, VISUAL_PERTURBATIONS, RootTable, Study
from robotally.storage.study.tables import convert_table
from robotally.suites.libero import STEP_LIMITS
from robotally.suites.phail import ITEM_LIMIT_S, RUN_SECONDS_PER_ITEM
from robotally_client.rollout.specs import EnvironmentSpec, PolicySpec, TaskSpec

MAX_EPISODE_COUNT = 1_000_000
DEFAULT_LIBERO_CAMERAS = ("agentview", "robot0_eye_in_hand")

_SYNTAX_REMEDY = 'Put text in straight "quotes". Write numbers with a decimal point and no unit.'


def load_study(path: Path) -> Study:
    """Load the study file `path`. Raise an `InputError` that names the file if it is invalid."""
    with attribute_errors_to(path):
        return _parse_study(_load_document(path))


@contextmanager
def attribute_errors_to(path: Path) -> Iterator[None]:
    """Set the file of any `InputError` that has none to `path`."""
    try:
        yield
    except InputError as error:
        error.file = error.file or path
        raise


def _load_document(path: Path) -> dict[str, Any]:
    try:
        return load_toml(path, "study file", STUDY_VERSION, _SYNTAX_REMEDY)
    except InputError as error:
        if isinstance(syntax_error := error.__cause__, tomllib.TOMLDecodeError):
            line = syntax_error.doc.split("\n")[syntax_error.lineno - 1].strip()[:80]
            # repr makes invisible characters visible.
            error.cause = f"Invalid TOML in {line!r}: {syntax_error.msg}."
            error.row = syntax_error.lineno
        raise


def _parse_study(document: Mapping[str, Any]) -> Study:
    root = convert_table(document, RootTable, "the study")
    environment = convert_table(root.environment, EnvironmentSpec, "[environment]")
    default_step_limit = _get_default_step_limit(environment)
    tasks = _parse_tasks(environment)
    environment.tasks = []
    if environment.cameras is None:
        environment.cameras = [*DEFAULT_LIBERO_CAMERAS] if environment.kind == "libero" else []
    policies = {name: _parse_policy(name, table) for name, table in root.policies.items()}
    conditions = expand_conditions(root.conditions, root.seed)
    _check_unique_names("policy", policies)
    _check_unique_names("condition", (name for name, _ in conditions))
    study = Study(
        environment=environment,
        tasks=tasks,
        policies=policies,
        conditions=dict(conditions),
        default_step_limit=default_step_limit,
        default_seconds_per_item={"run": RUN_SECONDS_PER_ITEM, "item": ITEM_LIMIT_S},
        episodes=root.episodes,
        python=root.python,
        ray_gpus=root.ray_gpus,
        videos=root.videos,
    )
    _check_limits(study)
    _check_conditions(study)
    return study


def _get_default_step_limit(environment: EnvironmentSpec) -> int | None:
    if environment.kind != "libero":
        return None
    if environment.suite not in STEP_LIMITS:
        raise InputError(
            "LIBERO needs a suite."
            if environment.suite is None
            else f"LIBERO has no suite {environment.suite!r}.",
            f"In [environment], set suite to one of {format_list(STEP_LIMITS)}.",
            code="invalid_suite",
            values={"suite": environment.suite},
        )
    return STEP_LIMITS[environment.suite]


def _parse_tasks(environment: EnvironmentSpec) -> dict[str, TaskSpec]:
    tasks = environment.tasks
    if not tasks and environment.kind == "libero":
        tasks = [*range(90 if environment.suite == "libero_90" else 10)]
    if not tasks:
        remedy = 'List them, as in tasks = ["reach-v3"].'
        raise InputError("[environment] has no tasks.", remedy, code="no_tasks")
    _check_unique_names("task", map(str, tasks))
    if isinstance(tasks, list):
        return {str(name): TaskSpec(id=name) for name in tasks}
    return {
        name: msgspec.structs.replace(task, id=name) if task.id is None else task
        for name, task in tasks.items()
    }


def _parse_policy(name: str, table: object) -> PolicySpec:
    table_name = f"[policies.{name}]"
    values = {"table": table_name}
    if isinstance(table, str):
        table = {"server" if "://" in table else "import": table}
    policy = convert_table(table, PolicySpec, table_name)
    if (policy.import_path is None) == (policy.server is None):
        cause = f"{table_name} must have exactly one of import and server."
        remedy = 'Write import = "module:name" or server = "ws://HOST:PORT".'
        raise InputError(cause, remedy, code="invalid_policy_source", values=values)
    if policy.import_path and not re.fullmatch(r"\w[\w.]*:\w[\w.]*", policy.import_path):
        cause = f"In {table_name}: {policy.import_path!r} is not an import path."
        remedy = 'For a class Mine in policy.py beside the study file, write "policy:Mine".'
        raise InputError(cause, remedy, code="invalid_import_path", values=values)
    if policy.server and not policy.server.startswith(("ws://", "wss://")):
        cause = f"In {table_name}: server is not a WebSocket URL."
        raise InputError(cause, "Write ws://HOST:PORT.", code="invalid_server_url", values=values)
    if policy.options if policy.server else policy.rename or policy.api_key_env:
        cause = f"{table_name} has a key that would have no effect."
        remedy = "options applies only to import; rename and api_key_env apply only to server."
        raise InputError(cause, remedy, code="unused_key", values=values)
    return policy


def _check_unique_names(noun: str, names: Iterable[str]) -> None:
    """Reject names that are blank, or that label equality would merge when the runs are read."""
    names = list(names)
    seen_keys = set()
    for name, key in zip(names, normalize_labels(names), strict=True):
        if not key or key in seen_keys:
            raise InputError(
                f"The {noun} name {name!r} is {'a duplicate' if key else 'blank'}.",
                f"Give each {noun} a name that differs in more than case and spacing.",
                code="duplicate_name" if key else "blank_name",
                values={"name": name},
            )
        seen_keys.add(key)


def _check_limits(study: Study) -> None:
    environment = study.environment
    if study.episode_count > MAX_EPISODE_COUNT:
        cause = f"The study exceeds the limit of {MAX_EPISODE_COUNT:,} episodes."
        raise InputError(cause, "Split it into several studies.", code="too_many_episodes")
    if environment.max_steps and environment.timer:
        cause = "[environment] has both max_steps and timer."
        raise InputError(cause, "Remove one of them.", code="conflicting_limits")
    if environment.seconds_per_item and not environment.timer:
        cause = "[environment] has seconds_per_item but no timer."
        raise InputError(cause, 'Add timer = "run" or "item".', code="missing_timer")


def _check_conditions(study: Study) -> None:
    for name, condition in study.conditions.items():
        visual_perturbations = sorted(condition.strengths.keys() & VISUAL_PERTURBATIONS)
        if visual_perturbations and not study.environment.cameras:
            raise InputError(
                f"Condition {name!r} has {format_list(visual_perturbations)}, "
                "but the study has no cameras.",
                'Add cameras = ["NAME"] to [environment].',
                code="missing_cameras",
                values={"condition": name},
            )
        if isinstance(condition.reword, dict) and condition.reword.keys() != study.tasks.keys():
            raise InputError(
                f"In condition {name!r}, the keys of reword differ from the task names.",
                f"Use the keys {format_list(study.tasks, 12)}.",
                code="reword_task_mismatch",
                values={"condition": name},
            )
