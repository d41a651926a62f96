"""Find the fields of an episode table that no header names unambiguously."""

import re
from collections.abc import Mapping
from dataclasses import replace

import polars as pl

from robotally.core.errors import InputError
from robotally.episodes.columns import find_column, normalize_column_name
from robotally.episodes.fields import FILE
from robotally.episodes.units import SECONDS_PER_UNIT
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import (
    build_error_factory,
    is_scalar_column,
    list_distinct_words,
)
from robotally.readers.parsing.headers import extract_time_unit
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.parsing.values import CLOCK_UNITS, has_fractions, parse_numbers
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.table import TableLog, build_ambiguity_error

_VERDICT = re.compile("(?i)succe|fail")
_DURATION_NOUNS = {"", "duration", "time", "elapsed", "taken", "run", "runtime", "in"}


def assign_implicit_fields(layout: Layout, options: SourceOptions, log: TableLog) -> Layout:
    """Assign the duration and the outcome where only the cells identify them."""
    fields, sample = dict(layout.fields), layout.sample
    implicit = {}
    clock = fields.get("t")
    if clock and "duration_s" not in {*fields, *options.map} and _is_duration(sample[clock]):
        implicit["duration_s"] = clock
    if not {"success", "outcome", "successes"} & {*options.map} and "successes" not in fields:
        implicit |= _find_outcome_field(layout, options)
    for name, header in implicit.items():
        log.add_note(
            "field_inferred", f"{name} is read from {header!r}.", field=name, column=header
        )
    # "Placed" beside "Grasped" counts trials, not items.
    if (
        "items_moved" in fields
        and "items_moved" not in options.map
        and has_fractions(sample[fields["items_moved"]])
    ):
        is_stage = names.matches_name(
            names.PREDICATE, fields["items_moved"]
        ) and "_" not in normalize_column_name(fields["items_moved"])
        others = [
            h for h in layout.table.headers if h not in fields.values() and has_fractions(sample[h])
        ]
        if is_stage and not {"episode", "duration_s", "outcome"} & {*fields, *implicit}:
            header = fields.pop("items_moved")
            if not others and not {"success", "successes"} & {*fields, *options.map}:
                raise build_ambiguity_error(
                    f"{header!r} may count the items moved in one run, or the successes of "
                    "several runs.",
                    [
                        ("items", {"map": {"items_moved": header}}),
                        ("runs", {"map": {"successes": header}}),
                    ],
                    "ambiguous_fraction",
                    layout.table.path,
                )
    return replace(layout, fields=fields | implicit)


def combine_duration_parts(
    rows: pl.DataFrame, layout: Layout, options: SourceOptions, log: TableLog
) -> tuple[pl.DataFrame, str] | None:
    """Add up a duration that is split over columns, such as minutes and seconds.

    Returns the rows with `duration_s` in seconds and the columns' headers, or None.
    """
    scales = _find_duration_parts(layout)
    if len(scales) < 2 or "duration_s" in options.map:
        return None
    columns = {header: layout.get_column_name(header) for header in scales}
    try:
        parts = [
            parse_numbers(rows[name], build_error_factory(rows, name), layout.table.decimal_comma)
            * scales[header]
            for header, name in columns.items()
        ]
    except InputError:
        return None
    units = list(scales.values())
    if ((parts[0] - parts[1]).abs() < units[0]).all() and not (parts[1] < units[0]).all():
        return None  # the same duration in two units
    is_fractional = any(
        (part % unit != 0).any() for part, unit in zip(parts[:-1], units, strict=False)
    )
    if is_fractional and ((parts[0] - parts[1]).abs() < units[0] / 10).all():
        return None
    if is_fractional or any(
        (part > unit).any() for part, unit in zip(parts[1:], units, strict=False)
    ):
        raise build_ambiguity_error(
            "Several columns hold a duration, and they are neither equal nor parts of one.",
            [(repr(header), {"map": {"duration_s": header}}) for header in scales],
            "ambiguous_duration",
            rows[FILE][0],
        )
    is_recorded = pl.any_horizontal(pl.lit(part).is_not_null() for part in parts)
    total = pl.when(is_recorded).then(pl.sum_horizontal(pl.lit(part) for part in parts))
    description = " + ".join(scales)
    log.diagnostics[:] = [d for d in log.diagnostics if d.values.get("field") != "duration_s"]
    log.add_note("duration_parts_added", f"duration_s is {description}.", columns=list(scales))
    return rows.drop(columns.values()).with_columns(duration_s=total), f"{description} (s)"


