"""Find the columns of outcomes in a wide table, and the other columns that belong to each."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from robotally.episodes.columns import find_column, normalize_column_name
from robotally.episodes.fields import FILE, ROW
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import is_scalar_column, list_distinct_words
from robotally.readers.parsing.headers import (
    HEADER_ALIASES,
    extract_time_unit,
    is_rate_header,
    resolve_field_name,
)
from robotally.readers.parsing.outcomes import is_boolean_word, parse_outcome
from robotally.readers.parsing.values import has_fractions

type ColumnGroups = dict[str, dict[str, str]]  # for each group's name, the header of each field

REPEAT_NAME = r"(?:trial|run|episode|attempt|rollout|try|t)_?\d+|\d\d?"
_OUTCOME_FIELDS = ("success", "outcome", "successes", "items_moved")
_OUTCOME_WORD = r"success|successes|result|outcome|items[ _]moved|moved"
_AFFIXED = re.compile(rf"(?i)(.+?)[ _.:-]+(?:{_OUTCOME_WORD})|(?:{_OUTCOME_WORD})[ _.:(-]+(.+?)\)?")
_BOOKKEEPING = (
    r"env|index|column_\d+|unnamed_0|status|reward|return|operator|tester|remarks?|reason|cause"
    r"|\w+_(?:id|idx|index|seed)|\w+_column"
)


def find_column_groups(rows: pl.DataFrame, options: SourceOptions) -> tuple[ColumnGroups, bool]:
    """Return the groups of `rows`, and whether `options.map` lists their outcome columns."""
    free = [
        c.name for c in rows if c.name not in (*HEADER_ALIASES, FILE, ROW) and is_scalar_column(c)
    ]
    if listed := options.map.get("success") or options.map.get("outcome"):
        headers = [
            h
            for part in listed.split(",")
            if (h := find_column(part, free) or find_column(f"{part} column", free))
        ]
        return _group_by_affix(headers, free, is_listed=True), True
    affixed = [h for h in free if _AFFIXED.fullmatch(h) and not is_rate_header(h)]
    if affixed and "policy" not in rows.columns:
        return _group_by_affix(affixed, free, is_listed=False), False
    return {
        header: {"success": header} for header in _list_outcome_columns(rows, free, options)
    }, False


def get_outcome_header(group: Mapping[str, str]) -> str:
    """Return the header of the column that holds the result of `group`."""
    return next(group[name] for name in _OUTCOME_FIELDS if name in group)


def _group_by_affix(
    outcome_headers: Sequence[str], free: Sequence[str], is_listed: bool
) -> ColumnGroups:
    """Group columns by a shared prefix or suffix: act_success and act_time belong to "act"."""
    group_names = {
        h: (m[1] or m[2] if (m := _AFFIXED.fullmatch(h)) else h) for h in outcome_headers
    }

    def find_members(name: str) -> dict[str, str]:
        pattern = rf"(?i){re.escape(name)}[ _.:-]+(.+)|(.+?)[ _.:(-]+{re.escape(name)}\)?"
        return {m[1] or m[2]: h for h in free if (m := re.fullmatch(pattern, h))}

    members = {name: find_members(name) for name in group_names.values()}
    field_counts = {
        name: sum(_resolve_member(rest) in HEADER_ALIASES for rest in own)
        for name, own in members.items()
    }
    groups = {}
    for header, name in group_names.items():
        # "act_hard_success" is a criterion of act if pi0 has one too and act has more fields.
        bases = [b for b in members if b != name and name.startswith(b) and field_counts[b] > 1]
        is_criterion = any(
            sum(n.endswith(name.removeprefix(b)) for n in members) > 1 for b in bases
        )
        if not is_listed and len(members[name]) == 1 and is_criterion:
            continue
        longer = [other for other in members if other != name and other.startswith(name)]
        others = [o for o in longer if len(members[o]) > 1 or field_counts[name] == 1]
        foreign = {h for other in others for h in members[other].values()}
        group = {_resolve_member(rest): h for rest, h in members[name].items() if h not in foreign}
        is_complete = header in (group.get(field) for field in _OUTCOME_FIELDS)
        groups[name] = group if is_complete else {"success": header}
    return groups


def _resolve_member(name: str) -> str:
    key = normalize_column_name(name)
    is_time = key.split("_")[0] in ("time", "t", "duration")
    return (
        "duration_s"
        if is_time and (extract_time_unit(name) or key == "time")
        else resolve_field_name(name)
    )


def _list_outcome_columns(
    rows: pl.DataFrame, free: Sequence[str], options: SourceOptions
) -> list[str]:
    """Return the columns of outcomes, and those like them that also have an unknown word.

    The unknown word is then rejected at its row, and no policy is dropped.
    """
    free = [header for header in free if not names.matches_name(_BOOKKEEPING, header)]
    if fractions := [header for header in free if has_fractions(rows[header])]:
        return fractions
    free = [header for header in free if not names.matches_name(names.AGGREGATE, header)]
    words = {header: list_distinct_words(rows[header]) for header in free}

    def is_outcome(word: str) -> bool:
        is_code = bool(options.success_means) and len(word) <= 2 and word.isalpha()
        return (
            is_code
            or bool(parse_outcome(word))
            or parse_outcome(word, options.success_means) == "success"
        )

    certain = [header for header in free if words[header] and all(map(is_outcome, words[header]))]
    has_repeats = any(names.matches_name(REPEAT_NAME, header) for header in free)

    def is_similar(header: str) -> bool:
        known = [word for word in words[header] if is_outcome(word)]
        if names.matches_name(names.POLICY, header) and len(header) > 1:
            return bool(known) or (
                bool(words[header]) and (bool(certain) or "trials" in rows.columns)
            )
        if has_repeats and names.matches_name(REPEAT_NAME, header):
            return bool(known or certain)
        is_numeric = all(word[0].isdigit() for word in words[header])
        is_partial = {*words[header]} - {*known} <= {"0.5", "0,5", ".5"}
        is_between = bool(certain) and free.index(certain[0]) < free.index(header) < free.index(
            certain[-1]
        )
        has_verdict = not all(map(is_boolean_word, known))
        return (bool(known) and (has_verdict or is_partial or not is_numeric)) or (
            is_between and not is_numeric
        )

    return [header for header in free if header in certain or is_similar(header)]
