"""Unpivot tables that have one column, or one group of columns, for each policy, task or repeat."""

import re
from collections.abc import Sequence
from itertools import pairwise

import polars as pl

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.fields import FILE, LABELS, ROW
from robotally.episodes.units import SECONDS_PER_UNIT
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import convert_to_text, is_scalar_column, list_distinct_words
from robotally.readers.parsing.headers import HEADER_ALIASES, extract_time_unit, resolve_field_name
from robotally.readers.parsing.outcomes import is_boolean_word, parse_outcome
from robotally.readers.parsing.values import FRACTION, has_fractions
from robotally.readers.tabular.column_groups import (
    REPEAT_NAME,
    ColumnGroups,
    find_column_groups,
    get_outcome_header,
)
from robotally.readers.tabular.table import NotEpisodesError, TableLog, build_ambiguity_error

REPEAT = "_repeat"  # the name of the column from which a repeat of its row came


def unpivot_columns(
    rows: pl.DataFrame, options: SourceOptions, log: TableLog
) -> tuple[pl.DataFrame, dict[str, str]] | None:
    """Return one row for each row and column group, and the headers of each field.

    Returns None if the table does not have several columns of outcomes.
    """
    if {"outcome", "success", "successes", "items_moved"} & {*rows.columns}:
        return None
    groups, is_listed = find_column_groups(rows, options)
    if len(groups) < 2:
        return None
    are_counts = any(has_fractions(rows[get_outcome_header(group)]) for group in groups.values())
    numbers = [int(name) for name in groups if re.fullmatch("[0-9]{1,2}", name)]
    are_repeats = all(names.matches_name(REPEAT_NAME, name) for name in groups) and max(
        numbers, default=0
    ) <= len(numbers)
    label = REPEAT if are_repeats else "policy"
    if label in rows.columns:
        # Flags beside a policy may describe one run; "6/10" cannot.
        if not are_counts and not is_listed:
            return None
        label = "condition" if "task" in rows.columns else "task"
    if not is_listed and not are_repeats:
        if are_counts:
            totals = _find_total_columns(rows, groups)
            log.add_unused("column", totals, "total_column", "a total of other columns")
            rows, groups = (
                rows.drop(totals),
                {n: g for n, g in groups.items() if get_outcome_header(g) not in totals},
            )
            _check_not_stage_counts(rows, groups)
        elif _are_success_counts(rows, groups):
            groups = {name: {"successes": get_outcome_header(g)} for name, g in groups.items()}
        elif not _are_policies(rows, groups, log):
            return None

    shared = rows.drop({header for group in groups.values() for header in group.values()})
    if label == "policy" and not {"block", "start"} & {*shared.columns}:
        # A row pairs its runs. Only a unique id also says when they were made.
        has_unique_id = "episode" in shared.columns and not shared["episode"].is_duplicated().any()
        pair = pl.col("episode").alias("block") if has_unique_id else pl.col(ROW).alias("start")
        shared = shared.with_columns(pair.cast(pl.String))
    parts = [
        shared.with_columns(
            *(convert_to_text(rows[header]).alias(field) for field, header in group.items()),
            pl.lit(name).alias(label),
        )
        for name, group in groups.items()
    ]
    _check_duration_units([g["duration_s"] for g in groups.values() if "duration_s" in g], rows)
    fields = dict.fromkeys(f for group in groups.values() for f in group if f in HEADER_ALIASES)
    headers = {f: ",".join(g[f] for g in groups.values() if f in g) for f in fields}
    log.add_note(
        "columns_unpivoted",
        f"Columns are read as {'repeats' if are_repeats else f'one {label} each'}: "
        f"{format_list(groups, 12)}.",
        field="episode" if are_repeats else label,
        names=list(groups),
    )
    return pl.concat(parts, how="diagonal_relaxed"), headers | (
        {} if are_repeats else {label: "column names"}
    )


def _are_success_counts(rows: pl.DataFrame, groups: ColumnGroups) -> bool:
    """Return whether each group counts its policy's successes out of a shared column of trials."""
    words = {
        w for group in groups.values() for w in list_distinct_words(rows[get_outcome_header(group)])
    }
    are_policies = all(
        names.matches_name(names.POLICY, name) and not names.matches_name(names.AGREEMENT, name)
        for name in groups
    )
    return (
        "trials" in rows.columns
        and are_policies
        and all(map(str.isdigit, words))
        and bool(words - {"0", "1"})
    )


