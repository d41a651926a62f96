"""The inference design: the strata, clusters and pairs that intervals and tests allow for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.clusters import (
    ClusterFactor,
    DesignEffect,
    compute_cluster_p_values,
    estimate_design_effect,
)
from robotally.stats.groups import count_groups, encode_keys, sum_by_group
from robotally.stats.multiplicity import Family

# Fewer blocks or seeds than this, of more than two runs each, are batches and not repeats.
_MIN_LARGE_BATCH_COUNT = 10
_CLUSTER_FIELDS = ("variant", "start", "seed", "session", "day", "date")
_TIME_OF_DAY = r"[ T_]\d{1,2}:\d{2}.*$"


class DesignSummary(NamedTuple):
    """The design that a result used, for its method record and its notes."""

    clustered_on: tuple[str, ...] = ()
    conditional_on: tuple[str, ...] = ()  # fields with too few values to be clusters
    heterogeneous: tuple[str, ...] = ()  # those of `conditional_on` whose values differ in score
    max_design_effect: float | None = 1.0  # None if it was not estimated once and for all


class Pairing(NamedTuple):
    """Runs with equal `match` have the same stratum and the same value of `field`."""

    field: str | None
    match: Ints  # by run
    # Fields that were not paired on, with the reason.
    rejected: dict[str, Literal["constant", "large_batches"]]
    unit_count: int  # the number of runs, if the repeats of a match within a cell count once


@dataclass(frozen=True)
class InferenceDesign:
    """The dependence among the rows of an episode table.

    Attributes:
        stratum: Each episode's stratum. Inference is conditional on the strata.
        cell: Each episode's cell: its stratum for one policy. Dense codes.
        factors: The fields on which episodes may be dependent.
        pairing_keys: The codes of the fields that could pair episodes, in order of precedence.
    """

    stratum: Ints
    cell: Ints
    factors: tuple[ClusterFactor, ...]
    pairing_keys: dict[str, Ints]

    @classmethod
    def from_table(cls, table: pl.DataFrame, stratum: Ints, cell: Ints) -> Self:
        """Derive the design from `variant`, `start` or `seed`, `block`, `session` and the day."""
        names = _list_recorded(table, ("block", *_CLUSTER_FIELDS))
        codes = {
            name: _encode_labels(table[name])
            for name in names
            if not (name == "seed" and "start" in names)
        }
        for name in codes.keys() & {"start", "seed"} if "variant" in codes else ():
            # Starts are numbered within each variant.
            nested = encode_keys(codes["variant"] + 1, codes[name] + 1)
            codes[name] = np.where(codes[name] < 0, -1, nested)
        repeats = {"variant", "start"}
        if "seed" in codes and not _has_large_batches(codes["seed"], cell, count_groups(cell)):
            repeats.add("seed")
        factors = [ClusterFactor(n, c, n in repeats) for n, c in codes.items() if n != "block"]
        keys = {n: c for n, c in codes.items() if n in {"block", *repeats} - {"variant"}}
        return cls(stratum, cell, tuple(factors), keys)

    @classmethod
    def create_independent(cls, episode_count: int) -> Self:
        """Return a design with one stratum and no clusters."""
        zeros = np.zeros(episode_count, np.int64)
        return cls(zeros, zeros, (), {})

    def estimate_effect(
        self,
        scores: Floats,
        weight: Floats,
        group: Ints,
        *,
        rows: Ints | None = None,
        arm: Ints | None = None,
        unit: Ints | None = None,
        group_count: int = 0,
    ) -> DesignEffect:
        """Return the design effect of each group's estimate; see `estimate_design_effect`.

        `rows` holds the episode that each element of the other arrays refers to, and may repeat
        an episode that is in several groups. By default the arrays have one element per episode.
        """
        stratum, factors = self.stratum, self.factors
        if rows is not None and factors:
            stratum, factors = stratum[rows], tuple(f.select_runs(rows) for f in factors)
        return estimate_design_effect(
            scores, weight, group, stratum, factors, arm=arm, unit=unit, group_count=group_count
        )

    def estimate_mean_effect(
        self,
        compute_scores: Callable[[], Floats],
        cells: Ints,
        group: Ints,
        weight: Floats | None = None,
    ) -> DesignEffect:
        """Return the design effect of each group's weighted mean of cell means.

        Args:
            compute_scores: Returns each episode's score; it is called only if there are factors.
            cells: The cells that are used.
            group: The dense group index of each of `cells`.
            weight: The weight of each of `cells`; equal by default.
        """
        if not self.factors:
            return DesignEffect.create_neutral(count_groups(group))
        size = sum_by_group(self.cell)
        index = np.full(len(size), -1)
        index[cells] = np.arange(len(cells))
        rows = np.flatnonzero(index[self.cell] >= 0)
        index = index[self.cell[rows]]
        run_weight = (1 if weight is None else weight) / size[cells]
        return self.estimate_effect(
            compute_scores()[rows], run_weight[index], group[index], rows=rows
        )

    def summarize_means(
        self, compute_scores: Callable[[], Floats], group_of_cell: Ints
    ) -> DesignSummary:
        """Return `summarize_effect` for each group's mean over all its cells."""
        if not self.factors:
            return DesignSummary()
        scores, cells = compute_scores(), np.arange(len(group_of_cell))
        effect = self.estimate_mean_effect(lambda: scores, cells, group_of_cell)
        return self.summarize_effect(effect, scores, group_of_cell[self.cell])

    def summarize_effect(self, effect: DesignEffect, scores: Floats, group: Ints) -> DesignSummary:
        """Name the fields that `effect` used, and test those that it is conditional on.

        `scores` (NaN to omit an episode) and `group` (its policy) have one element per episode.
        """
        clustered, conditional = (
            [f for i, f in enumerate(self.factors) if (mask >> i & 1).any()]
            for mask in (effect.clustered, effect.conditional)
        )
        heterogeneous = []
        for factor in conditional:
            rows = np.flatnonzero(np.isfinite(scores) & (factor.codes >= 0))
            if len(rows):
                p = compute_cluster_p_values(
                    scores[rows], group[rows], self.stratum[rows], factor.codes[rows]
                )
                if (Family.from_tests(~np.isnan(p)).adjust_p_values(p) < 0.05).any():
                    heterogeneous.append(factor.name)
        return DesignSummary(
            tuple(factor.name for factor in clustered),
            tuple(factor.name for factor in conditional),
            tuple(heterogeneous),
            float(effect.ratio.max(initial=1)),
        )

    def find_pairing(self, is_usable: Bools, policy_count: int) -> Pairing:
        """Pair on the first key that most runs have and that distinguishes a cell's runs."""
        run_count, cell_count = len(self.cell), int(self.cell.max()) + 1
        row = np.arange(run_count)
        rejected: dict[str, Literal["constant", "large_batches"]] = {}
        for name, codes in self.pairing_keys.items():
            if 2 * (codes >= 0).sum() < run_count:
                continue
            match = encode_keys(self.stratum, np.where(codes >= 0, codes, run_count + row))
            unit_count = int(encode_keys(self.cell, match).max()) + 1
            if unit_count == cell_count < run_count:
                rejected[name] = "constant"
            elif name == "block" and _has_large_batches(codes, self.cell, policy_count):
                rejected[name] = "large_batches"
            else:
                return Pairing(name, match, rejected, unit_count)
        if self.stratum.max() > 0 and np.bincount(self.cell, is_usable).max() == 1:
            # With one run of each task, only the variation between tasks can give an interval.
            return Pairing("task", self.stratum, rejected, run_count)
        return Pairing(None, row, rejected, run_count)


