"""The findings and the methods paragraph of `throughput`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from robotally.analyses.estimate import TIE_SIGNIFICANT_DIGITS
from robotally.analyses.grouping import get_field_name
from robotally.analyses.reference import is_reference
from robotally.analyses.throughput.estimation import ThroughputEstimate
from robotally.core.text import format_list
from robotally.document.formatting import format_cell, format_number, format_share
from robotally.document.model import Finding
from robotally.presenters.design import format_design_sentence
from robotally.presenters.labels import format_group_label
from robotally.presenters.throughput.tables import (
    COMPLETION_COLUMN,
    DIFFERENCE_COLUMN,
    ENTRANT_KEYS,
    MIX_UPH_COLUMN,
    UPH_COLUMN,
    format_class_weights,
)

_MAX_EFFECT_COUNT = 4


def build_findings(estimate: ThroughputEstimate) -> list[str]:
    """State the effect of the set-up if the runs were split; else the two leading policies."""
    if estimate.effects and estimate.effects.frame.height:
        return _describe_effects(estimate.effects.frame, estimate.by_keys)
    leaderboard, scope = estimate.leaderboard.frame, ""
    # A policy does not lead merely because it alone ran every class.
    if leaderboard["uph"].count() < 2 and estimate.shared_leaderboard:
        leaderboard = estimate.shared_leaderboard.frame
        scope = "Over the classes that all policies ran, "
    leaderboard = leaderboard.drop_nulls("uph")
    if leaderboard.is_empty():
        return ["No policy ran every class, so none is ranked."]
    leaderboard = leaderboard.with_columns(
        pl.col("uph").round_sig_figs(TIE_SIGNIFICANT_DIGITS),
        _is_reference=is_reference(estimate.reference),
    ).sort("uph", descending=True, maintain_order=True)
    candidates = leaderboard.remove("_is_reference")
    if candidates.is_empty():
        candidates, leaderboard = leaderboard, leaderboard.clear()
    first, *others = _describe_leaders(candidates, estimate)
    for row in leaderboard.filter("_is_reference", pl.col("uph") > 0).head(1).to_dicts():
        others.append(
            f"The reference, {estimate.reference}, moves {_format_uph(row)}; the best policy "
            f"reaches {format_share(candidates['uph'][0] / row['uph'], 0)} of that."
        )
    return [Finding(scope + first, {"policy": candidates["policy"][0]}), *others]


def build_methods_text(estimate: ThroughputEstimate) -> str:
    """Return the methods paragraph."""
    class_weights = estimate.class_weights
    weighting = format_class_weights(class_weights, 1, 20) if class_weights else "equally"
    return (
        "Throughput follows PhAIL v1.0: units per hour and completion are ratios of sums within "
        f"each class, averaged over classes weighted {weighting}, and MTBF/A is all run time over "
        "the runs that did not succeed. Their 95% intervals are closed forms with a "
        "pseudo-observation of weight 0.5 in the variance; the lower limit of units per hour also "
        f"allows for unobserved stalls. {format_design_sentence(estimate.design)}"
    )


def _describe_leaders(ranked: pl.DataFrame, estimate: ThroughputEstimate) -> list[str]:
    keys = [*ENTRANT_KEYS, *estimate.by_keys]
    first, *others = ranked.head(2).to_dicts()
    verb = "leads with" if others and others[0]["uph"] < first["uph"] else "moves"
    findings = [
        f"{format_group_label(first, keys)} {verb} {_format_uph(first)} and completes "
        f"{format_cell(COMPLETION_COLUMN, first).value} of its items."
    ]
    for second in others:
        verdict = "the intervals alone do not separate them"
        if (first["uph_low"] or 0) > (second["uph_high"] or math.inf):
            verdict = "the intervals do not overlap"
        findings.append(f"{format_group_label(second, keys)} has {_format_uph(second)}; {verdict}.")
    if estimate.class_weights and first["mix_uph"] is not None:
        findings.append(
            f"At the stated mix, {first['policy']}'s items would flow at "
            f"{format_cell(MIX_UPH_COLUMN, first)} an hour."
        )
    return findings


def _describe_effects(effects: pl.DataFrame, by_keys: Sequence[str]) -> list[str]:
    is_significant = (pl.col("difference_low") > 0).fill_null(False)
    significant = effects.filter(is_significant)
    reported = significant.head(_MAX_EFFECT_COUNT) if significant.height else effects.head(1)
    findings = [
        f"{format_group_label(row, ENTRANT_KEYS)} moves {format_number(row['best_uph'])} "
        f"units/hour with {row['best_setup']}, and {format_number(row['worst_uph'])} with "
        f"{row['worst_setup']}: {format_cell(DIFFERENCE_COLUMN, row)}."
        for row in reported.iter_rows(named=True)
    ]
    if significant.height < effects.height:
        policies = format_list(effects.filter(~is_significant)["policy"])
        fields = format_list(map(get_field_name, by_keys))
        findings.append(f"For {policies}, chance could explain the effect of {fields}.")
    return findings


def _format_uph(row: Mapping[str, Any]) -> str:
    cell = format_cell(UPH_COLUMN, row)
    return f"{cell.value} units/hour {cell.aside}".strip()
