"""Count an episode once if several tables hold it: an export, a backup, an extract or a union.

A table is a copy if it is the union of its siblings, if its name says so and its rows agree, or if
its rows match beyond chance. Suggestive but inconclusive evidence is an error.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import polars as pl

from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.episodes.batch import Ints
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.fields import IMPLIED_POLICY, KEY, ROW
from robotally.readers.normalization.copy_names import (
    NameEvidence,
    compare_names,
    is_marked_as_copy,
    is_named_as_union,
    is_part_of_union,
    strip_marks,
)
from robotally.readers.normalization.episode_matching import merge_values
from robotally.readers.normalization.row_comparison import (
    DESIGN_FIELDS,
    DISCRETE_RESULTS,
    MEASUREMENTS,
    RowIndex,
)
from robotally.readers.normalization.tables import AssemblyLog, Origin, build_overlap_error

DUPLICATE = ExclusionReason("duplicate", "given twice, and counted once")
# Significance levels of a match, as -log P, after a Bonferroni correction for the pairs of tables.
SUGGESTIVE, SIGNIFICANT, CONCLUSIVE = (-math.log(p) for p in (0.1, 0.01, 1e-6))
_MAX_EXHAUSTIVE_COUNT = 20  # with more tables, only likely pairs are compared

type _Match = tuple[Ints, Ints]  # rows of a copy, and the rows that they repeat


def drop_copies(table: pl.DataFrame, origins: Sequence[Origin], log: AssemblyLog) -> pl.DataFrame:
    """Remove the rows of plain tables that repeat another table's, and keep their extra values."""
    if len(origins) < 2 or not any(origin.source.row_kind == "episodes" for origin in origins):
        return table
    finder = _CopyFinder(RowIndex(table, len(origins)), origins, log)
    matches = finder.find_matches()
    if not matches:
        return table
    copies, originals = (np.concatenate(side) for side in zip(*matches, strict=True))
    log.excluded[DUPLICATE] += len(copies)
    rows = table[copies].with_columns(table[KEY].gather(originals))
    is_named = pl.col(IMPLIED_POLICY).is_null() | pl.col(KEY).is_in(
        table[KEY].gather(finder.union_rows).implode()
    )
    has_implied_original = table[IMPLIED_POLICY].gather(originals).is_not_null()
    policies = rows.filter(is_named, has_implied_original).select(KEY, "policy")
    table = table.filter(~pl.col(KEY).is_in(table[KEY].gather(copies).implode()))
    return merge_values(merge_values(table, rows, overrides=False), policies, overrides=True)


