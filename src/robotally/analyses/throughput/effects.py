"""The effect of the set-up on each policy's units per hour."""

import math
from collections.abc import Sequence

import polars as pl
from scipy.special import ndtri

from robotally.analyses.estimate import ResultTable
from robotally.analyses.grouping import get_field_name
from robotally.stats.proportions import Z95


def compute_effects(leaderboard: pl.DataFrame, by_keys: Sequence[str]) -> ResultTable:
    """Compare each policy's best set-up, a value of `by_keys`, with its worst.

    The two are selected from the data, so the limits are widened for all pairs of all
    policies (Bonferroni).
    """
    labels = [pl.lit(f"{get_field_name(key)} ") + pl.col(key).cast(pl.String) for key in by_keys]
    setups = leaderboard.with_columns(setup=pl.concat_str(labels, separator=", "))
    scores = pl.col("setup", "uph", "uph_low", "uph_high")
    extremes = (
        setups.drop_nulls(["uph", "setup"])
        .sort("uph", "setup")
        .group_by("policy", "serving")
        .agg(
            scores.last().name.prefix("best_"),
            scores.first().name.prefix("worst_"),
            setups=pl.len().cast(pl.Int64),
        )
        .filter(pl.col("setups") > 1)
    )
    pair_count = max(sum(math.comb(count, 2) for count in extremes["setups"]), 1)
    inflation = float(ndtri(1 - 0.025 / pair_count)) / Z95
    best, worst = pl.col("best_uph"), pl.col("worst_uph")
    lower_margin = (best - pl.col("best_uph_low")) ** 2 + (pl.col("worst_uph_high") - worst) ** 2
    upper_margin = (pl.col("best_uph_high") - best) ** 2 + (worst - pl.col("worst_uph_low")) ** 2
    effects = extremes.select(
        "policy",
        "serving",
        "setups",
        "best_setup",
        "best_uph",
        "worst_setup",
        "worst_uph",
        difference=best - worst,
        difference_low=best - worst - inflation * lower_margin.sqrt(),
        difference_high=best - worst + inflation * upper_margin.sqrt(),
    ).sort("difference", "policy", "serving", descending=[True, False, False])
    return ResultTable(effects, ["policy", "serving"])
