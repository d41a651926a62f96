"""How the inference design, and the indexing of runs behind it, are described."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl

from robotally.analyses.design import DesignSummary
from robotally.analyses.grouping import get_field_name
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.core.text import format_count, format_list


def describe_design(design: DesignSummary) -> Iterator[Diagnostic]:
    """Yield the clusters that intervals allow for, and the fields that they are conditional on."""
    if design.clustered_on:
        size = design.max_design_effect
        detail = f" (a design effect of up to {size:.1f} on the variance)" if size else ""
        yield Diagnostic(
            "clustered",
            f"Episodes that share a {' or a '.join(design.clustered_on)} may be dependent, and "
            f"intervals allow for that{detail}.",
            values={"fields": list(design.clustered_on), "design_effect": size},
        )
    for name in design.conditional_on:
        message = (
            f"Some tasks have too few values of {name} to estimate the variation between them, so "
            f"intervals are conditional on the {name}s that were run."
        )
        if name in design.heterogeneous:
            message += f" Scores differ significantly between them, so a new {name} may differ too."
            yield Diagnostic("clusters_differ", message, severity="warning", values={"field": name})
        else:
            yield Diagnostic("conditional_interval", message, values={"field": name})


def build_design_record(design: DesignSummary, **details: Any) -> dict[str, Any]:
    """Return the value of `method["design"]`, with `details` added."""
    return {
        "strata": "fixed",
        "clustered_on": list(design.clustered_on),
        "conditional_on": list(design.conditional_on),
        **details,
    }


def format_design_sentence(design: DesignSummary) -> str:
    """Return a sentence for a methods paragraph."""
    conditions = format_list(["tasks", *(f"{name}s" for name in design.conditional_on)])
    dependence = "treat episodes as independent"
    if design.clustered_on:
        dependence = f"are cluster-robust (CR2) by {format_list(design.clustered_on)}"
    return f"Intervals {dependence}, and are conditional on the {conditions} that were run."


def describe_stratification(runs: StratifiedRuns) -> Iterator[Diagnostic]:
    """Yield what the classes and systems of `runs` merge or separate by default."""
    condition_count = runs.classes["condition"].n_unique()
    if condition_count > 1 and "condition" not in runs.by:
        yield Diagnostic(
            "conditions_as_classes",
            f"Each task under each of {format_count(condition_count, 'condition')} is a class, and "
            f"all have equal weight. {format_options(by='condition')} separates the conditions.",
            values={"condition_count": condition_count},
        )
    policies = runs.systems.filter(pl.col("_name") != pl.col("policy"))["policy"]
    if names := policies.unique(maintain_order=True).to_list():
        message = f"Each serving arrangement of {format_list(names)} is scored separately."
        yield Diagnostic("serving_separated", message, values={"policies": names})


def format_split_prefix(row: Mapping[str, Any], by: Sequence[str]) -> str:
    """Return the start of a sentence about the split of `row`: "camera left: "."""
    labels = [f"{get_field_name(key)} {'blank' if row[key] is None else row[key]}" for key in by]
    return f"{', '.join(labels)}: " if labels else ""