class _CopyFinder:
    """Compares tables from the largest down, so that a copy refers to a table that is kept."""

    def __init__(self, index: RowIndex, origins: Sequence[Origin], log: AssemblyLog) -> None:
        self.index, self.log = index, log
        self.rows = dict(enumerate(index.rows))  # the rows of each table that are still counted
        candidates = [o for o in origins if not o.source.from_counts and len(index.rows[o.index])]
        self.origins = sorted(
            candidates,
            key=lambda o: (
                -len(index.rows[o.index]),
                o.source.row_kind == "episodes",
                len(o.directory.parts),
                len(str(o)),
            ),
        )
        self.correction = math.log(max(math.comb(len(candidates), 2), 1))
        self.union_rows: list[int] = []
        self.matches: list[_Match] = []

    def find_matches(self) -> list[_Match]:
        """Return every match, and log the tables that are copies."""
        for origin in self.origins[:_MAX_EXHAUSTIVE_COUNT]:
            self._match_union(origin)
        for original, copy in self._iter_pairs():
            if copy.source.row_kind != "episodes":
                original, copy = copy, original
            is_counted = len(self.rows[original.index]) and len(self.rows[copy.index])
            if copy.source.row_kind == "episodes" and is_counted:
                self._match_pair(original, copy)
        return self.matches

    def _iter_pairs(self) -> Iterator[tuple[Origin, Origin]]:
        if len(self.origins) <= _MAX_EXHAUSTIVE_COUNT:
            yield from combinations(self.origins, 2)
            return
        # Tables with the same name, or with the same first row, are likely pairs.
        names = self.index.list_recorded([*DESIGN_FIELDS, *DISCRETE_RESULTS, *MEASUREMENTS])
        first_rows = np.array([self.index.rows[origin.index][0] for origin in self.origins])
        groups = defaultdict(list)
        for origin, first_row in zip(
            self.origins, self.index.combine_hashes(names, first_rows), strict=True
        ):
            groups[first_row].append(origin)
            groups[strip_marks(origin.name)].append(origin)
        pairs = {
            (first.index, second.index): (first, second)
            for group in groups.values()
            for position, second in enumerate(group)
            for first in group[: min(position, 2)]
        }
        yield from pairs.values()

    def _list_columns(self, original: Origin, copy: Origin, is_related: bool) -> list[str] | None:
        """Return the columns to compare, or None if the tables are of different policies."""
        index, first, second = self.index, self.rows[original.index], self.rows[copy.index]
        compares_policy = index.have_common_value("policy", first, second)
        implied_count = index.has_implied_policy(first) + index.has_implied_policy(second)
        is_near = implied_count == 1 and original.directory == copy.directory
        if not compares_policy and not (implied_count and (is_related or is_near)):
            return None
        names = index.list_recorded(
            [*DESIGN_FIELDS, *DISCRETE_RESULTS, *MEASUREMENTS], first, second
        )
        names = [name for name in names if name != "policy" or compares_policy]
        design = (name for name in names if name in DESIGN_FIELDS and name != "policy")
        is_comparable = bool({"outcome", "items_moved"} & {*names})
        return (
            names
            if is_comparable and all(index.have_common_value(n, first, second) for n in design)
            else None
        )

    def _match_union(self, union: Origin) -> None:
        """Match a table whose rows are exactly those of two or more smaller tables."""
        index, remaining = self.index, self.rows[union.index]
        is_named, parts, surprise = is_named_as_union(union), [], 0.0
        if not len(remaining) or (not is_named and union is not self.origins[0]):
            return
        for part in self.origins:
            rows = self.rows[part.index]
            if (
                part is union
                or part.source.row_kind != "episodes"
                or not 0 < len(rows) <= len(remaining)
            ):
                continue
            is_whole = len(rows) == len(self.rows[union.index])
            names = None if is_whole else self._list_columns(union, part, is_named)
            if names is None:
                continue
            ids = [] if is_named else index.list_recorded(["episode"], rows, remaining)
            match = index.match_rows([*names, *ids], rows, remaining)
            if len(match[0]) == len(rows) and not index.are_labelled_apart(rows, match[1]):
                parts.append((part, match, names))
                surprise += index.measure_surprise(names, rows, rows, self.rows[union.index])[0]
                remaining = np.setdiff1d(remaining, match[1])
        if len(remaining) or len(parts) < 2:
            return
        (first, first_match, _), (_, second_match, names) = parts[:2]
        are_distinct = not all(
            index.have_common_value(n, first_match[1], second_match[1])
            for n in index.list_recorded(DESIGN_FIELDS)
        )
        if not (is_named or are_distinct or surprise > SIGNIFICANT):
            raise self._build_error("has the rows of several other tables, such as", union, first)
        self.union_rows += self.rows[union.index].tolist()
        for part, match, _ in parts:
            self._record_match(union, part, match)

    def _match_pair(self, original: Origin, copy: Origin) -> None:
        index, rows, others = self.index, self.rows[copy.index], self.rows[original.index]
        evidence, is_part = compare_names(original, copy), is_part_of_union(copy, original)
        names = self._list_columns(original, copy, bool(evidence) or is_part)
        is_named_copy = evidence == NameEvidence.COPY
        if names is None or (not is_named_copy and index.are_labelled_apart(rows, others)):
            return
        ids = index.list_recorded(["episode"], rows, others)
        match, is_aligned, is_extract = self._find_containment(names, ids, rows, others, copy)
        if match is None:
            is_expected = is_named_copy or is_part or is_part_of_union(original, copy)
            has_overlap = self._match_overlap(original, copy, names, ids)
            if is_expected and "policy" in names and not has_overlap:
                raise self._build_error(
                    "is named like a copy or a part of, but differs from,", copy, original
                )
            return
        if is_marked_as_copy(original, copy) and len(rows) < len(others):
            raise self._build_error(
                "is named like a copy of, but has more rows than,", original, copy
            )
        surprise, is_measured = self._measure_match(names, ids, match, others, is_aligned)
        if (
            is_named_copy
            or is_part
            or is_extract
            or surprise > (SIGNIFICANT if is_measured else CONCLUSIVE)
        ):
            self._record_match(original, copy, match)
        elif evidence or surprise > (SUGGESTIVE if is_measured else SIGNIFICANT):
            raise self._build_error("has the same rows as", copy, original)

    def _measure_match(
        self, names: list[str], ids: list[str], match: _Match, others: Ints, is_aligned: bool
    ) -> tuple[float, bool]:
        """Return -log P of a complete `match`, and whether more than outcomes support it."""
        index, rows = self.index, match[0]
        measured, count = index.measure_surprise(names, rows, rows, others)
        if not is_aligned:  # each row could have matched any of `others`
            measured = max(measured - count * math.log(len(others) / math.e + 1), 0)
        is_prefix = np.array_equal(match[1], others[: len(rows)])
        has_same_ids = bool(ids) and index.are_equal_in_order(ids, *match)
        if (
            has_same_ids
            and not is_prefix
            and len(rows) < len(others)
            and not self._is_numbered_from_start(rows)
        ):
            measured += SIGNIFICANT + self.correction + 1  # another session would restart at 1
        sequence = index.measure_sequence_surprise(names, rows, np.r_[rows, others]) * is_aligned
        return measured + sequence - self.correction, measured > 0

    def _find_containment(
        self, names: list[str], ids: list[str], rows: Ints, others: Ints, copy: Origin
    ) -> tuple[_Match | None, bool, bool]:
        """Match all of `rows`. Also return whether the match is aligned, and is an extract.

        An extract is all rows of `others` with one value, and is named after that value.
        """
        index = self.index
        for name in (n for n in ("outcome", "task", "policy", "condition") if n in names):
            hashes = index.get_hashes(name)
            is_selected = np.isin(hashes[others], np.unique(hashes[rows]))
            if is_selected.sum() == len(rows) < len(others):
                match = index.match_rows(names, rows, others[is_selected])
                if len(match[0]) == len(rows):
                    prefix = normalize_column_name(index.table[name][int(rows[0])] or "")[:4]
                    is_named = any(
                        word.startswith((prefix, "only", "filter"))
                        for word in normalize_column_name(copy.name).split("_")
                    )
                    is_aligned = index.are_equal_in_order(names, rows, others[is_selected])
                    if is_named or (is_aligned and not ids):
                        return match, is_aligned, is_named
        if len(rows) <= len(others) and index.are_equal_in_order(names, rows, others[: len(rows)]):
            return (rows, others[: len(rows)]), True, False
        for keys in ([*names, *ids], names)[not ids :]:
            if len((match := index.match_rows(keys, rows, others))[0]) == len(rows):
                return match, "episode" in keys, False
        return None, False, False

    def _match_overlap(
        self, original: Origin, copy: Origin, names: list[str], ids: list[str]
    ) -> bool:
        """Match the rows that two tables share, if their measurements agree beyond chance."""
        index, rows, others = self.index, self.rows[copy.index], self.rows[original.index]
        keys = [name for name in names if name not in DISCRETE_RESULTS]
        if not {*keys} & {*MEASUREMENTS}:
            return False
        match = index.match_rows([*keys, *ids], rows, others)
        count = len(match[0])
        surprise, distinct_count = index.measure_surprise(keys, match[0], rows, others)
        surprise -= (
            math.lgamma(len(rows) + 1) - math.lgamma(count + 1) - math.lgamma(len(rows) - count + 1)
        )
        surprise -= self.correction + (
            0 if ids else distinct_count * math.log(len(others) / math.e + 1)
        )
        if distinct_count < 2 or surprise < (
            SIGNIFICANT if count == len(rows) else CONCLUSIVE - SIGNIFICANT
        ):
            return False
        design = [name for name in keys if name in DESIGN_FIELDS]
        shared_id_count = len(index.match_rows([*design, *ids], rows, others)[0]) if ids else 0
        if 2 * count < shared_id_count:
            return False
        if shared_id_count != count or not index.are_equal_in_order(names, *match):
            raise self._build_error("shares some rows, but not all, with", copy, original)
        self._record_match(original, copy, match)
        return True

    def _is_numbered_from_start(self, rows: Ints) -> bool:
        numbers = (
            self.index.table["episode"]
            .gather(rows)
            .str.extract(r"(\d+)$")
            .cast(pl.Int64, strict=False)
        )
        return numbers.min() in (0, 1) and numbers.n_unique() == numbers.max() - numbers.min() + 1  # type: ignore[operator]

    def _record_match(self, original: Origin, copy: Origin, match: _Match) -> None:
        self.matches.append(match)
        self.rows[copy.index] = np.setdiff1d(self.rows[copy.index], match[0])
        numbers = self.index.table[ROW].gather(match[0]).unique().sort().to_list()
        rows = numbers if len(self.rows[copy.index]) else []
        self.log.add_unused(copy, "duplicate_table", f"the same runs as in {original}", rows)

    @staticmethod
    def _build_error(relation: str, origin: Origin, other: Origin) -> InputError:
        subject = f"The worksheet {origin.worksheet!r}" if origin.worksheet else "The table"
        return build_overlap_error(
            f"{subject} {relation} {other}.", "ambiguous_copy", origin, other
        )
