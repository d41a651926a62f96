"""The sentences of `capacity`."""

from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from robotally.analyses.capacity import CapacityEstimate
from robotally.analyses.reference import resolve_reference
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_options
from robotally.core.text import format_count, format_list
from robotally.presenters.design import describe_design, format_design_sentence
from robotally.presenters.labels import format_group_label
from robotally.presenters.throughput.tables import format_class_weights

_MAX_FINDING_COUNT = 3


def build_findings(estimate: CapacityEstimate) -> list[str]:
    """State the needs of the fastest policies; a human reference comes after them."""
    frame, keys = estimate.capacity
    is_reference = pl.col("policy").eq_missing(resolve_reference(estimate.episodes, None))
    rows = frame.drop_nulls("stations").sort(is_reference, maintain_order=True)
    findings = []
    for row in rows.head(_MAX_FINDING_COUNT).iter_rows(named=True):
        cautious = "These runs give no cautious limit."
        if row["stations_high"]:
            cautious = f"At the cautious limit it needs {_format_needs(row, '_high')}."
        findings.append(
            f"For {estimate.demand.target_uph:,g} units an hour, {format_group_label(row, keys)} "
            f"needs {_format_needs(row, '')}, with about {row['interventions_per_shift']:,.0f} "
            f"interventions a shift. {cautious}"
        )
    return findings


def build_diagnostics(estimate: CapacityEstimate) -> Iterator[Diagnostic]:
    """Yield what the counts leave out, and the alternatives."""
    frame, keys = estimate.capacity
    demand = estimate.demand
    if rows := frame.filter(pl.col("stations").is_null()).to_dicts():
        names = format_list(format_group_label(row, keys) for row in rows)
        yield Diagnostic(
            "unreachable_target",
            f"{names} cannot reach the target: a class of the mix was not run or never moved, or "
            "the operators are saturated.",
            values={"policies": [row["policy"] for row in rows]},
        )
    if not demand.reset_seconds and not demand.recovery_seconds:
        options = format_options(reset_seconds=Placeholder("S"), recovery_seconds=Placeholder("S"))
        yield Diagnostic(
            "no_operator_time",
            f"No time for resets or recoveries is included, so there is no count of operators and "
            f"the stations are a minimum. Give {options}.",
            severity="warning",
        )
    if rows := frame.drop_nulls("fewest_operators").to_dicts():
        alternatives = (
            f"{format_group_label(row, keys)} with {row['stations_for_fewest_operators']:,} "
            f"stations and {format_count(row['fewest_operators'], 'operator')}"
            for row in rows
        )
        message = f"More stations need fewer operators: {format_list(alternatives, 4)}."
        yield Diagnostic("fewer_operators_possible", message)
    if frame["assists_per_shift"].sum():
        message = "Assists are counted, but take no time of an operator in the queue."
        yield Diagnostic("assists_not_queued", message)
    yield from describe_design(estimate.design)


def build_methods_text(estimate: CapacityEstimate) -> str:
    """Return the methods paragraph."""
    demand = estimate.demand
    return (
        f"Capacity is for a mix of {format_class_weights(estimate.class_weights, 1, 20)}, with "
        f"{demand.reset_seconds:g} s of an operator after each run and {demand.recovery_seconds:g} "
        "s more after a failure. Waiting for a shared operator was simulated from the observed "
        "runs as a closed first-come, first-served queue. "
        + format_design_sentence(estimate.design)
    )


def _format_needs(row: Mapping[str, Any], suffix: str) -> str:
    counts = ((row[f"{noun}s{suffix}"], noun) for noun in ("station", "operator"))
    return format_list(format_count(count, noun) for count, noun in counts if count)
