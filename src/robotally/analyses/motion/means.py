"""Group means of motion metrics, with intervals that allow for clusters."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np
import polars as pl

from robotally.analyses.design import DesignSummary, InferenceDesign
from robotally.analyses.estimate import ResultTable
from robotally.analyses.grouping import group_rows
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.source import Source
from robotally.kinematics.measure import Measurement
from robotally.kinematics.units import find_unit_conflict
from robotally.stats.groups import encode_keys
from robotally.stats.ratios import WelchEstimates, estimate_means


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def summarize_metrics(
    measurement: Measurement,
    sources: Sequence[Source],
    keys: Sequence[str],
    is_included: Bools,
    count_column: str,
) -> tuple[ResultTable, DesignSummary]:
    """Average each metric over the included episodes of each group `keys`.

    A group whose sources disagree on a metric's unit has no mean of it. `count_column` counts the
    included episodes.
    """
    table = measurement.table
    groups, group = group_rows(table, keys)
    design, summaries = build_design(table, group), []
    columns = {"episodes": np.bincount(group)}
    columns[count_column] = np.bincount(group[is_included], minlength=groups.height)
    for name, spec in measurement.specs.items():
        values = np.where(is_included, spec.sign * table[name].to_numpy(), np.nan)
        means, summary = estimate_clustered_means(design, values, group, groups.height)
        summaries.append(summary)
        is_signed = (values < 0).any()
        limits = means.compute_limits() if is_signed else np.exp(means.take_logs().compute_limits())
        estimates = spec.sign * np.array([means.value, *limits[:: spec.sign]])
        if find_unit_conflict(table, sources, spec):
            for index in range(groups.height):
                if find_unit_conflict(table.filter(group == index), sources, spec):
                    estimates[:, index] = np.nan
        columns |= dict(zip([name, f"{name}_low", f"{name}_high"], estimates, strict=True))
    frame = groups.with_columns(pl.Series(n, v, nan_to_null=True) for n, v in columns.items())
    return ResultTable(frame, keys), merge_design_summaries(summaries)


def build_design(table: pl.DataFrame, group: Ints) -> InferenceDesign:
    """Derive the inference design of `table`, with a stratum for each suite, task and condition."""
    stratum = group_rows(table, ["suite", "task", "condition"])[1]
    return InferenceDesign.from_table(table, stratum, encode_keys(group, stratum))


def estimate_clustered_means(
    design: InferenceDesign, values: Floats, group: Ints, group_count: int
) -> tuple[WelchEstimates, DesignSummary]:
    """Estimate the mean of each group's `values`, of shape (episodes,), omitting NaN."""
    means = estimate_means(values, group, np.arange(len(group)), group_count)
    rows = np.flatnonzero(~np.isnan(values))
    effect = design.estimate_effect(
        values[rows], np.ones(len(rows)), group[rows], rows=rows, group_count=group_count
    )
    summary = design.summarize_effect(effect, values, group)
    return means.inflate_variance(effect.ratio, effect.df), summary


def merge_design_summaries(summaries: Iterable[DesignSummary]) -> DesignSummary:
    """Combine the summaries of several metrics."""

    def merge_pair(a: DesignSummary, b: DesignSummary) -> DesignSummary:
        return DesignSummary(
            tuple(dict.fromkeys(a.clustered_on + b.clustered_on)),
            tuple(dict.fromkeys(a.conditional_on + b.conditional_on)),
            # Each metric's test is at the full level, so only unanimous results are kept.
            tuple(name for name in a.heterogeneous if name in b.heterogeneous),
            max(a.max_design_effect or 1, b.max_design_effect or 1),
        )

    used = [summary for summary in summaries if summary != DesignSummary()]
    return reduce(merge_pair, used) if used else DesignSummary()
