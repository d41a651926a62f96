"""Build a plan from options, and store it in a station directory."""

import secrets
import time
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from robotally.core.errors import InputError
from robotally.core.options import format_option_name, format_options
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.fields import FIELDS
from robotally.episodes.labels import normalize_labels
from robotally.station.command_options import parse_commands, split_assignment
from robotally.station.study import open_study
from robotally.stats.sequential_comparison import RULE_VERSION
from robotally.storage.station.entries import Plan, Policy
from robotally.storage.station.layout import LOG_FILE
from robotally.storage.station.log_writer import create_log
from robotally.storage.station.schedule import count_setups
from robotally.storage.station.sealed import acquire_server_lock
from robotally.suites.phail import ITEM_LIMIT_S, RUN_SECONDS_PER_ITEM

_DEFAULT_SECONDS_PER_ITEM = {"v1.0": RUN_SECONDS_PER_ITEM, "per-item": ITEM_LIMIT_S}
_DEFAULT_ITEM_COUNT = 8
_MAX_SETUP_COUNT = 10_000
_RESERVED_FACTOR_NAMES = {*FIELDS, "success", "protocol", "note"}
_RUBRIC_COLUMNS = {"score", "stage", "failure_mode"}


def build_plan(
    *,
    policies: Sequence[str],
    tasks: Sequence[str],
    items: int | None = None,
    factors: Sequence[str] = (),
    protocol: str = "v1.0",
    seconds_per_item: float | None = None,
    score: str | None = None,
    budget: int = 100,
    alpha: float = 0.05,
    eliminate: bool = True,
    stages: Sequence[str] = (),
    max_score: int = 0,
    failure_modes: Sequence[str] = (),
    start: Sequence[str] = (),
    stop: Sequence[str] = (),
) -> Plan:
    """Validate the options of `robotally station new`, and return a plan with a new seed.

    docs/station.md gives the syntax and the meaning of each option.
    """
    policy_pairs = [split_assignment(policy) for policy in policies]
    task_pairs = [split_assignment(task) for task in tasks]
    policy_names = [name for name, _ in policy_pairs]
    _check_names(format_option_name("policy"), policy_names)
    _check_names(format_option_name("task"), [name for name, _ in task_pairs])
    commands = parse_commands(start, stop, policy_names)
    if seconds_per_item is None:
        seconds_per_item = _DEFAULT_SECONDS_PER_ITEM.get(protocol)
    has_rubric = bool(stages or max_score)
    if items is None:
        items = 1 if has_rubric else _DEFAULT_ITEM_COUNT
    fields = {
        "policies": [
            {"name": name, "serving": serving, **commands.get(name, {})}
            for name, serving in policy_pairs
        ],
        "tasks": [{"name": name, "items": count or items} for name, count in task_pairs],
        "factors": _parse_factors(factors),
        "protocol": protocol,
        "seconds_per_item": seconds_per_item,
        "score": score or ("score" if has_rubric else "completion"),
        "rule_version": RULE_VERSION,
        "eliminate": eliminate and len(policies) > 2,
        "stages": _parse_names("stage", stages),
        "max_score": max_score,
        "failure_modes": _parse_names("failure_mode", failure_modes),
        "budget": budget,
        "alpha": alpha,
        "seed": secrets.token_hex(16),
    }
    try:
        plan = msgspec.json.decode(msgspec.json.encode(fields), type=Plan, strict=False)
    except ValueError as error:
        raise InputError(f"Invalid plan: {error}.", code="invalid_plan") from error
    if count_setups(plan) > _MAX_SETUP_COUNT:
        cause = f"The factors have {count_setups(plan):,} combinations of levels."
        raise InputError(cause, f"The maximum is {_MAX_SETUP_COUNT:,}.", code="too_many_setups")
    _check_rubric(plan)
    return plan


def save_plan(directory: Path, plan: Plan) -> Plan:
    """Create a station, or replace its plan, and return the plan as it is stored.

    After the first run only the commands can change, and the study keeps its stopping rule.
    """
    if not (directory / LOG_FILE).exists():
        _create_station(directory, plan)
        return plan
    with (
        open_study(directory) as study,
        acquire_server_lock(directory),
        study.log.open_transaction(),
    ):
        if study.history.runs or not study.history.is_blind:
            stored = study.plan
            plan = replace(
                plan, seed=stored.seed, rule_version=stored.rule_version, eliminate=stored.eliminate
            )
            if _strip_commands(plan) != _strip_commands(study.plan):
                options = f"{format_option_name('start')} and {format_option_name('stop')}"
                cause = f"This study has begun, so only {options} can change."
                remedy = "Use a new directory for another plan."
                raise InputError(cause, remedy, directory, code="plan_is_fixed")
        if plan != study.plan:
            study.log.append_entry(study.get_time(), plan)
    return plan


def _create_station(directory: Path, plan: Plan) -> None:
    # The reader ignores every other file in a station directory.
    if directory.exists() and any(not file.name.startswith(".") for file in directory.iterdir()):
        cause, remedy = "This directory is not empty.", "Use a new directory for the station."
        raise InputError(cause, remedy, directory, code="directory_not_empty")
    directory.mkdir(parents=True, exist_ok=True)
    create_log(directory, plan, time.time())


def _parse_factors(factors: Sequence[str]) -> list[dict[str, object]]:
    option_name = format_option_name("factor")
    pairs = [
        (normalize_column_name(name), [" ".join(level.split()) for level in levels.split(",")])
        for name, levels in map(split_assignment, factors)
    ]
    _check_names(option_name, [name for name, _ in pairs])
    for name, levels in pairs:
        _check_factor_name(name, _RESERVED_FACTOR_NAMES)
        _check_names(f"{option_name} {name}", levels)
    return [{"name": name, "levels": levels} for name, levels in pairs]


def _parse_names(option: str, values: Sequence[str]) -> list[str]:
    names = [" ".join(value.split()) for value in values]
    _check_names(format_option_name(option), names)
    return names


def _check_rubric(plan: Plan) -> None:
    rubric_options = f"{format_option_name('stage')} or {format_option_name('max_score')}"
    if plan.stages and plan.max_score:
        raise InputError(f"Give {rubric_options}, not both.", code="conflicting_rubrics")
    if plan.score == "score" and not plan.max_points:
        cause = f"{format_options(score='score')} requires a rubric."
        raise InputError(cause, f"Give {rubric_options}.", code="score_needs_rubric")
    if plan.max_points and plan.score.startswith(("completion", "uph")):
        cause = f"{format_options(score=plan.score)} requires item counts, which a rubric replaces."
        raise InputError(
            cause, "Decide on score, success or time_to_success.", code="score_needs_items"
        )
    if plan.max_points or plan.failure_modes:
        for factor in plan.factors:
            _check_factor_name(factor.name, _RUBRIC_COLUMNS)


def _check_factor_name(name: str, reserved_names: Container[str]) -> None:
    if name in reserved_names or name.startswith("planned_"):
        cause = f"The factor name {name!r} is reserved."
        raise InputError(cause, "Choose another name.", code="reserved_factor_name")


def _check_names(option_name: str, names: Iterable[str]) -> None:
    """Reject blank names, and names that the analyses would treat as one label."""
    for key, count in Counter(normalize_labels(names)).items():
        if not key:
            raise InputError(f"{option_name} has a blank name.", code="blank_name")
        if count > 1:
            cause = f"{option_name} has {key!r} twice."
            raise InputError(cause, "Use distinct names.", code="duplicate_name")


def _strip_commands(plan: Plan) -> Plan:
    return replace(plan, policies=tuple(Policy(p.name, p.serving) for p in plan.policies))