def has_cluster_fields(table: pl.DataFrame) -> bool:
    """Return whether the episode table `table` records any field that can define clusters."""
    return bool(_list_recorded(table, _CLUSTER_FIELDS))


def has_enough_pairs(
    pair_count: Floats, min_unit_count: Floats, comparison: Ints, comparison_count: int
) -> Bools:
    """Return which comparisons are paired: those in which no stratum loses most of its runs.

    The arrays have an element per stratum of a comparison; `min_unit_count` is of its smaller side.
    """
    sparse_count = sum_by_group(comparison, 2 * pair_count < min_unit_count, comparison_count)
    total = sum_by_group(comparison, pair_count, comparison_count)
    return np.asarray((sparse_count == 0) & (total >= 2))


def _list_recorded(table: pl.DataFrame, names: Sequence[str]) -> list[str]:
    return [name for name in names if name in table.columns and table[name].count()]


def _has_large_batches(codes: Ints, cell: Ints, group_count: int) -> bool:
    """Return whether `codes` splits the runs into few batches per group, of over two runs each."""
    keys = np.where(codes >= 0, codes, len(codes) + np.arange(len(codes)))
    batch_count = int(encode_keys(cell, keys).max()) + 1
    return len(codes) > 2 * batch_count and batch_count < _MIN_LARGE_BATCH_COUNT * group_count


def _encode_labels(column: pl.Series) -> Ints:
    """Return codes that do not depend on the row order; -1 for null. A date loses its time."""
    labels = column.cast(pl.String)
    if column.name in ("day", "date"):
        labels = labels.str.replace(_TIME_OF_DAY, "")
    codes = labels.cast(pl.Enum(labels.drop_nulls().unique().sort())).to_physical()
    return codes.cast(pl.Int64).fill_null(-1).to_numpy()
