"""Expand the [conditions] tables of a study file."""

import itertools
import math
from collections.abc import Mapping

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.storage.study.schema import STRENGTH_RANGES, ConditionTable
from robotally.storage.study.tables import convert_table
from robotally_client.fields import BASELINE
from robotally_client.rollout.specs import ConditionSpec

MAX_CONDITION_COUNT = 1_000


def expand_conditions(
    tables: Mapping[str, object], default_seed: int
) -> list[tuple[str, ConditionSpec]]:
    """Return the label and the spec of the baseline and of each combination of swept strengths."""
    conditions = [] if BASELINE in tables else [(BASELINE, ConditionSpec(default_seed))]
    for name, table in tables.items():
        conditions += _expand_table(name, table, default_seed, len(conditions))
    return conditions


def _expand_table(
    name: str, table: object, default_seed: int, previous_count: int
) -> list[tuple[str, ConditionSpec]]:
    table_name = f"[conditions.{name}]"
    condition = convert_table(table, ConditionTable, table_name)
    values = {key: v for key in STRENGTH_RANGES if (v := getattr(condition, key)) is not None}
    if not values and condition.reword is None and condition.seed is None and name != BASELINE:
        raise InputError(
            f"{table_name} sets no perturbation.",
            f"Set one of {format_list(STRENGTH_RANGES, 20)}.",
            code="empty_condition",
            values={"table": table_name},
        )
    levels = {key: value if isinstance(value, list) else [value] for key, value in values.items()}
    _check_strengths(levels, table_name)
    if previous_count + math.prod(map(len, levels.values())) > MAX_CONDITION_COUNT:
        cause = f"The study exceeds the limit of {MAX_CONDITION_COUNT:,} conditions."
        raise InputError(cause, "Sweep fewer values.", code="too_many_conditions")
    swept_keys = [key for key, value in values.items() if isinstance(value, list)]
    if swept_keys and name == BASELINE:
        raise InputError(
            "The baseline cannot be a sweep.", "Rename the condition.", code="baseline_sweep"
        )
    seed = default_seed if condition.seed is None else condition.seed
    conditions = []
    for combination in itertools.product(*levels.values()):
        strengths = dict(zip(levels, combination, strict=True))
        suffixes = [
            f"{key}={strengths[key]:g}" if len(swept_keys) > 1 else f"{strengths[key]:g}"
            for key in swept_keys
        ]
        label = " ".join([name, *suffixes])
        conditions.append((label, ConditionSpec(seed, strengths, condition.reword)))
    return conditions


def _check_strengths(levels: Mapping[str, list[float]], table_name: str) -> None:
    for key, strengths in levels.items():
        maximum, unit = STRENGTH_RANGES[key]
        for strength in strengths:
            if not 0 <= strength <= maximum:
                raise InputError(
                    f"In {table_name}: {key} must be from 0 to {maximum:,}, got {strength:g}.",
                    f"Give {unit}.",
                    code="strength_out_of_range",
                    values={"table": table_name, "key": key, "maximum": maximum},
                )
