"""The findings and diagnostics of `plan`."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from robotally.analyses.compare.metrics import split_wins_suffix
from robotally.analyses.grouping import get_field_name
from robotally.analyses.plan.estimation import PlanEstimate
from robotally.analyses.plan.pilots import PairSelection
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_count, format_list
from robotally.presenters.compare.formatting import format_margin
from robotally.presenters.plan.tables import list_resolutions
from robotally.stats.sample_size import MAX_SIMULATED_PAIRS

_MAX_FINDING_COUNT = 4


def build_findings(estimate: PlanEstimate) -> list[str]:
    """State the shortest plan for each pair of policies, or what the robot time detects."""
    findings = []
    if estimate.elimination:
        eliminating, exhaustive = estimate.elimination.frame.to_dicts()
        findings.append(
            f"With a budget of {format_count(eliminating['max_blocks'], 'block')}, eliminating the "
            f"losers takes {eliminating['mean_runs']:,.0f} runs on average and names the best "
            "policy "
            f"{eliminating['best_named']:.0%} of the time; testing all pairs takes "
            f"{exhaustive['mean_runs']:,.0f} and names it {exhaustive['best_named']:.0%} of the "
            "time. "
            "A and B are the two best."
        )
    if estimate.plan:
        pairs = estimate.plan.frame.partition_by(*estimate.by_keys, "a", "b")
        findings += [_describe_plans(plans, estimate) for plans in pairs[:_MAX_FINDING_COUNT]]
    if estimate.budget:
        findings.append(_describe_budget(estimate, estimate.budget.frame))
    return findings


def _describe_plans(plans: pl.DataFrame, estimate: PlanEstimate) -> str:
    best = plans.sort("mean_pairs", nulls_last=True, maintain_order=True).row(0, named=True)
    name, counts_wins = split_wins_suffix(best["metric"])
    metric = next(metric for metric in estimate.metrics if metric.name == name)
    split = "".join(f" ({get_field_name(key)} {best[key]})" for key in estimate.by_keys)
    goal, outcome = f"To tell {best['a']} and {best['b']}{split} apart", "finds the better one"
    if margin := estimate.target.margin:
        claim = (
            f"{best['a']} is not worse than {best['b']}{split} by {format_margin(metric, margin)}"
        )
        goal, outcome = f"To show that {claim}", "passes"
        if best["pairs"] is None:
            return (
                f"No number of runs would show that {claim}: the assumed difference reaches the "
                "margin."
            )
    elif best["pairs"] is None:
        return (
            f"{best['a']} and {best['b']}{split} are too alike in these runs to plan from. Use "
            f"{format_option_name('rates')}, with the smallest difference that matters."
        )
    subject = f"the pairs won on {metric.noun}" if counts_wins else metric.noun
    subject += ", which decides soonest," * (plans["metric"].n_unique() > 1)
    advice = f"compare {subject} after {_format_cost(best)}. That"
    if best["design"] == "sequential":
        advice = (
            f"use the sequential test on {subject} with a budget of "
            f"{format_count(best['pairs'], 'pair')}. It stops after {_format_cost(best)} on "
            "average, and"
        )
    sentence = f"{goal}, {advice} {outcome} {best['power']:.0%} of the time."
    for row in plans.filter(
        pl.col("mean_pairs") > best["mean_pairs"], metric="success", design="fixed"
    ).to_dicts():
        sentence += f" A fixed study of success rates would take {_format_cost(row)}."
    if plans["better"].drop_nulls().n_unique() > 1:
        sentence += " The scores disagree on which is better, so choose the one that matters."
    return sentence


def _describe_budget(estimate: PlanEstimate, budget: pl.DataFrame) -> str:
    row = budget.row(0, named=True)
    opening = (
        f"{estimate.hours:g} robot-hours allow {format_count(row['runs_per_policy'], 'run')} of "
        f"each of {row['policies']:,} policies."
    )
    resolutions = [
        f"{text} in {metric.noun}" for metric, text in list_resolutions(estimate, budget) if text
    ]
    if not resolutions:
        return f"{opening} That is too few to detect any difference {row['power']:.0%} of the time."
    return (
        f"{opening} That detects a difference of {', or '.join(resolutions)}, {row['power']:.0%} "
        "of the time."
    )


def _format_cost(row: Mapping[str, Any]) -> str:
    hours = row["robot_hours"]
    time = "" if hours is None else f" ({hours:,.{1 if hours >= 0.1 else 3}f} robot-hours)"
    return f"{format_count(round(row['mean_pairs']), 'run')} of each{time}"


def build_diagnostics(estimate: PlanEstimate) -> Iterator[Diagnostic]:
    """Yield what a plan assumes, and why a number is missing."""
    if estimate.selection:
        yield from _describe_pilot(estimate, estimate.selection)
    if estimate.family_size > 1:
        message = (
            f"The error rate is shared among {estimate.family_size:,} comparisons, as in the "
            "analysis."
        )
        yield Diagnostic("family_corrected", message, values={"family_size": estimate.family_size})
    has_hours = True
    if estimate.plan:
        plans = estimate.plan.frame
        has_hours = plans["robot_hours"].count() == plans["pairs"].count()
        yield from _describe_missing_plans(estimate, plans)
        if plans["paired"].any():
            message = (
                "The pilot was paired. The plan holds for a study that is paired in the same "
                "way, with a new start for each pair."
            )
            yield Diagnostic("paired_pilot", message)
    if not has_hours:
        option = format_options(run_seconds=Placeholder("S"))
        yield Diagnostic("no_run_duration", f"Robot-hours need the duration of a run: {option}.")
    elif not estimate.time.reset_seconds:
        option = format_options(reset_seconds=Placeholder("S"))
        yield Diagnostic(
            "no_reset_time", f"Robot-hours omit the time between runs; {option} adds it."
        )


def _describe_missing_plans(estimate: PlanEstimate, plans: pl.DataFrame) -> Iterator[Diagnostic]:
    missing = plans.filter(pl.col("pairs").is_null())
    is_gate = estimate.target.margin is not None
    if not plans["simulated"].all() or (plans["pairs"].count() and missing["better"].count()):
        yield Diagnostic(
            "not_simulated",
            f"Over {MAX_SIMULATED_PAIRS:,} pairs nothing is simulated: a fixed size comes from the "
            "normal approximation, and there is no sequential plan.",
        )
    if missing["better"].null_count() and not is_gate:
        yield Diagnostic("equal_scores", "A score on which the two are equal has no plan.")


def _describe_pilot(estimate: PlanEstimate, selection: PairSelection) -> Iterator[Diagnostic]:
    for a, b, reason in selection.incomparable.select("a", "b", "reason").head(3).rows():
        yield Diagnostic("pair_not_comparable", f"There is no plan for {a} against {b}: {reason}.")
    if selection.is_truncated and estimate.plan:
        option = format_options(policies=[Placeholder("A"), Placeholder("B")])
        message = f"Only the top neighbours in the ranking are planned; {option} selects others."
        yield Diagnostic("top_neighbours_only", message)
    unresolved = selection.pairs.filter(verdict="unresolved")["a", "b"].unique(maintain_order=True)
    if unresolved.height and estimate.plan and not estimate.target.margin:
        yield Diagnostic(
            "pilot_unresolved",
            "The pilot does not itself settle "
            f"{format_list(f'{a} v {b}' for a, b in unresolved.rows())}, "
            "so the true difference may be far smaller, and the runs needed far more.",
        )
    for metric, design, error in estimate.skipped:
        values = {"metric": metric.name, "design": design, "error": error.code}
        yield Diagnostic(
            "plan_skipped", f"No {design} plan on {metric.noun}. {error}", values=values
        )
    if estimate.plan:
        yield Diagnostic("pilot_taken_as_true", "A plan takes the pilot's difference as true.")
    if (design_effect := max(selection.pairs["design_effect"])) > 1:
        yield Diagnostic(
            "clustered",
            f"The pilot's runs are clustered, so the plan allows for a design effect of up to "
            f"{design_effect:.2f}. It assumes more clusters of the same size.",
            values={"design_effect": design_effect},
        )
