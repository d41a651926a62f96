"""The diagnostics of `items`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from robotally.analyses.items.curve_tests import MAX_TESTED_CLASSES, MAX_TESTED_POLICIES
from robotally.analyses.items.estimation import MAX_CLASS_CURVE_COUNT, ItemsEstimate
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_command, format_options
from robotally.core.text import format_count, format_list
from robotally.presenters.design import (
    describe_design,
    describe_stratification,
    format_split_prefix,
)
from robotally.presenters.items.tables import format_item_limit
from robotally.presenters.timeline import describe_audit


def build_diagnostics(estimate: ItemsEstimate) -> Iterator[Diagnostic]:
    """Yield why values are missing, and what limits the others."""
    runs = estimate.runs
    yield from _describe_missing_scores(estimate)
    if estimate.reference is None:
        option = format_options(reference=Placeholder("POLICY"))
        yield Diagnostic("no_reference", f"Human-relative throughput (HRT) needs {option}.")
    if count := estimate.truncated_run_count:
        yield Diagnostic(
            "run_timer_truncates_items",
            f"A whole-run timer, as in PhAIL v1.0, ended {format_count(count, 'run')} before the "
            f"current item's limit of {estimate.item_limit:g} s. Reliability may be biased low, "
            "and is not comparable with one from a per-item timer.",
            values={"run_count": count},
        )
    if estimate.as_published:
        message = "As published, a drop or a safety stop is an attempt that never ends."
        yield Diagnostic("as_published", message)
    if runs.cells.height > MAX_CLASS_CURVE_COUNT:
        message = "With this many classes, their own curves and median limits are omitted."
        yield Diagnostic("class_curves_omitted", message)
    if np.bincount(runs.split_of_class).max() > MAX_TESTED_CLASSES:
        yield Diagnostic(
            "curves_not_tested",
            f"Curves are not tested across more than {MAX_TESTED_CLASSES} classes; "
            f"{format_command('compare')} with {format_options(metric='time_to_success')} compares "
            "their means.",
        )
    elif np.bincount(runs.split_of_system).max() > MAX_TESTED_POLICIES:
        message = f"Only the curves of the {MAX_TESTED_POLICIES} fastest policies are tested."
        yield Diagnostic("curve_tests_limited", message)
    yield from describe_audit(estimate.audit)
    yield from describe_stratification(runs)
    yield from describe_design(estimate.design)


def _describe_missing_scores(estimate: ItemsEstimate) -> Iterator[Diagnostic]:
    runs, reference = estimate.runs, estimate.reference
    scored = estimate.classes.frame.with_columns(runs.cells["_system", "_class", "_label"])
    scored = scored.drop_nulls("rmst_s")
    if incomplete := estimate.items.frame["rmst_s"].is_null().arg_true().to_list():
        # `format_list` shows only the first entries, and counts the rest.
        gaps = [_format_missing_classes(runs, scored, system) for system in incomplete[:7]]
        gaps += [""] * (len(incomplete) - len(gaps))
        message = f"A policy gets no overall score without every class: {format_list(gaps)}."
        yield Diagnostic("missing_classes", message, values={"policy_count": len(incomplete)})
    no_success = "No episode succeeded" if estimate.is_single_goal else "No item was placed"
    cases = [
        (
            "no_speed",
            "speed_per_min",
            f"{no_success}{format_item_limit(estimate)}, so there is no Speed",
        ),
        ("no_median", "median_s", "Under half of the attempts succeed, so there is no median"),
        ("single_run", "rmst_s_low", "One run gives no interval"),
    ]
    if reference:
        cases.append(("no_hrt", "hrt", f"{reference} has no score to be relative to"))
    for code, column, message in cases:
        if (cells := scored.filter(pl.col(column).is_null())).height:
            names = cells.select(pl.format("{} on {}", "name", "_label")).to_series()
            message = f"{message}, for {format_list(names, 4)}."
            yield Diagnostic(code, message, values={"cell_count": cells.height})


def _format_missing_classes(runs: StratifiedRuns, scored: pl.DataFrame, system: int) -> str:
    row = runs.systems.row(system, named=True)
    is_missing = runs.split_of_class == row["_split"]
    is_missing[scored.filter(pl.col("_system") == system)["_class"].to_numpy()] = False
    labels = runs.classes["_label"].filter(is_missing)
    return f"{format_split_prefix(row, runs.by)}{row['_name']} lacks {format_list(labels, 3)}"
