"""The estimate of `throughput`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from robotally.analyses.design import DesignSummary
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys, group_rows
from robotally.analyses.throughput.effects import compute_effects
from robotally.analyses.throughput.runs import LabelMismatches, count_mismatches, select_scorable
from robotally.analyses.throughput.scores import compute_class_scores, compute_leaderboard
from robotally.analyses.throughput.weights import Weights, resolve_class_weights
from robotally.episodes.batch import Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.columns import find_varying_columns
from robotally.episodes.fields import OUTCOMES
from robotally.stats.groups import sum_by_group


@dataclass(frozen=True, kw_only=True)
class ThroughputEstimate(Estimate):
    """Scores by policy and serving arrangement, within each value of the `by` fields."""

    leaderboard: ResultTable
    classes: ResultTable
    outcomes: ResultTable
    shared_leaderboard: ResultTable | None  # over the shared classes, if a policy lacks a class
    effects: ResultTable | None  # each policy's best set-up against its worst, with `by`
    by_keys: Sequence[str]
    class_weights: Mapping[str, float] | None  # shares that sum to 1; None for equal weights
    reference: str | None
    design: DesignSummary
    label_mismatches: LabelMismatches
    pooled_label_counts: Mapping[str, int]  # the suites and conditions that a score pools
    seconds_per_item: Sequence[float]  # the distinct stated timers


def estimate_throughput(
    episodes: Episodes,
    *,
    by: str | Sequence[str] = (),
    weights: Weights = None,
    reference: str | None = None,
) -> ThroughputEstimate:
    """Score runs that load items of one class, and rank the policies on units per hour.

    `reference` changes no score; it names the policy that is not a candidate for the lead.
    """
    episodes, by_keys = add_group_keys(select_scorable(episodes), by, "policy", "serving")
    table, keys = episodes.table, [*by_keys, "policy", "serving"]
    classes, statistics = compute_class_scores(table, by_keys)
    class_weights = resolve_class_weights(weights, classes["task"].unique())
    leaderboard = compute_leaderboard(classes, statistics, by_keys, class_weights)
    shared_leaderboard = None
    if leaderboard["missing_classes"].count():
        shared = compute_leaderboard(classes, statistics, by_keys, class_weights, shared_only=True)
        shared_leaderboard = ResultTable(shared, keys) if shared["uph"].count() else None
    timers = table.select("time_limit_s", "items_total").drop_nulls()
    seconds_per_item = (timers["time_limit_s"] / timers["items_total"]).round(3).unique().sort()
    return ThroughputEstimate(
        episodes=episodes,
        leaderboard=ResultTable(leaderboard, keys),
        classes=ResultTable(classes, list(dict.fromkeys([*keys, "task"]))),
        outcomes=_count_outcomes(table, classes, statistics.design.cell, keys),
        shared_leaderboard=shared_leaderboard,
        effects=compute_effects(leaderboard, by_keys) if by_keys else None,
        by_keys=by_keys,
        class_weights=class_weights,
        reference=reference,
        design=statistics.design.summarize_means(
            statistics.rate.compute_pseudo_values, group_rows(classes, keys)[1]
        ),
        label_mismatches=count_mismatches(table),
        pooled_label_counts={
            name: table[name].n_unique()
            for name in find_varying_columns(table, ["suite", "condition"])
            if name not in by_keys and table.n_unique([*keys, name]) > leaderboard.height
        },
        seconds_per_item=seconds_per_item.to_list(),
    )


def _count_outcomes(
    table: pl.DataFrame, classes: pl.DataFrame, cell_index: Ints, keys: Sequence[str]
) -> ResultTable:
    masks = {outcome: table["outcome"] == outcome for outcome in OUTCOMES}
    counts = pl.concat(
        classes.select(
            *keys, outcome=pl.lit(outcome), runs=sum_by_group(cell_index, mask.to_numpy())
        )
        for outcome, mask in masks.items()
        if mask.any()
    ).filter(pl.col("runs") > 0)
    counts = counts.group_by(*keys, "outcome").agg(pl.sum("runs").cast(pl.Int64))
    counts = counts.with_columns(share=pl.col("runs") / pl.col("runs").sum().over(keys))
    counts = counts.sort(pl.Series(group_rows(counts, keys)[1]), "outcome")
    return ResultTable(counts, [*keys, "outcome"])
