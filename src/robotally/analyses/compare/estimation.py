"""The estimate of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from robotally.analyses.compare.fixed import compare_pairs
from robotally.analyses.compare.gate import GateOutcome, apply_gate, count_unscored_runs
from robotally.analyses.compare.metrics import MTBF, parse_margin
from robotally.analyses.compare.mtbf import compare_mtbf
from robotally.analyses.compare.observations import observe_runs, select_measurable
from robotally.analyses.compare.options import (
    CompareSettings,
    choose_test,
    index_runs,
    select_compared,
)
from robotally.analyses.compare.ranking import build_class_table, rank_systems
from robotally.analyses.compare.replay import replay_pairs
from robotally.analyses.compare.selection import bound_selection
from robotally.analyses.compare.units import Units, get_cell_weights
from robotally.analyses.compare.verdicts import (
    IS_DECIDED,
    add_verdicts,
    mark_less_successful_winners,
)
from robotally.analyses.design import DesignSummary, Pairing
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys
from robotally.analyses.items.inputs import validate_seconds
from robotally.analyses.items.timeline import TimelineAudit
from robotally.analyses.stratified_runs import StratifiedRuns, add_system_names, parse_policy_names
from robotally.analyses.throughput.weights import Weights, resolve_class_weights
from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.episodes.collection import Episodes
from robotally.kinematics.units import find_unit_conflict
from robotally.stats.noninferiority import FailOn

_GATE_COLUMNS = ("status", "cause", "margin", "difference", "worst_difference", "more_runs")
_IS_ERROR = pl.col("outcome") == "error"
_UNWEIGHTED = ExclusionReason("unweighted_class", "of classes that are not in the mix")


@dataclass(frozen=True, kw_only=True)
class CompareEstimate(Estimate):
    """Pairwise verdicts and, for a fixed-size test, the ranking."""

    comparison: ResultTable
    ranking: ResultTable | None = None
    classes: ResultTable | None = None
    best: ResultTable | None = None
    gate: ResultTable | None = None
    pairs: pl.DataFrame  # `comparison`, with the internal columns
    runs: StratifiedRuns
    settings: CompareSettings
    design: DesignSummary
    pairing: Pairing | None = None
    horizon: float | None
    audit: TimelineAudit | None = None
    gate_outcome: GateOutcome | None = None
    unscored: pl.DataFrame  # see `count_unscored_runs`
    measurement: Mapping[str, Any]  # the JSON record of how motion was measured
    without_errors: CompareEstimate | None = None  # if some runs are harness errors


def estimate_comparison(
    episodes: Episodes,
    *,
    policies: str | Sequence[str] = (),
    metric: str | None = None,
    lower_is_better: bool = False,
    weights: Weights = None,
    sequential: bool | None = None,
    max_pairs: int | None = None,
    not_worse_by: float | str | None = None,
    fail_on: FailOn | None = None,
    alpha: float | None = None,
    horizon: float | None = None,
    analysis_rate: float | None = None,
    align_ends: bool | None = None,
    as_published: bool = False,
    by: str | Sequence[str] = (),
    study_key_count: int = 0,
) -> CompareEstimate:
    """See `robotally.compare`, and `StratifiedRuns.from_table` for `study_key_count`."""
    is_gate = not_worse_by is not None
    episodes, names = select_compared(episodes, parse_policy_names(policies), is_gate)
    episodes, by_keys = add_group_keys(episodes, by, "policy", "serving")
    test = choose_test(
        episodes, metric, lower_is_better, sequential, max_pairs, alpha, bool(by_keys)
    )
    class_weights = resolve_class_weights(weights, episodes.table["task"].unique())
    is_sequential = test.max_pairs is not None
    if fail_on not in (None, *["inconclusive", "worse"] * is_gate):
        raise InputError(
            f'{format_option_name("fail_on")} must be "inconclusive" or "worse", and needs '
            f"{format_option_name('not_worse_by')}; got {fail_on!r}.",
            code="invalid_fail_on",
        )
    if is_gate and test.counts_wins:
        raise InputError(
            f"This test counts the pairs won on {test.metric.noun}, and so has no margin.",
            "Gate on the mean, with a fixed-size test.",
            code="margin_needs_mean",
        )
    if test.metric.name == MTBF and is_sequential:
        cause = f"There is no sequential test on {MTBF}."
        raise InputError(
            cause, f"Omit {format_option_name('sequential')}.", code="fixed_test_required"
        )
    if class_weights and is_sequential:
        cause = (
            "A sequential test weights classes equally, and takes no "
            f"{format_option_name('weights')}."
        )
        raise InputError(cause, code="weights_need_fixed_test")
    if class_weights:
        episodes = episodes.filter_rows(pl.col("task").is_in(list(class_weights)), _UNWEIGHTED)
    settings = CompareSettings(
        test=test,
        names=names,
        by_keys=by_keys,
        margin=None if not_worse_by is None else parse_margin(not_worse_by, test.metric),
        fail_on=fail_on or "inconclusive",
        class_weights=class_weights,
        horizon=None if horizon is None else validate_seconds("horizon", horizon),
        as_published=as_published,
        study_key_count=study_key_count,
    )
    scored, measurement = select_measurable(
        episodes, test.metric, analysis_rate, is_sequential, align_ends
    )
    estimate = _compare_systems(episodes, scored, settings, measurement)
    estimate = _add_pooled_regression(estimate)
    return _add_error_sensitivity(estimate, episodes)


def _compare_systems(
    episodes: Episodes, scored: Episodes, settings: CompareSettings, measurement: Mapping[str, Any]
) -> CompareEstimate:
    """Compare the episodes `scored`, which are those of `episodes` that the metric can use."""
    runs, metric = index_runs(scored, settings), settings.test.reported_metric
    units = None
    if metric.name == MTBF:
        (pairs, design), horizon = compare_mtbf(runs, settings), None
    elif settings.test.max_pairs is None:
        observations = observe_runs(scored, runs, metric, settings.horizon, settings.as_published)
        units = Units(runs, observations, metric.scale, settings.class_weights)
        (pairs, design), horizon = compare_pairs(units, settings), observations.horizon
    else:
        pairs, design, horizon = replay_pairs(runs, settings)
    unit_conflict = None
    if metric.source == "motion":
        unit_conflict = find_unit_conflict(scored.table, scored.sources, metric.name)
        if not metric.counts_wins:
            weight = get_cell_weights(runs, settings.class_weights)
            pairs = bound_selection(runs, pairs, metric, weight)
    pairs = add_verdicts(runs, pairs, metric, unit_conflict)
    if horizon and (units is None or units.observations.is_single_goal):
        pairs = mark_less_successful_winners(runs, pairs)
    unscored, keys = count_unscored_runs(episodes, runs), [*runs.by, "a", "b"]
    gate = gate_outcome = None
    if settings.margin:
        pairs, gate_outcome = apply_gate(runs, pairs, settings, unscored, horizon)
        gate = ResultTable(gate_outcome.rows.select(*keys, *_GATE_COLUMNS), keys)
    estimate = CompareEstimate(
        episodes=scored,
        comparison=ResultTable(pairs.select(pl.exclude("^_.*$")), keys),
        gate=gate,
        pairs=pairs,
        runs=runs,
        settings=settings,
        design=design,
        horizon=horizon,
        gate_outcome=gate_outcome,
        unscored=unscored,
        measurement=measurement,
    )
    if units is None:
        return estimate
    ranking, best = rank_systems(units, metric, pairs, settings.test.alpha)
    return replace(
        estimate,
        ranking=ranking,
        classes=build_class_table(units),
        best=best,
        pairing=units.pairing,
        audit=units.observations.audit,
    )


def _add_pooled_regression(estimate: CompareEstimate) -> CompareEstimate:
    """If a split gate is inconclusive, test all splits together, each split being a stratum."""
    outcome, settings = estimate.gate_outcome, estimate.settings
    split_keys = settings.by_keys[settings.study_key_count :]
    if not outcome or outcome.status != "inconclusive" or not split_keys or settings.test.max_pairs:
        return estimate
    stratum = pl.struct(*dict.fromkeys(["suite", *split_keys])).rank("dense").cast(pl.String)
    scored = replace(estimate.episodes, table=estimate.episodes.table.with_columns(suite=stratum))
    study_keys = settings.by_keys[: settings.study_key_count]
    settings = replace(settings, by_keys=study_keys, horizon=estimate.horizon)
    pooled = _compare_systems(scored, scored, settings, {}).gate_outcome
    if not pooled or pooled.status != "worse":
        return estimate
    regression = pooled.rows.filter(status="worse")
    return replace(
        estimate, gate_outcome=replace(outcome, status="worse", pooled_regression=regression)
    )


def _add_error_sensitivity(estimate: CompareEstimate, episodes: Episodes) -> CompareEstimate:
    """Repeat the comparison without harness errors, and mark the verdicts that change."""
    if not estimate.episodes.table.select(_IS_ERROR.any()).item():
        return estimate
    keys = list(estimate.comparison.keys)
    episodes, scored = (
        replace(subset, table=add_system_names(subset.table).remove(_IS_ERROR))
        for subset in (episodes, estimate.episodes)
    )
    settings = replace(
        estimate.settings,
        horizon=estimate.horizon if estimate.ranking else estimate.settings.horizon,
    )
    try:
        repeated = _add_pooled_regression(_compare_systems(episodes, scored, settings, {}))
        verdicts = repeated.pairs.select(*keys, verdict_without_errors="verdict")
    except InputError:  # a policy has only errors
        repeated, verdicts = (
            None,
            estimate.pairs.clear().select(*keys, verdict_without_errors="verdict"),
        )
    pairs = estimate.pairs.join(verdicts, keys, "left", nulls_equal=True, maintain_order="left")
    other = pl.col("verdict_without_errors").fill_null("not_comparable")
    is_changed = (other != pl.col("verdict")) & (IS_DECIDED | other.is_in(["a", "b"]))
    pairs = pairs.with_columns(verdict_without_errors=other, depends_on_errors=is_changed)
    comparison = ResultTable(pairs.select(pl.exclude("^_.*$")), keys)
    return replace(estimate, comparison=comparison, pairs=pairs, without_errors=repeated)