def _find_duration_parts(layout: Layout) -> Mapping[str, float]:
    """Return the seconds per unit of each duration column, from the largest unit."""
    headers: dict[float, str] = {}
    for header in layout.table.headers:
        unit = extract_time_unit(header)
        words = set(normalize_column_name(header).split("_"))
        is_duration = words - {unit} <= _DURATION_NOUNS and (
            len(words) > 1 or words != {unit} or len(unit or "") > 1
        )
        if (
            unit in SECONDS_PER_UNIT
            and SECONDS_PER_UNIT[unit] >= 1
            and is_duration
            and is_scalar_column(layout.sample[header])
        ):
            headers.setdefault(SECONDS_PER_UNIT[unit], header)
    return {headers[scale]: scale for scale in sorted(headers, reverse=True)}


def _is_duration(column: pl.Series) -> bool:
    """Return whether a column called "Time" holds durations, and not times of day or marks."""
    words, unit = list_distinct_words(column, 2000), extract_time_unit(column.name)
    if "stamp" in column.name.casefold() or unit not in (None, *SECONDS_PER_UNIT, *CLOCK_UNITS):
        return False
    is_date = unit is None and any(re.search(r"[:/]|\d-\d|^\d{6}", word) for word in words)
    numeric = [word for word in words if re.match(r"[.,]?\d", word)]
    return not is_date and all(
        w in numeric or names.matches_name(names.STATISTIC, w) or w == column.name
        for w in words[:100]
    )


def _find_outcome_field(layout: Layout, options: SourceOptions) -> dict[str, str]:
    fields, sample, codes = layout.fields, layout.sample, options.success_means
    task_score = find_column("task_score", layout.table.headers)
    if "success" in fields or ("outcome" in fields and task_score is None):
        return {}
    free = [
        header
        for header in layout.table.headers
        if (header not in fields.values() or header == fields.get("score"))
        and is_scalar_column(sample[header]) and not re.fullmatch(r"column \d+", header)
    ]  # fmt: skip
    words = {header: list_distinct_words(sample[header]) for header in free}
    outcomes = {header: {parse_outcome(word) for word in words[header]} for header in free}
    flags = [header for header in free if outcomes[header] and None not in outcomes[header]]
    if "outcome" in fields:
        return {"success": task_score} if task_score and task_score in flags else {}
    # A run's status may only say that it finished; a score of 0 or 1 says how it went.
    score, status = task_score or fields.get("score"), find_column("status", free)
    if score in free and (score in flags or has_fractions(sample[score])):
        return {"success": score}
    if codes:
        verdicts = [h for h in free if any(parse_outcome(w, codes) == "success" for w in words[h])]
        flags += [h for h in free if words[h] and all(len(w) < 3 and w.isalpha() for w in words[h])]
    else:
        verdicts = [header for header in flags if any(map(_VERDICT.match, words[header]))]
        if status and "failure" not in outcomes[status] and (score or {*flags} - {status}):
            verdicts = [header for header in verdicts if header != status]
        elif status and outcomes[status] & {"success", "failure"}:
            verdicts = [status]
    # Without a policy column, several such columns may be one policy each.
    others = [
        h
        for h in free
        if h not in verdicts
        and (
            h in flags
            or any(map(_VERDICT.match, words[h]))
            or (len(h) > 1 and names.matches_name(names.POLICY, h))
        )
    ]
    is_alone = status in verdicts or "policy" in fields or not others
    return {"outcome": verdicts[0]} if len(verdicts) == 1 and is_alone else {}
