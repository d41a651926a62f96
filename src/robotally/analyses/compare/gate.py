"""Whether the runs rule out a regression. Missing data must not make a gate pass."""

from dataclasses import dataclass

import polars as pl

from robotally.analyses.compare.observations import VALUE
from robotally.analyses.compare.options import CompareSettings
from robotally.analyses.compare.verdicts import count_runs
from robotally.analyses.stratified_runs import StratifiedRuns, add_system_names
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import KEY
from robotally.stats.noninferiority import GateStatus


@dataclass(frozen=True)
class GateOutcome:
    """The result of a gate over all its pairs and splits."""

    status: GateStatus
    rows: pl.DataFrame  # the pairs of the tested policy, with `status` and `cause`
    missing_pair_count: int  # pairs that a split lacks because it lacks a policy
    pooled_regression: pl.DataFrame | None = None  # a pair that is worse over all splits together


def count_unscored_runs(episodes: Episodes, runs: StratifiedRuns) -> pl.DataFrame:
    """Return each system's `_unscored_count` of `episodes` that are not in `runs`.

    `_unscored_share` is their class-balanced share.
    """
    keys = [*runs.by, "_name"]
    if len(episodes) == runs.table.height:
        return runs.systems.select(*keys, _unscored_count=0, _unscored_share=0.0)
    is_unscored = ~pl.col(KEY).is_in(runs.table[KEY].implode())
    table = add_system_names(episodes.table).filter(pl.col("items_total").ne_missing(0))
    cells = table.group_by(*keys, *runs.class_keys, maintain_order=True)
    counts = cells.agg(_unscored_count=is_unscored.sum(), _unscored_share=is_unscored.mean())
    return counts.group_by(keys, maintain_order=True).agg(
        pl.col("_unscored_count").sum(), pl.col("_unscored_share").mean()
    )


def apply_gate(
    runs: StratifiedRuns,
    pairs: pl.DataFrame,
    settings: CompareSettings,
    unscored: pl.DataFrame,
    horizon: float | None,
) -> tuple[pl.DataFrame, GateOutcome]:
    """Add `passed` to the pairs of the first named system, and return the gate's outcome.

    A pair passes only if every class of the other system was compared, and if it would pass even
    had the first system's `unscored` runs all failed.
    """
    metric, keys = settings.test.metric, [*runs.by, "a"]
    unscored = unscored.rename({"_name": "a"})
    pairs = pairs.join(unscored, on=keys, how="left", nulls_equal=True, maintain_order="left")
    worst_score = horizon or 0.0
    if metric.source == "column" and metric.scale == "plain":  # unbounded: use the worst value seen
        worst_score = metric.sign * (metric.sign * runs.table[VALUE].to_numpy()).min()
    max_loss = (pl.col("score_a") - worst_score).abs() * pl.col("_unscored_share")
    if metric.source == "motion":  # a failure has no motion
        max_loss = pl.lit(0.0)
    limit, margin = pl.col("_gate_limit"), pl.col("_margin")
    cause = (
        pl.when(verdict="not_comparable")
        .then(pl.lit("not_comparable"))
        .when(pl.col("_missing_class_count") > 0)
        .then(pl.lit("missing_classes"))
        .when((limit <= -margin).fill_null(True))
        .then(pl.lit("interval"))
        .when(limit - max_loss <= -margin)
        .then(pl.lit("unscored_runs"))
    )
    is_tested = pl.col("a") == settings.names[0]
    pairs = pairs.with_columns(passed=pl.when(is_tested).then(cause.is_null()))
    status = pl.when("passed").then(pl.lit("passed")).when(verdict="b").then(pl.lit("worse"))
    growth = pl.col("_gate_growth") if "_gate_growth" in pairs.columns else pl.lit(None, pl.Float64)
    rows = pairs.filter(is_tested).with_columns(
        status=status.otherwise(pl.lit("inconclusive")),
        cause=cause,
        margin=margin,
        worst_difference=pl.when(pl.col("reason").is_null()).then(metric.sign * limit),
    )
    can_pass = (pl.col("status") == "inconclusive") & (pl.col("cause") == "interval")
    rows = rows.with_columns(more_runs=pl.when(can_pass).then(count_runs(growth - 1)))
    split_count = int(runs.split_of_system[-1]) + 1
    missing_count = (len(settings.names) - 1) * split_count - rows.height
    overall: GateStatus = "passed" if rows["passed"].all() and not missing_count else "inconclusive"
    return pairs, GateOutcome(
        "worse" if "worse" in rows["status"] else overall, rows, missing_count
    )