def _are_policies(rows: pl.DataFrame, groups: ColumnGroups, log: TableLog) -> bool:
    """Return whether columns of flags are policies, as opposed to statements about one run."""
    headers = [get_outcome_header(group) for group in groups.values()]
    words = {word for header in headers for word in list_distinct_words(rows[header])}
    _check_not_summary(rows, groups, words, log)
    is_policy = [
        names.matches_name(names.POLICY, name)
        and not names.matches_name(rf"(?:policy|model|agent)_(?:{names.PREDICATE}|ready)", name)
        for name in groups
    ]
    is_statement = [
        not named and names.matches_name(f"{names.PREDICATE}|{names.STAGE}", name)
        for name, named in zip(groups, is_policy, strict=True)
    ]
    if any(is_policy) and not any(is_statement):
        return True
    flags = [_select_successes(rows[header]) for header in headers]
    is_chain = any(
        all(not (b & ~a).any() for a, b in pairwise(order)) for order in (flags, flags[::-1])
    )
    if any(is_statement) and not any(is_policy) and not is_chain:
        return False
    if not any(is_statement):
        is_prefixed = headers != list(groups)
        has_own_fields = all(len(group) > 1 for group in groups.values())
        # A row with one duration, one step or a repeating id is not a set of paired runs.
        others = [c for c in rows if c.name not in (*headers, "order") and c.name[0] != "_"]
        is_measured = any(
            c.name in ("duration_s", "steps")
            or resolve_field_name(c.name.removesuffix(" column")) == "step"
            or (is_scalar_column(c) and convert_to_text(c).str.contains(r"^-?\d+\.\d+$").any())
            for c in others
        )
        is_one_run = is_measured and not has_own_fields
        keys = [name for name in ("episode", *LABELS, "seed") if name in rows.columns]
        has_repeats = "episode" in keys and rows.select(keys).is_duplicated().any()
        are_truth_values = {word.casefold() for word in words} <= {"true", "false"}
        are_verdicts = is_prefixed or not all(map(is_boolean_word, words))
        if has_own_fields or (
            not is_chain
            and not is_one_run
            and (are_verdicts or not (has_repeats or are_truth_values))
        ):
            return True
    last_stage = min(reversed(headers), key=lambda header: _select_successes(rows[header]).sum())
    policies = [h for h, statement in zip(headers, is_statement, strict=True) if not statement]
    policies = policies if any(is_policy) and len(policies) > 1 else headers
    raise build_ambiguity_error(
        f"The columns {format_list(map(repr, headers), 12)} may be policies, or stages or flags "
        "of one run.",
        [
            ("one policy in each column", {"map": {"success": ",".join(policies)}}),
            (
                f"one policy, with {last_stage!r} as its outcome",
                {"map": {"success": last_stage}},
            ),
        ],
        "ambiguous_columns",
        rows[FILE][0],
    )


def _check_not_summary(
    rows: pl.DataFrame, groups: ColumnGroups, words: set[str], log: TableLog
) -> None:
    """Reject columns of rates or of paired counts, some of which are 0 or 1 by chance."""
    numbers = [word for word in words if re.fullmatch(r"[\d.,]+\s?%?", word)]
    has_amounts = any(parse_outcome(word) is None for word in numbers)
    labels = [name for name in LABELS if name in rows.columns]
    is_one_row_each = not labels or not rows.select(labels).is_duplicated().any()
    is_named_summary = names.matches_name(names.SUMMARY, log.table.name) and len(numbers) == len(
        words
    )
    is_agreement = any(names.matches_name(names.AGREEMENT, name) for name in groups)
    if "episode" not in rows.columns and (
        is_agreement or (is_one_row_each and (has_amounts or is_named_summary))
    ):
        raise NotEpisodesError(
            "The table holds rates or summary counts, not runs or counts of trials.",
            'Give one row for each run, or counts such as "47/50".',
            rows[FILE][0],
            code="rates_without_counts",
        )


def _select_successes(column: pl.Series) -> pl.Series:
    words = [word for word in list_distinct_words(column) if parse_outcome(word) == "success"]
    return convert_to_text(column).is_in(words).fill_null(False)


def _parse_fractions(rows: pl.DataFrame, groups: ColumnGroups, part: int) -> pl.DataFrame:
    """Return the numerators (`part` 1) or the denominators (`part` 2) of each group."""
    cells = (convert_to_text(rows[get_outcome_header(group)]) for group in groups.values())
    return pl.DataFrame([c.str.extract(FRACTION, part).cast(pl.Int64).fill_null(0) for c in cells])


def _find_total_columns(rows: pl.DataFrame, groups: ColumnGroups) -> list[str]:
    successes, trials = (_parse_fractions(rows, groups, part) for part in (1, 2))
    totals = [h for h in trials.columns if names.matches_name(f"{names.TOTAL}|{names.AVERAGE}", h)]
    parts = [header for header in trials.columns if header not in totals]
    for header in parts if len(parts) > 2 else []:
        if all(
            (2 * f[header] == f.select(parts).sum_horizontal()).all() for f in (successes, trials)
        ):
            if rows.height == 1 and not names.matches_name(names.AGGREGATE, header):
                others = ",".join(part for part in parts if part != header)
                raise build_ambiguity_error(
                    f"The column {header!r} equals the sum of the others.",
                    [
                        ("a total", {"map": {"success": others}}),
                        ("a column of its own", {"map": {"success": ",".join(parts)}}),
                    ],
                    "ambiguous_total",
                    rows[FILE][0],
                )
            return [*totals, header]
    return totals if parts else []


def _check_not_stage_counts(rows: pl.DataFrame, groups: ColumnGroups) -> None:
    """Reject columns such as Grasped and Placed, which count the same trials again."""
    successes, trials = (_parse_fractions(rows, groups, part) for part in (1, 2))
    is_stage = all(names.matches_name(f"{names.STAGE}|{names.PREDICATE}", name) for name in groups)
    is_same_trials = all(a.equals(b) for a, b in pairwise(trials))
    is_descending = all((a >= b).all() for a, b in pairwise(successes))
    are_statements = all(names.matches_name(names.PREDICATE, name) for name in groups)
    if len(groups) > 1 and is_stage and is_same_trials and (is_descending or are_statements):
        last = successes.columns[-1]
        raise build_ambiguity_error(
            f"The columns {format_list(map(repr, successes.columns), 12)} may count stages of the "
            "same trials.",
            [
                (f"stages, with {last!r} as success", {"map": {"successes": last}}),
                (
                    "separate trials in each column",
                    {"map": {"success": ",".join(successes.columns)}},
                ),
            ],
            "ambiguous_columns",
            rows[FILE][0],
        )


def _check_duration_units(headers: Sequence[str], rows: pl.DataFrame) -> None:
    units = {extract_time_unit(header) or "s" for header in headers}
    if len({SECONDS_PER_UNIT.get(unit, unit) for unit in units}) > 1:
        cause = f"{format_list(headers)} are in different units."
        raise InputError(cause, "Convert them to one unit.", rows[FILE][0], code="mixed_units")
