"""The class scores and the leaderboard of `throughput`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from robotally.analyses.design import InferenceDesign
from robotally.analyses.estimate import TIE_SIGNIFICANT_DIGITS
from robotally.analyses.grouping import group_rows
from robotally.analyses.throughput.runs import TIMER
from robotally.core.text import format_list
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.fields import IS_SUCCESS
from robotally.stats.clusters import DesignEffect
from robotally.stats.event_rates import estimate_event_rate
from robotally.stats.groups import sum_by_group
from robotally.stats.stratified import RatioTerms
from robotally.stats.throughput import (
    CellMix,
    Interval,
    Moments,
    RatioCells,
    estimate_completion,
    estimate_mix_flow,
    estimate_mtbf,
    estimate_uph,
)

_SUMMED_COLUMNS = ("runs", "failed_runs", "seconds", "items_total", "items_moved", "assists")


class RunStatistics(NamedTuple):
    """The values of each run, and the sufficient statistics of each cell."""

    design: InferenceDesign
    seconds: Floats
    is_failed: Bools
    durations: tuple[Moments, Moments]  # of the failed runs, and of the others
    moved: RatioCells
    rate: RatioCells
    assists: pl.Series  # null where not stated

    def estimate_effect(self, ratio: RatioCells, mix: CellMix) -> DesignEffect:
        """Return the design effect of `ratio`, which is `moved` or `rate`."""
        return self.design.estimate_mean_effect(ratio.compute_pseudo_values, *mix)

    def compute_scores(self, mix: CellMix) -> dict[str, Interval]:
        """Compute completion and units per hour for the class weights `mix`."""
        return {
            "completion": estimate_completion(
                self.moved, mix, self.estimate_effect(self.moved, mix)
            ),
            "uph": estimate_uph(self.rate, mix, self.estimate_effect(self.rate, mix)),
        }

    def compute_mtbf(self, is_pooled: Bools, group: Ints) -> Interval:
        """Compute MTBF/A over the cells where `is_pooled`; `group` has an element for each."""
        failed, succeeded = (moments.pool_groups(is_pooled, group) for moments in self.durations)
        cells, cell = np.flatnonzero(is_pooled), self.design.cell

        def compute_residuals() -> Floats:
            mtbf = np.zeros(len(is_pooled))
            mtbf[cells] = ((failed.total + succeeded.total) / np.maximum(failed.size, 1))[group]
            return self.seconds - mtbf[cell] * self.is_failed

        run_count = self.rate.cells.run_count[cells]
        effect = self.design.estimate_mean_effect(compute_residuals, cells, group, run_count)
        return estimate_mtbf(failed, succeeded, effect)

    def compute_assist_rate(self, is_pooled: Bools, group: Ints) -> Interval:
        """Compute assists per hour, with the arguments of `compute_mtbf`.

        As in the count of assists, a blank is 0 in a group that states any.
        """
        cells, cell = np.flatnonzero(is_pooled), self.design.cell
        rows = np.flatnonzero(is_pooled[cell])
        run_group = group[np.searchsorted(cells, cell[rows])]
        counts = self.assists.cast(pl.Float64).fill_null(0).to_numpy()[rows]
        hours = self.seconds[rows] / 3600

        def compute_residuals() -> Floats:
            rate = sum_by_group(run_group, counts) / sum_by_group(run_group, hours)
            residuals = np.zeros(len(cell))
            residuals[rows] = counts - rate[run_group] * hours
            return residuals

        run_count = self.rate.cells.run_count[cells]
        effect = self.design.estimate_mean_effect(compute_residuals, cells, group, run_count)
        return estimate_event_rate(counts, hours, run_group, effect)


def compute_class_scores(
    table: pl.DataFrame, by_keys: Sequence[str]
) -> tuple[pl.DataFrame, RunStatistics]:
    """Score each cell: a policy, serving arrangement and class within a value of `by_keys`."""
    classes, cell = group_rows(table, list(dict.fromkeys([*by_keys, "policy", "serving", "task"])))
    numbers = table.select("items_total", "items_moved", "duration_s", TIMER).cast(pl.Float64)
    loaded, moved, seconds, timer = (column.to_numpy() for column in numbers)
    failed = table.select(~IS_SUCCESS).to_series().to_numpy()
    statistics = RunStatistics(
        InferenceDesign.from_table(table, group_rows(classes, ["task"])[1][cell], cell),
        seconds,
        failed,
        (Moments.from_values(cell, seconds, failed), Moments.from_values(cell, seconds, ~failed)),
        RatioCells(RatioTerms(moved, loaded, loaded, loaded), cell, "share"),
        RatioCells(RatioTerms(moved, seconds, loaded, timer), cell, "rate"),
        table["assists"],
    )
    class_index = np.arange(classes.height)
    class_estimates = statistics.compute_scores(CellMix.create_equal(class_index, class_index))
    mtbf = statistics.compute_mtbf(class_index >= 0, class_index)

    def sum_by_cell(values: Floats | Bools | None) -> pl.Series:
        return pl.Series(sum_by_group(cell, values)).cast(pl.Int64)

    assists = pl.lit(None, pl.Int64)
    if (stated_assists := table["assists"]).count():
        has_assists = sum_by_cell(stated_assists.is_not_null().to_numpy()) > 0
        assists = pl.when(has_assists).then(sum_by_cell(stated_assists.fill_null(0).to_numpy()))
    classes = classes.with_columns(
        runs=sum_by_cell(None),
        failed_runs=sum_by_cell(failed),
        seconds=sum_by_group(cell, seconds),
        items_total=sum_by_cell(loaded),
        items_moved=sum_by_cell(moved),
        **_build_estimate_columns("completion", class_estimates["completion"]),
        **_build_estimate_columns("uph", class_estimates["uph"]),
        **_build_estimate_columns("mtbf_s", mtbf),
        assists=assists,
    )
    return classes, statistics


def compute_leaderboard(
    classes: pl.DataFrame,
    statistics: RunStatistics,
    by_keys: Sequence[str],
    mix: Mapping[str, float] | None,
    shared_only: bool = False,
) -> pl.DataFrame:
    """Combine `classes` by the weights `mix`, or equally, and rank within each stratum.

    A policy that lacks a class of its stratum gets no score, unless `shared_only` restricts all
    policies to the classes that they share.
    """
    keys = [*by_keys, "policy", "serving"]
    groups, group = group_rows(classes, keys)
    stratum = group_rows(classes, by_keys)[1]
    weight = pl.col("task").replace_strict(mix, default=0.0) if mix else pl.lit(1.0)
    cells = classes.with_columns(_group=group, _stratum=stratum, _weight=weight)
    is_weighted = pl.col("_weight") > 0
    if shared_only:
        is_weighted &= pl.len().over("_stratum", "task") == pl.col("_group").n_unique().over(
            "_stratum"
        )
    weighted = cells.select(is_weighted).to_series().to_numpy()
    pooled = weighted if shared_only else np.ones(len(group), bool)

    leaderboard = groups.with_columns(rank=pl.lit(None, pl.Int64), _group=np.arange(groups.height))
    totals = (
        cells.filter(pooled)
        .group_by("_group")
        .agg(
            pl.when(pl.col(name).count() > 0).then(pl.col(name).sort().sum())
            for name in _SUMMED_COLUMNS
        )
    )
    leaderboard = leaderboard.join(totals, on="_group", how="left", maintain_order="left")
    missing = _list_missing_classes(
        cells.filter(weighted),
        cells,
        groups.height,
        mix if not shared_only and "task" not in by_keys else None,
    )
    leaderboard = leaderboard.with_columns(
        _compute_headline_scores(
            cells, statistics, weighted, missing.is_null().to_numpy(), bool(mix)
        ),
    )
    present, dense_index = np.unique(group[pooled], return_inverse=True)
    mtbf = statistics.compute_mtbf(pooled, dense_index)
    leaderboard = leaderboard.with_columns(
        **_build_estimate_columns(
            "mtbf_s", Interval(*(_scatter_values(part, present, groups.height) for part in mtbf))
        ),
        pooled_completion=pl.col("items_moved") / pl.col("items_total"),
        pooled_uph=3600 * pl.col("items_moved") / pl.col("seconds"),
        missing_classes=missing,
        _stratum=_scatter_values(stratum.astype(np.float64), group, groups.height),
    )
    if leaderboard["assists"].count():
        rate = statistics.compute_assist_rate(pooled, dense_index)
        rate = Interval(*(_scatter_values(part, present, groups.height) for part in rate))
        leaderboard = leaderboard.with_columns(
            pl.when(pl.col("assists").is_not_null()).then(column).alias(name)
            for name, column in _build_estimate_columns("assists_per_hour", rate).items()
        )
    rank = (
        pl.col("uph")
        .round_sig_figs(TIE_SIGNIFICANT_DIGITS)
        .rank("min", descending=True)
        .over("_stratum")
    )
    leaderboard = leaderboard.with_columns(rank=rank.cast(pl.Int64))
    return leaderboard.sort("_stratum", "rank", "_group", nulls_last=True).drop(
        "_stratum", "_group"
    )


def _list_missing_classes(
    weighted: pl.DataFrame, cells: pl.DataFrame, group_count: int, mix: Mapping[str, float] | None
) -> pl.Series:
    """Return the names of the classes that each group lacks, or null."""
    required = weighted.select("_stratum", "task").unique()
    if mix:
        required = (
            cells.select("_stratum").unique().join(pl.DataFrame({"task": list(mix)}), how="cross")
        )
    present_classes = cells.group_by("_stratum", "_group").agg("task")
    required_by_stratum = dict(required.group_by("_stratum").agg("task").iter_rows())
    names: list[str | None] = [None] * group_count
    for stratum, group, tasks in present_classes.iter_rows():
        names[group] = (
            format_list(sorted({*required_by_stratum.get(stratum, [])} - {*tasks})) or None
        )
    return pl.Series(names, dtype=pl.String)


def _compute_headline_scores(
    cells: pl.DataFrame,
    statistics: RunStatistics,
    weighted: Bools,
    is_complete: Bools,
    has_mix: bool,
) -> list[pl.Series]:
    group = cells["_group"].to_numpy()
    used = weighted & is_complete[group]
    present, dense_index = np.unique(group[used], return_inverse=True)
    weight = cells["_weight"].to_numpy()[used]
    weight = weight / np.bincount(dense_index, weight)[dense_index]
    mix = CellMix(np.flatnonzero(used), dense_index, weight)
    estimates = statistics.compute_scores(mix)
    if has_mix:
        uph, mtbf = (
            Interval(*(cells[name + suffix].to_numpy()[used] for suffix in ("", "_low", "_high")))
            for name in ("uph", "mtbf_s")
        )
        # Clusters that span classes make their errors correlated.
        ratio = statistics.estimate_effect(statistics.rate, mix).ratio
        single = CellMix.create_equal(mix.cells, np.arange(len(weight)))
        class_ratio = statistics.estimate_effect(statistics.rate, single).ratio
        inflation = np.sqrt(np.maximum(ratio / np.bincount(dense_index, weight * class_ratio), 1))
        flow = estimate_mix_flow(uph, mtbf, dense_index, weight, inflation)
        estimates["mix_uph"], estimates["mix_mtbf_s"] = flow
    return [
        column.alias(label)
        for name, estimate in estimates.items()
        for label, column in _build_estimate_columns(
            name, Interval(*(_scatter_values(p, present, len(is_complete)) for p in estimate))
        ).items()
    ]


def _scatter_values(values: Floats, indices: Ints, size: int) -> Floats:
    scattered = np.full(size, np.nan)
    scattered[indices] = values
    return scattered


def _build_estimate_columns(name: str, estimate: Interval) -> dict[str, pl.Series]:
    suffixed = zip(("", "_low", "_high"), estimate, strict=True)
    return {
        name + suffix: pl.Series(np.where(np.isfinite(v), v, np.nan), nan_to_null=True)
        for suffix, v in suffixed
    }
