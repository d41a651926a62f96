"""The diagnostics of `throughput`."""

from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import polars as pl

from robotally.analyses.throughput.estimation import ThroughputEstimate
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.core.text import format_count, format_list
from robotally.document.formatting import format_number
from robotally.presenters.design import describe_design
from robotally.presenters.labels import format_group_label
from robotally.presenters.throughput.tables import ENTRANT_KEYS
from robotally.suites.phail import RUN_SECONDS_PER_ITEM

_MISMATCH_MESSAGES = {
    "unlabelled": "with counts and a blank outcome scored as failed.",
    "incomplete_successes": "labelled a success moved fewer items than were loaded; the label "
    "decides.",
    "complete_failures": "labelled as failed moved every item; the label decides.",
}


def build_diagnostics(estimate: ThroughputEstimate) -> Iterator[Diagnostic]:
    """Yield what limits the leaderboard."""
    for kind, count in estimate.label_mismatches._asdict().items():
        if count:
            message = f"{format_count(count, 'run')} {_MISMATCH_MESSAGES[kind]}"
            yield Diagnostic("outcome_mismatch", message, values={"kind": kind, "count": count})
    yield from _describe_rows(estimate)
    yield from describe_design(estimate.design)
    leaderboard = estimate.leaderboard.frame
    if class_weights := estimate.class_weights:
        if leaderboard["uph"].count() > leaderboard["mix_mtbf_s"].count():
            message = "A mix has no time between failures if a class never moved or no run failed."
            yield Diagnostic("no_mix_mtbf", message)
        if classes := sorted({*estimate.classes.frame["task"]} - {*class_weights}):
            message = "Not in the mix, and so only in the pooled figures and MTBF/A"
            values = {"classes": classes}
            yield Diagnostic(
                "unweighted_classes", f"{message}: {format_list(classes)}.", values=values
            )
    if leaderboard["serving"].n_unique() > 1:
        yield Diagnostic(
            "mixed_serving",
            "Serving arrangements differ. Throughput belongs to a policy together with its "
            "arrangement.",
        )
    for name, count in estimate.pooled_label_counts.items():
        yield Diagnostic(
            "pooled_labels",
            f"Runs of {format_count(count, name)} are scored together; {format_options(by=name)} "
            "separates them.",
            values={"field": name, "count": count},
        )
    if any(seconds != RUN_SECONDS_PER_ITEM for seconds in estimate.seconds_per_item):
        timers = format_list(f"{seconds:g}" for seconds in estimate.seconds_per_item)
        yield Diagnostic(
            "nonstandard_timer",
            f"The timer allowed {timers} s an item; PhAIL v1.0 allows {RUN_SECONDS_PER_ITEM:g}.",
            values={"seconds_per_item": estimate.seconds_per_item},
        )
    if not estimate.class_weights:
        yield from _describe_pooling_reversal(estimate)


def _describe_rows(estimate: ThroughputEstimate) -> Iterator[Diagnostic]:
    """Describe the leaderboard rows that lack a score or an interval."""

    def describe_matches(
        code: str,
        message: str,
        predicate: pl.Expr,
        format_detail: Callable[[Mapping[str, Any]], str] = lambda row: "",
    ) -> Iterator[Diagnostic]:
        if rows := estimate.leaderboard.frame.filter(predicate).to_dicts():
            keys = [*ENTRANT_KEYS, *estimate.by_keys]
            entries = format_list((format_group_label(r, keys) + format_detail(r) for r in rows), 4)
            values = {"policies": [row["policy"] for row in rows]}
            yield Diagnostic(code, f"{message}: {entries}.", values=values)

    yield from describe_matches(
        "missing_classes",
        "No score or rank without every class",
        pl.col("missing_classes").is_not_null(),
        lambda row: f" lacks {row['missing_classes']}",
    )
    yield from describe_matches(
        "no_failures",
        "MTBF/A has only a lower bound when no run failed",
        pl.col("failed_runs") == 0,
        lambda row: (
            f" in {format_count(row['runs'], 'run')} and {format_number(row['seconds'], 0)} s, so "
            f"at least {format_number(row['mtbf_s_low'] or 0, 0)} s"
        ),
    )
    yield from describe_matches("single_run", "One run gives no interval", pl.col("runs") == 1)
    yield from describe_matches(
        "no_items_moved",
        "MTBF/A only reflects the timer where nothing moved",
        (pl.col("items_moved") == 0) & (pl.col("failed_runs") > 0),
    )


def _describe_pooling_reversal(estimate: ThroughputEstimate) -> Iterator[Diagnostic]:
    """If pooling changes the ranking at all, it reverses two adjacent rows."""
    rows = estimate.leaderboard.frame.drop_nulls(["rank", "pooled_uph"]).to_dicts()
    for higher, lower in pairwise(rows):
        if (
            all(higher[key] == lower[key] for key in estimate.by_keys)
            and higher["rank"] < lower["rank"]
            and higher["pooled_uph"] < lower["pooled_uph"]
        ):
            yield Diagnostic(
                "pooling_reverses_ranking",
                "Pooling all runs reverses the ranking: "
                f"{format_group_label(lower, [*ENTRANT_KEYS, *estimate.by_keys])} would pass "
                f"{format_group_label(higher, ENTRANT_KEYS)}, {format_number(lower['pooled_uph'])} "
                f"to {format_number(higher['pooled_uph'])} units/hour, because their mixes of "
                "classes differ.",
                values={"higher": higher["policy"], "lower": lower["policy"]},
            )
            return
