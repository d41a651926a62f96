"""Recognise the JSON objects that describe one episode, or count several."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from robotally.episodes.columns import normalize_column_name
from robotally.readers.parsing.headers import HEADER_ALIASES
from robotally.readers.parsing.outcomes import parse_outcome

type Record = dict[str, Any]  # scalar values by column name

MAX_TEXT_LENGTH = 500  # a longer string is not kept as a column
MAX_FLATTENED_DEPTH = 2

_FLAG_KEYS = frozenset(HEADER_ALIASES["success"])
_WORD_KEYS = frozenset(["outcome", "result", "verdict"])
_FLAG_LIST_KEY = re.compile(
    r"(?:(?:all|is|task|(?:per_)?(?:episode|ep|trial|rollout))_)?(?:success(?:es)?|outcomes)"
    r"(?:_(?:list|flags|per_episode))?"
)
_RATE_KEYS = ("success_rate", "total_success_rate", "overall_success_rate", "succ_rate")
_SUCCESS_COUNT_KEYS = (*HEADER_ALIASES["successes"], "succ_num", "successful_episodes", "success")
_TRIAL_COUNT_KEYS = (*HEADER_ALIASES["trials"], "total_num", "episode_count", "trial_count")
# Keys whose lists have one item for each step or stage, and not for each episode.
STEP_KEY = re.compile(
    r"(?:\w+_)?(?:steps?|timesteps|frames|trajectory|traj|history|actions?|obs|observations?|states?"
    r"|events|subtasks|subgoals|stages|phases|transitions|infos?|dones|trace|calls|checks|tests)"
    r"(?:_log|_data|_results)?"
)


def is_scalar(value: object) -> bool:
    """Return whether `value` is kept as a cell."""
    if isinstance(value, str):
        return len(value) <= MAX_TEXT_LENGTH
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


def parse_episode(node: Mapping[str, Any]) -> Record | None:
    """Return the columns of `node` if it has the outcome of one episode."""
    flag_keys, word_keys, count_keys = _classify_keys(tuple(node))
    for key in flag_keys:
        value = node[key]
        is_count = any(type(node[name]) is int for name in count_keys)
        if isinstance(value, bool) or (_is_flag(value) and not is_count):
            return flatten_scalars(node, key) | {"success": bool(value)}
    for key in word_keys:
        if isinstance(word := node[key], str) and parse_outcome(word) not in (None, "unlabelled"):
            return flatten_scalars(node)
    metrics = node.get("metrics")
    if isinstance(metrics, dict) and isinstance(metrics.get("success"), bool):
        return flatten_scalars(node, "metrics.success") | {"success": metrics["success"]}
    return None


def parse_counts(node: Mapping[str, Any]) -> Record | None:
    """Return `successes` and `trials` if `node` has one unambiguous count of each."""
    integers = {normalize_column_name(k): v for k, v in node.items() if type(v) is int}
    successes, trials = (
        {integers[key] for key in keys if key in integers}
        for keys in (_SUCCESS_COUNT_KEYS, _TRIAL_COUNT_KEYS)
    )
    if not successes and len(trials) == 1:
        successes = _derive_success_counts(node, min(trials))
    if len(successes) == len(trials) == 1 and 0 <= min(successes) <= min(trials) < 2**40:
        return {"successes": successes.pop(), "trials": trials.pop()}
    return None


def _derive_success_counts(node: Mapping[str, Any], trial_count: int) -> set[int]:
    """Return the counts that the rates in `node` imply exactly."""
    # Beside results for each task, the trial count may be that of one task.
    if any(isinstance(value, list | dict) for value in node.values()):
        return set()
    rates = [node[key] for key in _RATE_KEYS if type(node.get(key)) in (int, float)]
    counts = [rate * trial_count for rate in rates if 0 <= rate <= 1 and trial_count < 2**40]
    return {round(count) for count in counts if abs(count - round(count)) < 1e-4}


def parse_flag_columns(node: Mapping[str, Any]) -> list[Record]:
    """Return a record for each item of a list of success flags, with the parallel lists' items."""
    lists = {key: value for key, value in node.items() if isinstance(value, list) and value}
    flag_keys = [
        key
        for key, values in lists.items()
        if _FLAG_LIST_KEY.fullmatch(normalize_column_name(key)) and all(map(_is_flag, values))
    ]
    if len(flag_keys) != 1:
        return []
    flags = lists.pop(flag_keys[0])
    parallel = {key: values for key, values in lists.items() if len(values) == len(flags)}
    # A flag for each action or state is a step's.
    if any(STEP_KEY.fullmatch(key) and isinstance(v[0], list) for key, v in parallel.items()):
        return []
    columns = {key: values for key, values in parallel.items() if all(map(is_scalar, values))}
    return [
        {key: values[index] for key, values in columns.items()} | {"success": bool(flag)}
        for index, flag in enumerate(flags)
    ]


def flatten_scalars(node: Mapping[str, Any], omitted_key: str = "", depth: int = 0) -> Record:
    """Return the scalar values of `node`, with dotted names for those of nested objects."""
    record: Record = {}
    for key, value in node.items():
        if is_scalar(value):
            record[key] = value
        elif isinstance(value, dict) and depth < MAX_FLATTENED_DEPTH:
            nested = flatten_scalars(value, depth=depth + 1)
            record |= {f"{key}.{name}": item for name, item in nested.items()}
    record.pop(omitted_key, None)
    return record


def _is_flag(value: object) -> bool:
    return isinstance(value, int | float) and value in (0, 1)


@lru_cache(maxsize=256)
def _classify_keys(keys: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    """Return those of `keys` that may hold a flag, an outcome word and a trial count."""
    names = {key: normalize_column_name(key) for key in keys}
    return (
        sorted(
            (key for key in keys if names[key] in _FLAG_KEYS), key=lambda k: names[k] != "success"
        ),
        [key for key in keys if names[key] in _WORD_KEYS],
        [key for key in keys if names[key] in _TRIAL_COUNT_KEYS],
    )
