"""Apply the options `where` and `max_steps`."""

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

import polars as pl

from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_count, format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import DECIDING_STEP, FILE, IS_SUCCESS, ROW
from robotally.episodes.labels import normalize_label, normalize_label_column
from robotally.readers.parsing.outcomes import parse_outcome

# The description is a released JSON key, so it is the same in Python and on the command line.
FILTERED = ExclusionReason("filtered", "by --where")

_COMPARISON = re.compile(r"(.+?)\s*([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*")
_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def select_episodes(episodes: Episodes, where: Mapping[str, object]) -> Episodes:
    """Keep the episodes that satisfy every entry of `where`.

    `{"task": ["a", "b"]}` keeps those values and `{"task!": "a"}` excludes one. `{"x": ">3"}`
    compares numbers; `{"x>3": ""}` and `{"x>": 3}` are the command line's `x>3` and `x>=3`.
    """
    all_episodes = episodes
    for key, values in where.items():
        name = key.removesuffix("!").strip()
        expression = f"{name}={values}" if name.endswith(("<", ">")) else f"{name}{values}"
        comparison = _COMPARISON.fullmatch(expression)
        if comparison and not _is_existing_label(all_episodes, name, values):
            predicate = _build_comparison(episodes, *comparison.groups())
        else:
            column = "outcome" if name.casefold() == "success" else episodes.resolve_column(name)
            predicate = _build_membership(all_episodes.table[column], values, name)
        episodes = episodes.filter_rows(~predicate if key.endswith("!") else predicate, FILTERED)
    if not len(episodes):
        cause = f"No episode satisfies every condition of {format_option_name('where')}."
        raise InputError(cause, "Remove or widen one of them.", code="empty_selection")
    return episodes


def apply_step_limit(episodes: Episodes, max_steps: int) -> Episodes:
    """Score every episode as if it had been stopped after `max_steps` steps."""
    table, option = episodes.table, format_option_name("max_steps")
    if (table["items_total"] > 1).any():
        cause = f"{option} cannot determine how many items had been moved by that step."
        remedy = "Omit it for runs of several items."
        raise InputError(cause, remedy, code="step_limit_with_items")
    uncounted = table.filter(IS_SUCCESS & pl.col("steps").is_null())
    if uncounted.height:
        raise InputError(
            f"{option} needs the step count of each success, which this episode lacks.",
            f"Name its column with {format_options(map={'steps': Placeholder('COLUMN')})}.",
            *uncounted.select(FILE, ROW).row(0),
            code="missing_step_count",
        )
    min_limit = table["step_limit"].min()
    if isinstance(min_limit, int) and min_limit < max_steps:
        raise InputError(
            f"Some episodes were stopped at {min_limit} steps, before {option} {max_steps}.",
            f"Pass {format_options(max_steps=min_limit)}.",
            code="step_limit_too_high",
            values={"options": [{"max_steps": min_limit}]},
        )
    is_late = IS_SUCCESS & (select_success_step(table) > max_steps)
    late_count = table.filter(is_late).height
    table = table.with_columns(
        outcome=pl.when(is_late).then(pl.lit("timeout")).otherwise("outcome"),
        step_limit=pl.lit(max_steps, pl.Int64),
    )
    diagnostic = Diagnostic(
        "step_limit_applied",
        f"With a shared limit of {max_steps} steps, timeouts now include "
        f"{format_count(late_count, 'later success', 'later successes')}.",
        values={"max_steps": max_steps, "episode_count": late_count},
    )
    return replace(episodes, table=table, diagnostics=[*episodes.diagnostics, diagnostic])


def select_success_step(table: pl.DataFrame) -> pl.Expr:
    """Return the step at which each success of `table` occurred."""
    if DECIDING_STEP not in table.columns:
        return pl.col("steps")
    return pl.coalesce(pl.col(DECIDING_STEP).cast(pl.Int64, strict=False), "steps")


def _is_existing_label(episodes: Episodes, name: str, value: object) -> bool:
    """Return whether `value`, such as ">3", is a label in the column `name`."""
    if re.search("[<>]", name):
        return False
    return str(value) in episodes.table[episodes.resolve_column(name)].cast(pl.String)


def _build_comparison(episodes: Episodes, name: str, symbol: str, bound: str) -> pl.Expr:
    return pl.lit(_OPERATORS[symbol](episodes.get_numeric_column(name), float(bound))).fill_null(
        False
    )


def _build_membership(column: pl.Series, requested: object, name: str) -> pl.Expr:
    labels = column.drop_nulls().unique().sort()
    keys = pl.select(normalize_label_column(pl.lit(labels.cast(pl.String)))).to_series()
    if isinstance(requested, str):
        values = [requested] if normalize_label(requested) in keys else requested.split(",")
    else:
        values = list(map(str, requested if isinstance(requested, Iterable) else [requested]))
    predicate = pl.lit(False)
    for value in values:
        key = normalize_label(value)
        number = pl.Series([key]).cast(pl.Float64, strict=False)[0]
        matches = labels.filter(keys == key)
        if matches.is_empty() and number is not None:
            matches = labels.filter(labels.cast(pl.Float64, strict=False) == number)
        outcome = parse_outcome(value) if column.name == "outcome" else None
        if outcome == "failure" and name.casefold() == "success":
            matches = labels.filter(~labels.is_in(["success", "unlabelled"]))
        elif outcome is not None:
            matches = labels.filter(labels == outcome)
        elif not value.strip():
            predicate |= pl.col(column.name).is_null()
        elif matches.is_empty():
            raise InputError(
                f"No episode has {name}={value.strip()}.",
                f"Its values are {format_list(labels, 20)}.",
                code="unknown_label",
                values={"field": name, "value": value.strip()},
            )
        predicate |= pl.col(column.name).is_in(matches.implode()).fill_null(False)
    return predicate
