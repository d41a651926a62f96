"""Rank the systems, group those that do not differ significantly, and estimate the best."""

import numpy as np
import polars as pl

from robotally.analyses.compare.metrics import Metric
from robotally.analyses.compare.units import Units
from robotally.analyses.compare.verdicts import count_runs
from robotally.analyses.estimate import TIE_SIGNIFICANT_DIGITS, ResultTable
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.clusters import DesignEffect
from robotally.stats.differences import take_logarithm
from robotally.stats.groups import sum_by_group
from robotally.stats.multiplicity import Family
from robotally.stats.stratified import combine_strata


def build_class_table(units: Units) -> ResultTable:
    """Return each system's score on each class."""
    runs = units.runs
    cells = runs.cells[units.source_cell].with_columns(
        runs=pl.Series(sum_by_group(units.cell, units.run_count)).cast(pl.Int64),
        score=units.observations.convert_scores(units.estimates.estimate),
    )
    frame = cells.sort("_class", "_system").select(
        *runs.system_labels, *runs.class_keys, "runs", "score"
    )
    return ResultTable(frame, [*runs.system_keys, *runs.class_keys])


@np.errstate(divide="ignore", invalid="ignore")
def rank_systems(
    units: Units, metric: Metric, pairs: pl.DataFrame, alpha: float
) -> tuple[ResultTable, ResultTable]:
    """Return the tables `ranking` and `best`, on the classes that all systems of a split share."""
    runs, split, count = units.runs, units.runs.split_of_system, units.runs.systems.height
    cells = np.flatnonzero(np.isin(units.source_cell, runs.select_shared_cells(units.source_cell)))
    system, estimates = units.system[cells], units.estimates[cells]
    estimates = take_logarithm(estimates) if units.scale == "log" else estimates
    mean = combine_strata(estimates, system, units.scale, count, weight=units.weight[cells])

    def convert_scores(values: Floats) -> pl.Series:
        values = np.exp(values) if units.scale == "log" else values
        return pl.Series(units.observations.convert_scores(values), nan_to_null=True)

    score = convert_scores(mean.estimate)
    merit = (metric.sign * score).round_sig_figs(TIE_SIGNIFICANT_DIGITS)
    order = np.lexsort((-merit.to_numpy(), split))
    split_start = np.searchsorted(split, split)
    position = np.argsort(order) - split_start
    # Row: the system at each rank of each split. Column: another position in that split.
    is_unresolved = np.zeros((count, position.max() + 1), bool)
    a, b = (side.to_numpy() for side in pairs.filter(verdict="unresolved").select("_a", "_b"))
    is_unresolved[split_start[a] + position[a], position[b]] = True
    is_unresolved[split_start[b] + position[b], position[a]] = True
    groups = [
        label
        for rows in np.split(is_unresolved, np.unique(split_start)[1:])
        for label in _label_groups(rows[:, : len(rows)])
    ]
    run_count = sum_by_group(system, sum_by_group(units.cell, units.run_count)[cells], count)
    ranked = runs.systems.with_columns(
        rank=merit,
        score=score,
        classes=mean.stratum_count.astype(int),
        runs=run_count.astype(int),
        _system=np.arange(count),
    )[order].with_columns(
        rank=pl.col("rank").rank("min", descending=True).over("_split").cast(pl.Int64),
        groups=pl.when(pl.col("score").is_not_null()).then(pl.Series(groups)),
    )
    is_contender = (pl.col("rank") == 1) | pl.Series(is_unresolved[:, 0])
    ranked = ranked.with_columns(
        in_contention=pl.when(pl.col("rank").is_not_null()).then(is_contender)
    )
    ranking = ranked.select(
        *runs.system_labels, "rank", "score", "classes", "runs", "groups", "in_contention"
    )

    # The best estimate is biased by its selection, so the limit on its worse side is simultaneous.
    leaders = ranked.filter(rank=1)["_system"].to_numpy()
    effect = _estimate_leader_effect(units, cells[np.isin(system, leaders)])
    family = Family.from_tests(~np.isnan(mean.estimate), runs.study_of_system)
    simultaneous, single = (
        mean.compute_limits(units.scale, effect.compute_critical_value(mean.df, level))
        for level in (family.adjust_alpha(alpha), alpha)
    )
    limits = (
        (simultaneous[0], single[1])
        if units.observations.sign > 0
        else (single[0], simultaneous[1])
    )
    low, high = (
        convert_scores(limit)[order] for limit in limits[:: -1 if units.observations.horizon else 1]
    )
    best = ranked.with_columns(
        score_low=low,
        score_high=high,
        tied=(pl.col("rank") == 1).sum().over("_split") > 1,
        contenders=pl.col("in_contention").sum().over("_split").cast(pl.Int64),
        _runner_up=pl.col("_system").shift(-1).over("_split"),
    ).filter(rank=1)
    gaps = pairs.select("_a", "_b", confirmation_runs=count_runs(pl.col("_fresh_growth")))
    best = best.with_columns(
        _a=pl.min_horizontal("_system", "_runner_up"), _b=pl.max_horizontal("_system", "_runner_up")
    ).join(gaps, on=["_a", "_b"], how="left", maintain_order="left")
    best = best.select(
        *runs.system_labels, "score", "score_low", "score_high", "tied", "contenders",
        pl.when(~pl.col("tied")).then("confirmation_runs"),
    )  # fmt: skip
    return ResultTable(ranking, runs.system_keys), ResultTable(best, runs.system_keys)


def _estimate_leader_effect(units: Units, cells: Ints) -> DesignEffect:
    if not units.runs.design.factors:
        return DesignEffect.create_neutral(units.runs.systems.height)
    members, index = units.list_units(cells)
    weight = units.weight[cells] / units.estimates.run_count[cells]
    return units.estimate_effect(members, weight[index], units.system[cells][index], members)


def _label_groups(is_unresolved: Bools) -> list[str]:
    """Assign a letter to each maximal range of ranks within which every pair is unresolved."""
    starts, start = [], 0
    for end in range(len(is_unresolved)):
        start = max(start, int(np.flatnonzero(~is_unresolved[end, :end]).max(initial=-1)) + 1)
        starts.append(start)
    distinct = sorted(set(starts))
    first_group = np.searchsorted(distinct, starts)
    last_group = np.searchsorted(distinct, np.arange(len(is_unresolved)), "right") - 1
    ranges = zip(first_group.tolist(), last_group.tolist(), strict=True)
    if len(distinct) <= 26:
        return ["".join(chr(ord("a") + n) for n in range(i, j + 1)) for i, j in ranges]
    return [f"{i + 1}" if i == j else f"{i + 1} to {j + 1}" for i, j in ranges]
