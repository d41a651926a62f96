"""Drop the counts that summarize the runs of other tables, or that repeat other counts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from robotally.core.diagnostics import ExclusionReason
from robotally.episodes.batch import Ints
from robotally.episodes.fields import IMPLIED_POLICY, IS_SUCCESS, LABELS, ROW, UNNAMED
from robotally.readers.normalization.copies import CONCLUSIVE, SIGNIFICANT
from robotally.readers.normalization.copy_names import (
    NameEvidence,
    compare_names,
    is_named_as_union,
)
from robotally.readers.normalization.tables import TABLE, AssemblyLog, Origin, build_overlap_error
from robotally.readers.parsing import names

SUMMARIZED = ExclusionReason("summary_duplicate", "counted again in a summary")
_SESSION_FIELDS = ("session", "day", "date", "seed")
_MAX_COMPARED_COUNT = 50  # tables that are compared individually with one summary


@dataclass(frozen=True, eq=False)
class _Tally:
    """The episodes of one table that have the same labels."""

    origin: Origin
    labels: dict[str, str | None]
    counts: Ints  # successes, episodes, errors, unlabelled episodes
    group: int


def drop_summaries(
    table: pl.DataFrame, origins: Sequence[Origin], log: AssemblyLog
) -> pl.DataFrame:
    """Remove the episodes that were expanded from counts which other tables already account for.

    Raises:
        InputError: Counts and runs of the same policy and labels disagree.
    """
    if len(origins) < 2 or not any(origin.source.from_counts for origin in origins):
        return table
    fields = [name for name in (*LABELS, *_SESSION_FIELDS, IMPLIED_POLICY) if name in table.columns]
    groups = table.group_by(TABLE, *fields, maintain_order=True).agg(
        _successes=IS_SUCCESS.sum(),
        _episodes=pl.len(),
        _errors=(pl.col("outcome") == "error").sum(),
        _unlabelled=pl.col("outcome").null_count(),
    )
    tallies: dict[int, list[_Tally]] = defaultdict(list)
    for group, (index, *values) in enumerate(groups.iter_rows()):
        labels = {
            name: None if value == UNNAMED else value
            for name, value in zip(fields, values, strict=False)
        }
        tallies[index].append(_Tally(origins[index], labels, np.array(values[-4:]), group))

    dropped: list[_Tally] = []
    counted = [origins[index] for index in tallies if origins[index].source.from_counts]
    # The coarsest table first, and a copy before its original.
    counted.sort(
        key=lambda o: (
            len(tallies[o.index]),
            -sum(t.counts[1] for t in tallies[o.index]),
            -len(str(o)),
        )
    )
    for origin in counted:
        own = tallies[origin.index]
        others = [rows for index, rows in tallies.items() if index != origin.index and rows]
        repeated, other = _find_repeated_tallies(own, others, len(counted))
        if other is not None:
            tallies[origin.index] = [tally for tally in own if tally not in repeated]
            dropped += repeated
            rows = table.join(
                groups[[t.group for t in repeated]],
                on=[TABLE, *fields],
                how="semi",
                nulls_equal=True,
            )
            numbers = (
                rows[ROW].drop_nulls().unique().sort().to_list() if tallies[origin.index] else []
            )
            log.add_unused(origin, "summary_table", f"counts of the runs in {other}", numbers)
    if not dropped:
        return table
    kept = table.join(
        groups[[t.group for t in dropped]], on=[TABLE, *fields], how="anti", nulls_equal=True
    )
    log.excluded[SUMMARIZED] += table.height - kept.height
    return kept


def _find_repeated_tallies(
    own: Sequence[_Tally], others: Sequence[Sequence[_Tally]], table_count: int
) -> tuple[list[_Tally], Origin | None]:
    """Return the tallies of one count table that `others` account for, and one such table."""
    origin = own[0].origin
    peers = [rows for rows in others if rows[0].origin.source.from_counts]
    for rows in peers[:_MAX_COMPARED_COUNT]:
        if _is_copy(own, rows, table_count):
            return list(own), rows[0].origin
    repeated, summarized = [], None
    for policy in dict.fromkeys(tally.labels["policy"] for tally in own):
        claims = [tally for tally in own if tally.labels["policy"] == policy]
        related = [
            selected for rows in others if (selected := [t for t in rows if _is_related(claims, t)])
        ]
        runs = [rows for rows in related if not rows[0].origin.source.from_counts]
        finer = [
            rows
            for rows in related
            if rows[0].origin.source.from_counts and _is_finer(rows, claims)
        ]
        siblings = [rows for rows in related if rows[0].origin.source.from_counts]
        is_summary = is_named_as_union(origin) or names.matches_name(
            f"{names.SUMMARY}|{names.TOTAL}", origin.name
        )
        may_be_sum = len(siblings) > 1 and (is_summary or len(own) > 2)
        for candidate in _iter_candidates(runs, finer, siblings if may_be_sum else [], policy):
            if matched := _match_claims(claims, candidate):
                repeated += matched
                summarized = candidate[0].origin
                break
        else:
            rivals = [
                t for rows in [*runs, *finer, *(siblings if is_summary else [])] for t in rows
            ]
            is_implied = is_summary and claims[0].labels[IMPLIED_POLICY] is not None
            for rival in (
                tally for tally in rivals if is_implied or tally.labels["policy"] == policy
            ):
                cause = (
                    f"The counts of {policy!r} may summarize the runs in {rival.origin}, but "
                    "differ from them."
                )
                raise build_overlap_error(cause, "ambiguous_summary", origin, rival.origin)
    return repeated, summarized


def _iter_candidates(
    runs: Sequence[Sequence[_Tally]],
    finer: Sequence[Sequence[_Tally]],
    siblings: Sequence[Sequence[_Tally]],
    policy: str | None,
) -> Iterator[list[_Tally]]:
    """Yield each set of tallies that the counts of `policy` may summarize."""
    for tables in (
        runs,
        finer,
        [*runs, *finer],
        siblings,
        *([rows] for rows in runs[:_MAX_COMPARED_COUNT]),
    ):
        tallies = [tally for rows in tables for tally in rows]
        if same_policy := [tally for tally in tallies if tally.labels["policy"] == policy]:
            yield same_policy
        elif tallies:
            yield tallies


def _is_related(claims: Sequence[_Tally], other: _Tally) -> bool:
    """Return whether `other` can hold runs that one of `claims` counts."""
    first = claims[0]
    is_implied = first.labels[IMPLIED_POLICY] or other.labels[IMPLIED_POLICY]
    is_near = other.origin.directory.is_relative_to(first.origin.directory)
    are_both_implied = first.labels[IMPLIED_POLICY] and other.labels[IMPLIED_POLICY]
    are_peers = (
        are_both_implied
        and other.origin.source.from_counts
        and first.labels["policy"] != first.origin.directory.name
    )
    if first.labels["policy"] != other.labels["policy"] and not (
        is_implied and is_near and not are_peers
    ):
        return False
    fields = [name for name in first.labels if name not in ("policy", IMPLIED_POLICY)]
    return any(
        all(None in (a := claim.labels[n], b := other.labels[n]) or a == b for n in fields)
        for claim in claims
    )


def _is_finer(tallies: Sequence[_Tally], claims: Sequence[_Tally]) -> bool:
    return any(claims[0].labels[n] is None and tallies[0].labels[n] for n in ("suite", "task")) or (
        len({t.labels["policy"] for t in tallies}) > 1
    )


def _match_claims(claims: Sequence[_Tally], tallies: Sequence[_Tally]) -> list[_Tally]:
    """Return the `claims` that `tallies` cover, if every one of those is equal to their sum."""
    fields = [
        n for n in ("suite", "task", "condition") if all(t.labels[n] for t in [*claims, *tallies])
    ]
    claimed, actual = _sum_counts(claims, fields), _sum_counts(tallies, fields)
    keys = claimed.keys() & actual.keys()
    for key in keys:
        successes, episodes, errors, unlabelled = actual[key]
        sizes = (episodes, episodes - errors, episodes - unlabelled, episodes - errors - unlabelled)
        if claimed[key][0] != successes or claimed[key][1] not in sizes:
            return []
    return [claim for claim in claims if tuple(claim.labels[name] for name in fields) in keys]


def _sum_counts(tallies: Iterable[_Tally], fields: Sequence[str]) -> dict[tuple[object, ...], Ints]:
    sums: dict[tuple[object, ...], Ints] = defaultdict(lambda: np.zeros(4, np.int64))
    for tally in tallies:
        sums[tuple(tally.labels[name] for name in fields)] += tally.counts
    return sums


def _is_copy(own: Sequence[_Tally], other: Sequence[_Tally], table_count: int) -> bool:
    """Return whether every row of one count table is in another, by name or beyond chance."""
    origin, original = own[0].origin, other[0].origin
    evidence = compare_names(origin, original)
    ignores_policy = evidence and own[0].labels[IMPLIED_POLICY]
    fields = [
        n for n in own[0].labels if n != IMPLIED_POLICY and not (n == "policy" and ignores_policy)
    ]
    claimed, actual = _sum_counts(own, fields), _sum_counts(other, fields)
    shared = claimed.keys() & actual.keys()
    is_contained = all(
        key in shared and (counts == actual[key]).all() for key, counts in claimed.items()
    )
    # Two binomial counts are equal with a probability of about 1 / sqrt(1 + 4 pi n p q).
    variances = (n * (k + 1) * (n - k + 1) / (n + 2) ** 2 for k, n, *_ in claimed.values())
    surprise = sum(math.log1p(4 * math.pi * v) / 2 for v in variances) - math.log(
        math.comb(table_count, 2)
    )
    is_in_union = is_named_as_union(original) and len(actual) > len(claimed)
    if is_contained and (evidence == NameEvidence.COPY or is_in_union or surprise > CONCLUSIVE):
        return True
    if (is_contained and (evidence or surprise > SIGNIFICANT)) or (
        shared and evidence == NameEvidence.COPY
    ):
        cause = f"The counts may be a copy of those in {original}."
        raise build_overlap_error(cause, "ambiguous_copy", origin, original)
    return False
