"""Group summaries of events, phases and metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from robotally.analyses.design import InferenceDesign
from robotally.analyses.diagnose.failure_modes import IS_FAILURE, estimate_shares
from robotally.analyses.estimate import ResultTable
from robotally.analyses.grouping import group_rows
from robotally.analyses.motion.means import estimate_clustered_means
from robotally.episodes.batch import Floats, Ints
from robotally.episodes.fields import IS_SUCCESS
from robotally.kinematics.events.detection import COUNT_COLUMN_BY_KIND
from robotally.kinematics.spec import MetricSpec


def summarize_events(
    table: pl.DataFrame, keys: Sequence[str], design: InferenceDesign
) -> ResultTable:
    """Count each kind of event in each group, and estimate the share of episodes that have one."""
    groups, group = group_rows(table, keys)
    parts = []
    for kind, column in COUNT_COLUMN_BY_KIND.items():
        counts = table[column].cast(pl.Float64).to_numpy()
        is_known = ~np.isnan(counts)
        size = np.bincount(group[is_known], minlength=groups.height)
        shares = estimate_shares("share", counts > 0, is_known, group, design)
        total = pl.Series(np.bincount(group, np.nan_to_num(counts))).cast(pl.Int64)
        parts.append(
            groups.with_row_index("_group").with_columns(
                pl.lit(kind).alias("kind"),
                pl.Series("episodes", size),
                pl.when(pl.Series(size > 0)).then(total).alias("count"),
                *(pl.Series(name, values, nan_to_null=True) for name, values in shares.items()),
            )
        )
    return _concatenate_parts(parts, [*keys, "kind"])


def summarize_phases(
    table: pl.DataFrame,
    keys: Sequence[str],
    design: InferenceDesign,
    values_by_phase: Mapping[str, Mapping[str, Floats]],
) -> ResultTable:
    """Average each phase's metrics over each group's successes, or all episodes if it has none."""
    groups, group = group_rows(table, keys)
    is_success = table.select(IS_SUCCESS).to_series().to_numpy()
    has_success = np.bincount(group, is_success) > 0
    is_included = (is_success | ~has_success[group]) & table["picks"].is_not_null().to_numpy()
    groups = groups.with_row_index("_group").with_columns(
        population=pl.Series(np.where(has_success, "successes", "all"), dtype=pl.String),
        episodes=np.bincount(group[is_included], minlength=groups.height),
    )
    parts = []
    for phase, values_by_metric in values_by_phase.items():
        columns: dict[str, pl.Series] = {}
        for name, values in values_by_metric.items():
            columns |= _estimate_mean(name, np.where(is_included, values, np.nan), group, design)
        parts.append(
            groups.with_columns(phase=pl.lit(phase), **columns).filter(pl.col("episodes") > 0)
        )
    return _concatenate_parts(parts, [*keys, "phase"])


def compare_outcomes(
    table: pl.DataFrame, keys: Sequence[str], design: InferenceDesign, specs: Sequence[MetricSpec]
) -> ResultTable:
    """Average each of `specs` over each group's successes, and over its failures."""
    groups, group = group_rows(table, keys)
    masks = table.select(success=IS_SUCCESS, failure=IS_FAILURE)
    schema: dict[str, Any] = {"_group": pl.UInt32, **groups.schema, "metric": pl.String}
    parts = []
    for spec in specs:
        columns = {}
        for mask, count_column in zip(masks, ["successes", "failures"], strict=True):
            values = np.where(mask.to_numpy(), table[spec.name].cast(pl.Float64).to_numpy(), np.nan)
            columns[count_column] = pl.Series(
                np.bincount(group[~np.isnan(values)], minlength=groups.height)
            )
            columns |= _estimate_mean(f"{mask.name}_mean", values, group, design)
        part = groups.with_row_index("_group").with_columns(metric=pl.lit(spec.name), **columns)
        parts.append(part.filter(pl.col("successes") + pl.col("failures") > 0))
    return _concatenate_parts(parts or [pl.DataFrame(schema=schema)], [*keys, "metric"])


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _estimate_mean(
    name: str, values: Floats, group: Ints, design: InferenceDesign
) -> dict[str, pl.Series]:
    means, _ = estimate_clustered_means(design, values, group, int(group.max()) + 1)
    limits = (
        means.compute_limits() if (values < 0).any() else np.exp(means.take_logs().compute_limits())
    )
    columns = zip([name, f"{name}_low", f"{name}_high"], [means.value, *limits], strict=True)
    return {column: pl.Series(estimates, nan_to_null=True) for column, estimates in columns}


def _concatenate_parts(parts: Sequence[pl.DataFrame], keys: Sequence[str]) -> ResultTable:
    return ResultTable(pl.concat(parts).sort("_group", maintain_order=True).drop("_group"), keys)
