"""Match the rows of two tables, and estimate the probability of that match by chance."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from robotally.episodes.batch import Floats, Ints
from robotally.episodes.fields import BASELINE, FIELDS_BY_NAME, GENERATED_ID_PREFIX, IMPLIED_POLICY
from robotally.episodes.labels import normalize_label_column
from robotally.readers.normalization.tables import TABLE

# Chosen by the experimenter, so that different runs may share them.
DESIGN_FIELDS = (
    "policy",
    "suite",
    "task",
    "condition",
    "variant",
    "start",
    "seed",
    "session",
    "day",
)
DISCRETE_RESULTS = ("outcome", "items_moved", "assists", "failure_mode", "note")
# Measured, so that different runs rarely share them.
MEASUREMENTS = ("duration_s", "order", "steps", "latency_ms", "score", "reward", "return")

type Hashes = NDArray[np.uint64]

_CELL_FIELDS = ("policy", "task", "condition")  # results depend on these
_MAX_DECIMALS = 6
_MIN_TIMESTAMP = 1e8
_RANK_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class RowIndex:
    """The columns of the episode table as arrays, and the rows of each TABLE."""

    def __init__(self, table: pl.DataFrame, table_count: int) -> None:
        self.table = table
        indices = table[TABLE].to_numpy()
        order = np.argsort(indices, kind="stable")
        self.rows: list[Ints] = np.split(
            order, np.cumsum(np.bincount(indices, minlength=table_count))[:-1]
        )
        self._arrays: dict[tuple[str, str], NDArray[Any]] = {}

    def get_numbers(self, name: str) -> Floats:
        """Return the column `name` as numbers, with NaN for any other value."""
        if (key := ("numbers", name)) not in self._arrays:
            numbers = self.table[name].cast(pl.Float64, strict=False).to_numpy()
            is_valid = (np.abs(numbers) < 1e15) & ((name != "order") | (numbers > _MIN_TIMESTAMP))
            self._arrays[key] = np.where(is_valid, numbers.round(_MAX_DECIMALS), np.nan)
        return self._arrays[key]

    def get_hashes(self, name: str) -> Hashes:
        """Return a hash of each value of the column `name`, and 0 where it is not recorded."""
        if (key := ("hashes", name)) not in self._arrays:
            column = self.table[name]
            if name in MEASUREMENTS:
                column = pl.Series(self.get_numbers(name), nan_to_null=True)
            elif name == "episode":
                column = column.set(
                    column.str.starts_with(GENERATED_ID_PREFIX).fill_null(True), None
                )
            elif column.dtype == pl.String and column.count():
                column = column.fill_null(BASELINE) if name == "condition" else column
                labels = column.drop_nulls().unique()
                text = normalize_label_column(pl.lit(labels)).str.strip_suffix(" 00:00:00")
                keys = pl.select(
                    pl.coalesce(text.cast(pl.Float64, strict=False).cast(pl.String), text)
                )
                column = column.replace(labels, keys.to_series())
            hashes = column.hash(sum(name.encode())).to_numpy()
            self._arrays[key] = np.where(column.is_null().to_numpy(), np.uint64(0), hashes)
        return self._arrays[key]

    def list_recorded(self, names: Sequence[str], *row_sets: Ints) -> list[str]:
        """Return those of `names` that each of `row_sets` has a value of."""
        present = (name for name in names if name in self.table.columns)
        return [n for n in present if all(self.get_hashes(n)[rows].any() for rows in row_sets)]

    def has_implied_policy(self, rows: Ints) -> bool:
        """Return whether the policy of `rows` is the name of a path or a worksheet."""
        return bool(self.get_hashes(IMPLIED_POLICY)[rows[0]])

    def have_common_value(self, name: str, first: Ints, second: Ints) -> bool:
        """Return whether two sets of rows share a value of the column `name`."""
        hashes = self.get_hashes(name)
        return not set(np.unique(hashes[first]).tolist()).isdisjoint(
            np.unique(hashes[second]).tolist()
        )

    def are_labelled_apart(self, first: Ints, second: Ints) -> bool:
        """Return whether a date or an extra column has no value that both sets of rows share."""
        extras = [
            c
            for c in self.table.columns
            if c[0] != "_" and c not in (*FIELDS_BY_NAME, *MEASUREMENTS, "sheet")
        ]
        names = self.list_recorded(["date", *extras], first, second)
        return not all(self.have_common_value(name, first, second) for name in names)

    def combine_hashes(self, names: Sequence[str], rows: Ints) -> Hashes:
        """Return one hash of the columns `names` for each of `rows`."""
        return sum((self.get_hashes(name)[rows] for name in names), np.zeros(len(rows), np.uint64))

    def match_rows(self, names: Sequence[str], rows: Ints, others: Ints) -> tuple[Ints, Ints]:
        """Pair as many of `rows` as possible with distinct `others` that are equal in `names`."""
        first, second = [
            _add_occurrence(self.combine_hashes(names, side)) for side in (rows, others)
        ]
        _, own, other = np.intersect1d(first, second, assume_unique=True, return_indices=True)
        order = np.argsort(own)
        return rows[own[order]], others[other[order]]

    def are_equal_in_order(self, names: Sequence[str], rows: Ints, others: Ints) -> bool:
        """Return whether two sequences of rows are equal, up to the rounding of measurements."""
        exact = [name for name in names if name not in MEASUREMENTS]
        if not np.array_equal(self.combine_hashes(exact, rows), self.combine_hashes(exact, others)):
            return False
        for name in (name for name in names if name in MEASUREMENTS):
            first, second = self.get_numbers(name)[rows], self.get_numbers(name)[others]
            tolerance = 0.501 * max(_find_resolution(first), _find_resolution(second))
            if not np.allclose(first, second, rtol=0, atol=tolerance, equal_nan=True):
                return False
        return True

    def measure_surprise(
        self, names: Sequence[str], matched: Ints, first: Ints, second: Ints
    ) -> tuple[float, int]:
        """Return -log P that the measurements of `matched` recur in given rows by chance.

        Also returns how many distinct rows carry that evidence. `first` and `second` are tables.
        """
        surprise, max_count = 0.0, 0
        for name in (name for name in names if name in MEASUREMENTS):
            numbers = self.get_numbers(name)
            pooled = numbers[np.r_[first, second]]
            values = np.unique(numbers[matched][~np.isnan(numbers[matched])])
            if not len(values):
                continue
            # A value that repeats within a table, such as the time limit, is no evidence.
            distinct, counts = np.unique(numbers[second], return_counts=True)
            count = len(values) - int(counts.max() > 1 and distinct[counts.argmax()] in values)
            lower, upper = np.quantile(np.unique(pooled[~np.isnan(pooled)]), [0.25, 0.75])
            resolution = max(_find_resolution(numbers[first]), _find_resolution(numbers[second]))
            probability = max(
                1 / (1 + 2 * (upper - lower) / resolution),
                self._measure_collision_rate(name, len(matched), first, second),
            )
            # Measurements of one run are correlated, so only the most informative one counts.
            if (own := -count * math.log(probability)) > surprise:
                surprise, max_count = own, count
        return surprise, max_count

    def _measure_collision_rate(
        self, name: str, matched_count: int, first: Ints, second: Ints
    ) -> float:
        """Return the share of unmatched pairs of one policy and task that are equal in `name`."""
        values = self.get_hashes(name)
        distinct, counts = np.unique(values[second], return_counts=True)
        if counts.max() > 1:
            first, second = (
                rows[values[rows] != distinct[counts.argmax()]] for rows in (first, second)
            )
        cells = self.list_recorded(_CELL_FIELDS, first, second)
        pair_count, equal_count = (
            _count_equal_pairs(
                self.combine_hashes(names, first), self.combine_hashes(names, second)
            )
            for names in (cells, [*cells, name])
        )
        return max(equal_count - matched_count, 0) / max(pair_count, 1)

    def measure_sequence_surprise(self, names: Sequence[str], matched: Ints, pooled: Ints) -> float:
        """Return -log P that the discrete results of `matched` recur in order by chance."""
        results = [name for name in names if name in DISCRETE_RESULTS]
        design = [name for name in names if name in _CELL_FIELDS]
        cells, outcomes = self.combine_hashes(design, pooled), self.combine_hashes(results, pooled)
        # Results depend on the policy and the task, so collisions are counted within each pair.
        cell_sizes = np.unique(cells, return_counts=True)[1].astype(float)
        sizes = np.unique(cells + outcomes, return_counts=True)[1].astype(float)
        return -len(matched) * math.log(
            ((sizes**2 - sizes).sum() + 1) / ((cell_sizes**2 - cell_sizes).sum() + 1)
        )


def _count_equal_pairs(first: Hashes, second: Hashes) -> int:
    ordered = np.sort(second)
    return int((np.searchsorted(ordered, first, "right") - np.searchsorted(ordered, first)).sum())


def _add_occurrence(hashes: Hashes) -> Hashes:
    """Make equal hashes distinct by mixing in how many equal ones precede each."""
    order = np.argsort(hashes, kind="stable")
    ranks = np.empty(len(hashes), np.uint64)
    ranks[order] = np.arange(len(hashes)) - np.searchsorted(hashes[order], hashes[order])
    return hashes + ranks * _RANK_MULTIPLIER


def _find_resolution(numbers: Floats) -> float:
    """Return the unit of the last digit that `numbers` use."""
    numbers = numbers[~np.isnan(numbers)][:1000]
    decimals = (
        d for d in range(_MAX_DECIMALS) if np.allclose(numbers, numbers.round(d), rtol=0, atol=1e-7)
    )
    return float(10.0 ** -next(decimals, _MAX_DECIMALS))
