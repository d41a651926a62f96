"""Replay the runs of two systems through the sequential test, in the order in which they ran."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from robotally.analyses.compare.observations import RUN_TIME_LIMIT, VALUE
from robotally.analyses.compare.options import CompareSettings
from robotally.analyses.compare.time_limits import TimeLimits
from robotally.analyses.design import DesignSummary
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.analyses.throughput.runs import STATED_TIMER
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.fields import FILE, IS_SUCCESS, ROW, build_natural_sort_key
from robotally.stats.clusters import MIN_CLUSTER_COUNT, ClusterFactor
from robotally.stats.multiplicity import Family
from robotally.stats.sequential_comparison import WINS_SUFFIX, Run, SequentialComparison

_MIN_SUSPECT_STREAK = 8  # a random order gives this once in 128 times

_SCHEMA = {
    **dict.fromkeys(["_a", "_b", "runs_a", "runs_b", "pairs", "unmatched", "classes"], pl.Int64),
    **dict.fromkeys(["max_pairs", "pairs_available", "_missing_class_count"], pl.Int64),
    **dict.fromkeys(["score_a", "score_b", "p", "_family_size"], pl.Float64),
    **dict.fromkeys(["difference", "difference_low", "difference_high"], pl.Float64),
    **dict.fromkeys(["_gate_limit", "_margin"], pl.Float64),
    **dict.fromkeys(["state", "paired_on", "_conflict"], pl.String),
    **dict.fromkeys(["_max_steps", "_paired_class_count"], pl.Int64),
    "_is_order_fixed": pl.Boolean,
}


def replay_pairs(
    runs: StratifiedRuns, settings: CompareSettings
) -> tuple[pl.DataFrame, DesignSummary, float | None]:
    """Return a row for each split that has both systems, the design, and any horizon."""
    if len(names := list(dict.fromkeys(runs.names))) != 2:
        raise InputError(
            f"A sequential test compares two policies, and there are {format_list(names)}.",
            f"Choose with {format_options(policies=[Placeholder('A'), Placeholder('B')])}.",
            code="sequential_needs_two_policies",
        )
    test, design, cell = settings.test, runs.design, runs.cell_of_run
    # A station's test knows only the starts, and only the time limits of its plan.
    factors = [f for f in design.factors if f.name == "start" or not test.is_plan_rule]
    time_limit = STATED_TIMER if test.is_plan_rule else RUN_TIME_LIMIT
    if test.metric.name == "time_to_success" and settings.horizon:
        time_limit = pl.lit(settings.horizon)
    has_value = test.metric.source != "outcome"
    table = runs.table.select(
        *("block", "order", "_cell", FILE, ROW, "items_moved", "items_total", "duration_s"),
        *(pl.Series(f"_factor_{f.name}", f.codes) for f in factors),
        start="seed" if "seed" in design.pairing_keys else "start",
        success=IS_SUCCESS,
        time_limit_s=time_limit,
        score=pl.col(VALUE).fill_nan(None) if has_value else pl.lit(0.0),
        _system=runs.system_of_run,
        _class=runs.class_of_cell[cell],
        _split=runs.split_of_system[runs.system_of_run],
    )
    splits = [split for split in table.partition_by("_split") if split["_system"].n_unique() == 2]
    study = runs.study_of_system[[split["_system"][0] for split in splits]]
    family_sizes = Family.from_tests(np.ones(len(splits), bool), study).size.tolist()
    time_limits, rows = TimeLimits(runs), []
    clustered: set[str] = set()
    for split, family_size in zip(splits, family_sizes, strict=True):
        row, clustered_on = _replay_split(split, factors, settings, time_limits, family_size)
        if row["paired_on"] == "start" and "seed" in design.pairing_keys:
            row["paired_on"] = "seed"
        rows.append(row)
        clustered.update(clustered_on)
    conditional = [
        factor.name
        for factor in factors
        if not test.is_plan_rule and not any(_is_varying(split, factor) for split in splits)
    ]
    horizon = None
    if test.metric.name == "time_to_success" and not test.counts_wins:
        horizon = table.select(pl.coalesce("time_limit_s", "duration_s").max()).item()
    summary = DesignSummary(tuple(sorted(clustered)), tuple(conditional), (), None)
    return pl.DataFrame(rows, _SCHEMA), summary, horizon


def _replay_split(
    split: pl.DataFrame,
    factors: list[ClusterFactor],
    settings: CompareSettings,
    time_limits: TimeLimits,
    family_size: float,
) -> tuple[dict[str, Any], list[str]]:
    test, metric, margin = settings.test, settings.test.metric, settings.margin
    pairs, field = _pair_in_order(split)
    unmatched_count = split.height - 2 * pairs.height
    pairs = pairs.drop_nulls(["score", "score_b"])
    varying = [factor.name for factor in factors if _is_varying(split, factor)]
    comparison = SequentialComparison(
        metric.name + WINS_SUFFIX * test.counts_wins,
        test.max_pairs or 0,
        test.alpha / family_size,
        test.rule_version,
        margin=None if test.is_plan_rule else margin,
        fail_on=settings.fail_on,
        scale=metric.scale,
        sign=1 if metric.source == "outcome" else metric.sign,
        varying_factors=() if test.is_plan_rule else varying,
    )
    for pair in pairs.iter_rows(named=True):
        run_a, run_b = (_build_run(pair, suffix, varying) for suffix in ("", "_b"))
        if comparison.update(run_a, run_b, pair["_class"]) != "continue":
            break
    used = pairs.head(comparison.pairs)
    cells = used.select("_cell", "_cell_b").unique(maintain_order=True)
    conflicts = cells.filter(
        time_limits.find_conflicts(cells["_cell"].to_numpy(), cells["_cell_b"].to_numpy())
    )
    scored_b = split.filter(_system=split["_system"][-1]).drop_nulls("score")
    first_runner = (used["order"] - used["order_b"]).sign()
    row: dict[str, Any] = {
        "_a": split["_system"][0],
        "_b": split["_system"][-1],
        **dict.fromkeys(["runs_a", "runs_b", "pairs"], comparison.pairs),
        "unmatched": unmatched_count,
        "classes": cells.height,
        "max_pairs": test.max_pairs,
        "pairs_available": pairs.height,
        "state": comparison.state,
        "paired_on": field,
        "_family_size": family_size,
        "_missing_class_count": scored_b["_class"].n_unique() - cells.height,
        "_paired_class_count": pairs["_class"].n_unique(),
        "_is_order_fixed": abs(first_runner.sum()) == first_runner.count() >= _MIN_SUSPECT_STREAK,
    }
    if conflicts.height:
        row["_conflict"], row["_max_steps"] = time_limits.describe_conflict(*conflicts.row(0))
    if comparison.difference is None:
        return row, []
    sign, (low, high) = test.reported_metric.sign, comparison.interval
    row["score_a"], row["score_b"] = comparison.scores
    row["difference"] = sign * comparison.difference
    if margin:
        row["_margin"] = margin.size * (row["score_b"] if margin.is_relative else 1)
    if comparison.pairs > 1 and math.isfinite(low):
        row["difference_low"], row["difference_high"] = (low, high) if sign > 0 else (-high, -low)
        row["p"] = min(1.0, comparison.p * family_size)
        # The rule's own decision takes precedence over rounding in the unit conversion.
        is_undecided = margin and not test.is_plan_rule and comparison.state != "passed"
        row["_gate_limit"] = min(low, -row["_margin"]) if is_undecided else low
    return row, comparison.clustered_on


def _build_run(pair: Mapping[str, Any], suffix: str, factor_names: list[str]) -> Run:
    codes = {name: pair[f"_factor_{name}{suffix}"] for name in factor_names}
    clusters = {name: code for name, code in codes.items() if code >= 0}
    return Run(*(pair[name + suffix] for name in Run._fields[:-1]))._replace(clusters=clusters)


def _is_varying(split: pl.DataFrame, factor: ClusterFactor) -> bool:
    """Return whether `factor` has enough values in `split` to be a cluster."""
    codes = pl.col(f"_factor_{factor.name}")
    min_count = 2 if factor.is_repeat else MIN_CLUSTER_COUNT
    varies_in_cell = (codes.n_unique().over("_cell") > 1).any()
    return bool(split.select(varies_in_cell & (codes.n_unique() >= min_count)).item())


def _pair_in_order(runs: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """Return a row for each pair in order, with B's columns suffixed `_b`, and the field used."""
    remedy = (
        "The rows may have been sorted, and an early stop on sorted runs is invalid. Name a column "
        "of numbers or of times such as 2026-01-31 14:05 with "
        f"{format_options(map={'order': Placeholder('COLUMN')})}, or omit "
        f"{format_option_name('sequential')}."
    )
    has_order = not runs["order"].null_count()
    if not has_order and runs["block"].null_count():
        blank = runs.filter(pl.col("order" if runs["order"].count() else "block").is_null())
        file, row = blank.sort(FILE, ROW).select(FILE, ROW).row(0)
        cause = "A sequential test needs the order of running: each run's block or order."
        row = row if blank.height < runs.height else None
        raise InputError(cause, remedy, file, row, code="missing_order")
    block_order = [build_natural_sort_key(pl.col("block")), pl.col("block")]
    ordered = runs.sort([pl.col("order")] * has_order + block_order)
    fields = [field for field in ("block", "start") if not runs[field].null_count()]
    is_a = pl.col("_system") == pl.col("_system").min()
    for field in [*fields, "order"] if has_order else ["block"]:
        keys = ["_class"] if field == "order" else ["_class", field]
        numbered = ordered.with_columns(_repeat=pl.int_range(pl.len()).over("_cell", *keys))
        pairs = numbered.filter(is_a).join(
            numbered.remove(is_a), on=[*keys, "_repeat"], suffix="_b"
        )
        if 2 * pairs.height >= min(runs["_system"].unique_counts()):
            break
    position = pl.struct(*dict.fromkeys(["_cell", *keys, "block", *["order"] * has_order]))
    if (duplicates := runs.filter(position.is_duplicated())).height:
        cause = "Two runs of one policy and task have the same position in the order of running."
        file, row = duplicates.sort(FILE, ROW).select(FILE, ROW).row(1)
        raise InputError(cause, remedy, file, row, code="ambiguous_order")
    completion_order = [pl.max_horizontal("order", "order_b")] * has_order
    return pairs.sort(*completion_order, *block_order, "_class", "start"), field
