"""The sentences of `success`."""

from collections.abc import Iterator

import polars as pl

from robotally.analyses.success import SuccessEstimate
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_options
from robotally.core.text import format_count, format_list
from robotally.document.formatting import format_cell, format_share
from robotally.document.model import Finding
from robotally.presenters.design import describe_design
from robotally.presenters.diagnostics import describe_mixed_step_limits
from robotally.presenters.labels import find_varying_keys, format_group_label
from robotally.presenters.success.tables import RATE_COLUMN

METHODS_TEXT = (
    "Success rates are successes over labelled episodes, with 95% Wilson intervals; errors of "
    "the harness count as failures, and totals pool episodes."
)

_MAX_FINDING_COUNT = 4
_MIN_WEIGHTING_EFFECT = 0.02  # of weighting tasks equally, on a rate


def build_findings(estimate: SuccessEstimate) -> list[str]:
    """State the leader and its margin, then the next totals, and the reference last."""
    totals, keys = estimate.totals.frame.drop_nulls("rate"), estimate.totals.keys
    if totals.is_empty():
        return ["No episode is labelled, so there is no success rate."]
    is_reference = pl.col("policy").eq_missing(estimate.reference)
    ranked = totals.sort(~is_reference, "rate", descending=True, maintain_order=True)
    candidates = ranked.remove(is_reference)
    scope = " in all" if estimate.totals_are_pooled else ""
    findings: list[str] = []
    for row in ranked.head(_MAX_FINDING_COUNT).iter_rows(named=True):
        errors = f", counting {format_count(row['errors'], 'error')}" if row["errors"] else ""
        margin = "" if findings else _describe_margin(candidates, estimate)
        text = (
            f"{format_group_label(row, keys)} succeeded in {row['successes']:,} of "
            f"{format_count(row['episodes'], 'episode')}{scope}{errors}: "
            f"{format_cell(RATE_COLUMN, row)}{margin}."
        )
        findings.append(Finding(text, {key: row[key] for key in keys}))
    return findings


def _describe_margin(ranked: pl.DataFrame, estimate: SuccessEstimate) -> str:
    """Return a clause on the lead of the first row of `ranked` over the second."""
    if ranked.height < 2 or len(estimate.totals.keys) > 1 or not estimate.totals_are_comparable:
        return ""
    first, second = ranked.head(2).to_dicts()
    lead = format_share(first["rate"] - second["rate"]).removesuffix("%")
    clause = f", {lead} points ahead of {second['policy']}"
    if first["rate"] == second["rate"]:
        clause = f", tied with {second['policy']}"
    error_free = ranked.filter(pl.col("rate_without_errors") > (first["rate_without_errors"] or 0))
    for row in error_free.sort("rate_without_errors", descending=True).head(1).to_dicts():
        clause += f"; without harness errors {row['policy']} ranks first"
    return clause


def build_diagnostics(estimate: SuccessEstimate) -> Iterator[Diagnostic]:
    """Yield what limits the rates."""
    rates = estimate.success.frame
    keys = find_varying_keys(rates, estimate.success.keys, "policy")
    if not len(estimate.episodes):
        yield Diagnostic(
            "no_outcomes",
            "No success field was found. The fields are "
            f"{format_list(estimate.recorded_fields, 25)}. Name one with "
            f"{format_options(map={'outcome': Placeholder('COLUMN')})}, or join outcomes with "
            f"{format_options(labels=Placeholder('SHEET'))}.",
            values={"fields": estimate.recorded_fields},
        )
    if error_rows := rates.filter(pl.col("errors") > 0).to_dicts():
        details = (
            f"{format_group_label(row, keys)} has {format_count(row['errors'], 'error')}, and is "
            f"{row['successes']}/{row['episodes_without_errors']} without"
            for row in error_rows
        )
        yield Diagnostic(
            "harness_errors",
            "errors of the harness or server count as failures, and may not be the policy's "
            f"fault. {format_list(details, 4)}.",
            severity="warning",
            values={"error_count": sum(row["errors"] for row in error_rows)},
        )
    yield from describe_design(estimate.design)
    for row in rates.drop_nulls("new_tasks_low").sort("rate", descending=True).head(1).to_dicts():
        yield Diagnostic(
            "fixed_tasks",
            "Intervals are for the tasks that were run. For new tasks like these, "
            f"{format_group_label(row, keys)} has {format_share(row['new_tasks_low'], 0)} to "
            f"{format_share(row['new_tasks_high'], 0)} (new_tasks_low and new_tasks_high).",
        )
    weighting_effect = (pl.col("rate") - pl.col("rate_tasks_equal")).abs()
    for row in rates.filter(weighting_effect >= _MIN_WEIGHTING_EFFECT).head(1).to_dicts():
        yield Diagnostic(
            "unequal_task_sizes",
            "Rates pool episodes, and tasks have unequal numbers. With tasks weighted equally, "
            f"{format_group_label(row, keys)} has {format_share(row['rate_tasks_equal'])}, not "
            f"{format_share(row['rate'])}.",
            values={"rate": row["rate"], "rate_tasks_equal": row["rate_tasks_equal"]},
        )
    yield from describe_mixed_step_limits(estimate.mixed_step_limits)
    if estimate.totals_are_pooled:
        message = "A total pools episodes, so a suite or condition counts by its size."
        yield Diagnostic("pooled_totals", message)
