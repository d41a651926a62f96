"""Derive verdicts from intervals."""

import polars as pl

from robotally.analyses.compare.metrics import Metric
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.episodes.fields import IS_SUCCESS
from robotally.stats.groups import sum_by_group

IS_DECIDED = pl.col("verdict").is_in(["a", "b"])

_DIFFERENCE_COLUMNS = ("difference", "difference_low", "difference_high")
_MIN_SUCCESS_RATE_GAP = 0.05


def add_verdicts(
    runs: StratifiedRuns, pairs: pl.DataFrame, metric: Metric, unit_conflict: str | None
) -> pl.DataFrame:
    """Add the labels, `verdict` and `reason`, and clear the estimates of incomparable pairs."""
    pairs = pairs.sort("_a", "_b")
    a, b = runs.systems[pairs["_a"]], runs.systems[pairs["_b"]]
    no_overlap = "they share no class"
    if "state" in pairs.columns:
        no_overlap = "no two of their runs make a pair that can be scored"
    elif metric.source == "motion":
        no_overlap += f" in which both have a success with some {metric.noun}"
    elif metric.name == "time_to_success":
        no_overlap += " whose runs all have their events"
    reason = pl.when(pl.col("classes") == 0).then(pl.lit(no_overlap)).otherwise("_conflict")
    reason = reason.fill_null(pl.lit(unit_conflict and unit_conflict.rstrip("."), pl.String))
    estimates = [n for n in (*_DIFFERENCE_COLUMNS, "p", "p_unadjusted") if n in pairs.columns]
    pairs = pairs.with_columns(reason=reason, verdict=_find_winner("difference", metric))
    if "selection_low" in pairs.columns:
        bounded = _find_winner("selection", metric)
        survives = pl.when(IS_DECIDED, reason.is_null()).then(bounded == pl.col("verdict"))
        pairs = pairs.with_columns(verdict=bounded, survives_selection=survives)
    is_comparable = pl.col("reason").is_null()
    pairs = pairs.with_columns(
        pl.when(is_comparable).then(pl.col(estimates)),
        verdict=pl.when(is_comparable).then("verdict").otherwise(pl.lit("not_comparable")),
    )
    if "_growth" in pairs.columns:
        is_open = (pl.col("verdict") == "unresolved") & (
            _find_winner("difference", metric) == "unresolved"
        )
        pairs = pairs.with_columns(
            more_runs=pl.when(is_open).then(count_runs(pl.col("_growth") - 1))
        )
    if metric.scale == "log":
        pairs = pairs.with_columns(
            (100 * (pl.col(name).exp() - 1)).alias(name.replace("difference", "change_pct"))
            for name in _DIFFERENCE_COLUMNS
        )
    leading = ["score_a", "score_b", *estimates, "verdict", "reason"]
    return pairs.select(
        *(a[key] for key in runs.by),
        a["_name"].alias("a"),
        b["_name"].alias("b"),
        pl.lit(metric.name).alias("metric"),
        pl.lit(metric.unit).alias("unit"),
        *leading,
        pl.exclude(leading),
        serving_a=a["serving"],
        serving_b=b["serving"],
    )


def count_runs(multiple: pl.Expr) -> pl.Expr:
    """Return `multiple` times a pair's runs of each policy, to two significant figures."""
    count = multiple * (pl.col("runs_a") + pl.col("runs_b")) / 2
    return count.ceil().round_sig_figs(2).cast(pl.Int64, strict=False)


def mark_less_successful_winners(runs: StratifiedRuns, pairs: pl.DataFrame) -> pl.DataFrame:
    """Add `_winner_succeeds_less`. Under a short horizon, a failure costs little time."""
    cell, system = runs.cell_of_run, runs.system_of_cell
    cell_rates = sum_by_group(cell, runs.get_values(IS_SUCCESS)) / sum_by_group(cell)
    rates = sum_by_group(system, cell_rates) / sum_by_group(system)
    gap = pl.Series(rates[pairs["_a"].to_numpy()] - rates[pairs["_b"].to_numpy()])
    winner_gap = pl.when(verdict="a").then(gap).when(verdict="b").then(-gap)
    return pairs.with_columns(_winner_succeeds_less=winner_gap < -_MIN_SUCCESS_RATE_GAP)


def _find_winner(prefix: str, metric: Metric) -> pl.Expr:
    higher, lower = "ab" if metric.higher_is_better else "ba"
    return (
        pl.when(pl.col(f"{prefix}_low") > 0)
        .then(pl.lit(higher))
        .when(pl.col(f"{prefix}_high") < 0)
        .then(pl.lit(lower))
        .otherwise(pl.lit("unresolved"))
    )
