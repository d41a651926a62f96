"""The diagnostics of `compare`."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from robotally.analyses.compare.estimation import CompareEstimate
from robotally.analyses.design import Pairing
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_count, format_list
from robotally.presenters.compare.text import MAX_PAIR_SENTENCE_COUNT
from robotally.presenters.design import (
    describe_design,
    describe_stratification,
    format_split_prefix,
)
from robotally.presenters.timeline import describe_audit


def build_diagnostics(estimate: CompareEstimate) -> Iterator[Diagnostic]:
    """Yield what the verdicts rest on."""
    test = estimate.settings.test
    if test.plan and not test.follows_plan:
        option = format_options(policies=[Placeholder("A"), Placeholder("B")])
        yield Diagnostic(
            "unplanned_test",
            f"The study stopped by testing {test.plan.metric}, and this is not the planned test, "
            "so "
            f"a false winner is likelier than stated. {option} gives the planned one.",
            values={"planned_metric": test.plan.metric},
        )
    if estimate.pairing:
        yield from _describe_pairs(estimate, estimate.pairing)
    elif test.max_pairs:
        option = format_option_name("max_pairs")
        message = f"The error rate holds only if the budget, {option}, was fixed before the runs."
        yield Diagnostic("budget_must_be_fixed", message)
    if test.counts_wins:
        message = "Pairs are counted as won, lost or tied, which is no claim about means."
        yield Diagnostic("wins_are_not_means", message)
    if estimate.horizon:
        message = (
            "Time to success is a mean in which a failure or a slower success counts as "
            f"{estimate.horizon:g} s."
        )
        yield Diagnostic("restricted_mean", message, values={"horizon_s": estimate.horizon})
    if estimate.audit:
        yield from describe_audit(estimate.audit)
    if test.metric.source == "motion":
        message = "Motion is compared over successes only, so compare success too."
        yield Diagnostic("successes_only", message)
    yield from _describe_unscored_runs(estimate)
    if not estimate.settings.class_weights:
        yield from describe_stratification(estimate.runs)
    yield from describe_design(estimate.design)


def _describe_pairs(estimate: CompareEstimate, pairing: Pairing) -> Iterator[Diagnostic]:
    """Describe how runs were paired, which classes were omitted, and where pooling misleads."""
    runs, field = estimate.runs, pairing.field
    pairs = estimate.pairs.filter(pl.col("verdict") != "not_comparable")

    def list_pairs(rows: pl.DataFrame, template: str = "") -> str:
        entries = [
            f"{format_split_prefix(row, runs.by)}{row['a']} v {row['b']}{template.format_map(row)}"
            for row in rows.head(MAX_PAIR_SENTENCE_COUNT).iter_rows(named=True)
        ]
        omitted = rows.height - len(entries)
        return "; ".join([*entries, f"{omitted:,} more"] if omitted else entries)

    counts = ": {pairs:,} pairs, {unmatched:,} unmatched"
    if field not in (None, "task"):
        if (paired := pairs.drop_nulls("paired_on")).height:
            unmatched_count = int(paired["unmatched"].sum())
            yield Diagnostic(
                "paired",
                f"Paired on {field}. {list_pairs(paired, counts)}."
                + " Unmatched runs are left out." * bool(unmatched_count),
                values={
                    "field": field,
                    "pairs": int(paired["pairs"].sum()),
                    "unmatched": unmatched_count,
                },
            )
        if (unpaired := pairs.filter(pl.col("paired_on").is_null())).height:
            yield Diagnostic(
                "too_few_pairs",
                f"In some class too few runs share a {field} to pair on it, so all runs are used "
                f"unpaired ({list_pairs(unpaired, counts)}).",
                values={"field": field},
            )
    class_count = np.bincount(runs.split_of_class)[runs.split_of_system[pairs["_a"].to_numpy()]]
    partial = pairs.with_columns(_total=class_count).filter(pl.col("classes") < pl.col("_total"))
    if partial.height:
        used = list_pairs(partial, ": {classes:,} of {_total:,}")
        message = f"Only the classes in which both can be scored are compared ({used})."
        yield Diagnostic("classes_not_shared", message)
    if (reversals := pairs.filter("_is_reversed")).height and not estimate.settings.class_weights:
        yield Diagnostic(
            "pooling_reverses_order",
            f"Pooling all runs reverses the order of {list_pairs(reversals)}, because they ran "
            "different mixes of classes. The verdict gives each class equal weight.",
        )
    if pairing.rejected.get("block") == "large_batches":
        message = "There are too few blocks, of too many runs, to pair on them."
        yield Diagnostic("blocks_too_large", message)
    if pairing.unit_count < runs.table.height:
        yield Diagnostic(
            "repeats_averaged",
            f"Repeats of one {field} are not independent, so each counts once, by its mean: "
            f"{format_count(runs.table.height, 'run')} count as {pairing.unit_count:,}.",
            values={"run_count": runs.table.height, "unit_count": pairing.unit_count},
        )


def _describe_unscored_runs(estimate: CompareEstimate) -> Iterator[Diagnostic]:
    runs = estimate.runs
    names = runs.cells["_name"][runs.cell_of_run[(runs.table["outcome"] == "error").to_numpy()]]
    errors = dict(zip(names.unique(maintain_order=True), names.unique_counts(), strict=True))
    unscored = estimate.unscored.filter(pl.col("_unscored_count") > 0)
    unscored = unscored.group_by("_name").agg(pl.sum("_unscored_count")).sort("_name")
    for code, opening, counts in [
        ("harness_errors", "Errors of the harness or server count as failed runs", errors),
        (
            "unscored_runs",
            "Runs with no outcome or count are not scored",
            dict(unscored.iter_rows()),
        ),
    ]:
        if counts:
            entries = format_list(f"{count:,} of {name}" for name, count in counts.items())
            yield Diagnostic(code, f"{opening}: {entries}.", values={"counts": counts})
