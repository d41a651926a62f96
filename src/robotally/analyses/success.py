"""Success rates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from robotally.analyses.design import DesignSummary, InferenceDesign, has_cluster_fields
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys, group_rows
from robotally.analyses.validation import find_mixed_step_limits, list_recorded_fields
from robotally.core.diagnostics import ExclusionReason
from robotally.episodes.batch import Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_LABELLED, IS_SUCCESS
from robotally.stats.clusters import DesignEffect
from robotally.stats.critical_values import compute_critical_value
from robotally.stats.groups import encode_keys
from robotally.stats.proportions import compute_wilson_limits
from robotally.suites.libero_plus import CATEGORIES

COUNT_COLUMN_BY_OUTCOME = {
    "success": "successes",
    "failure": "failures",
    "timeout": "timeouts",
    "safety_stop": "safety_stops",
    "error": "errors",
    "unlabelled": "unlabelled",
}
UNLABELLED = ExclusionReason("unlabelled", "unlabelled")


@dataclass(frozen=True, kw_only=True)
class SuccessEstimate(Estimate):
    """Outcome counts and success rates at three levels of grouping."""

    success: ResultTable  # by policy, suite, condition and the `by` fields
    totals: ResultTable  # by policy and the `by` fields
    tasks: ResultTable  # as `success`, and by task
    libero_plus: ResultTable | None  # one column for each LIBERO-Plus perturbation
    design: DesignSummary
    reference: str | None
    mixed_step_limits: Sequence[int]
    recorded_fields: Sequence[str]  # candidates for the outcome; empty if any episode is labelled

    @property
    def totals_are_pooled(self) -> bool:
        """Whether some total pools several suites or conditions."""
        return self.success.frame.height > self.totals.frame.height

    @property
    def totals_are_comparable(self) -> bool:
        """Whether every total pools the same suites and conditions."""
        settings = self.success.frame.select("suite", "condition")
        return settings.height == self.totals.frame.height * settings.n_unique()


def estimate_success(
    episodes: Episodes, *, by: str | Sequence[str] = (), reference: str | None = None
) -> SuccessEstimate:
    """Divide successes by labelled episodes, with Wilson intervals. Errors count as failures.

    `reference` changes no rate; it names the policy that is not a candidate for the lead.
    """
    episodes, by_keys = add_group_keys(episodes, by, "policy", "suite", "condition")
    table = episodes.table
    if (
        "serving" not in by_keys
        and table["serving"].count()
        and table.n_unique(["policy", "serving"]) > table["policy"].n_unique()
    ):
        by_keys.append("serving")
    keys, total_keys = ["policy", "suite", "condition", *by_keys], ["policy", *by_keys]
    task_keys = list(dict.fromkeys([*keys, "task"]))
    design = _derive_design(table)
    tasks = compute_success_rates(table, task_keys, design)
    rates = compute_success_rates(table, keys, design).join(
        _average_tasks(tasks, keys), on=keys, how="left", nulls_equal=True, maintain_order="left"
    )
    summary = DesignSummary()
    if design.factors:
        group = group_rows(table, total_keys)[1]
        scores = table.select(pl.when(IS_LABELLED).then(IS_SUCCESS.cast(pl.Float64))).to_series()
        effect = _estimate_effect(table, group, design)
        summary = design.summarize_effect(effect, scores.to_numpy(), group)
    labelled = episodes.filter_rows(IS_LABELLED, UNLABELLED)
    return SuccessEstimate(
        episodes=labelled,
        success=ResultTable(rates, keys),
        totals=ResultTable(compute_success_rates(table, total_keys, design), total_keys),
        tasks=ResultTable(tasks, task_keys),
        libero_plus=_build_libero_plus_table(table),
        design=summary,
        reference=reference,
        mixed_step_limits=find_mixed_step_limits(table),
        recorded_fields=[] if len(labelled) else _list_outcome_candidates(episodes),
    )


def compute_success_rates(
    table: pl.DataFrame, keys: Sequence[str], design: InferenceDesign | None = None
) -> pl.DataFrame:
    """Count each outcome and compute the success rate, for each group `keys` of `table`.

    The intervals allow for the clusters of `design`, which is derived from `table` by default.
    """
    groups, group_index = group_rows(table, keys)
    counts = {
        name: np.bincount(
            group_index[(table["outcome"] == outcome).to_numpy()], minlength=groups.height
        )
        for outcome, name in COUNT_COLUMN_BY_OUTCOME.items()
    }
    labelled_count = np.bincount(group_index, minlength=groups.height) - counts["unlabelled"]
    error_free_count = labelled_count - counts["errors"]
    columns = {"episodes": labelled_count, **counts, "episodes_without_errors": error_free_count}
    effect = _estimate_effect(table, group_index, design or _derive_design(table))
    for name, size in [("rate", labelled_count), ("rate_without_errors", error_free_count)]:
        rate = counts["successes"] / np.where(size > 0, size, np.nan)
        low, high = compute_wilson_limits(rate, size, effect.compute_critical_value())
        columns |= {name: rate, f"{name}_low": low, f"{name}_high": high}
    return groups.with_columns(
        pl.Series(name, values, nan_to_null=True) for name, values in columns.items()
    )


def _list_outcome_candidates(episodes: Episodes) -> list[str]:
    fields = [name for name in list_recorded_fields(episodes.table) if name != "outcome"]
    step_columns = (name for source in episodes.sources for name in source.unused_columns)
    return list(dict.fromkeys([*fields, *step_columns]))


def _derive_design(table: pl.DataFrame) -> InferenceDesign:
    if not has_cluster_fields(table):
        return InferenceDesign.create_independent(table.height)
    stratum = group_rows(table, ["suite", "task", "condition"])[1]
    return InferenceDesign.from_table(
        table, stratum, encode_keys(group_rows(table, ["policy"])[1], stratum)
    )


def _estimate_effect(table: pl.DataFrame, group: Ints, design: InferenceDesign) -> DesignEffect:
    group_count = int(group.max(initial=-1)) + 1
    if not design.factors:
        return DesignEffect.create_neutral(group_count)
    rows = table.select(IS_LABELLED.arg_true()).to_series().to_numpy().astype(np.int64)
    scores = table.select(IS_SUCCESS.cast(pl.Float64)).to_series().to_numpy()[rows]
    weight = np.ones(len(rows))
    return design.estimate_effect(scores, weight, group[rows], rows=rows, group_count=group_count)


@np.errstate(divide="ignore", invalid="ignore")
def _average_tasks(tasks: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Weight tasks equally, with an interval that treats the tasks as a random sample."""
    rate = pl.col("rate").sort()
    means = tasks.group_by(keys).agg(
        rate_tasks_equal=rate.mean(),
        _variance=rate.var(),
        _count=rate.count(),
        _size=pl.sum("episodes"),
    )
    mean, variance, count, episode_count = (
        means[name].cast(pl.Float64).to_numpy()
        for name in ("rate_tasks_equal", "_variance", "_count", "_size")
    )

    def compute_limit(side: int) -> pl.Series:
        """Add a pseudo-task of weight 0.5, at a rate of `side` (0 or 1), to the variance."""
        size = count * mean * (1 - mean) / (variance + (side - mean) ** 2 / (2 * count))
        size = np.fmin(np.fmax(size, count), episode_count)
        limit = compute_wilson_limits(mean, size, compute_critical_value(count - 1))[side]
        return pl.Series(np.where(count > 1, limit, np.nan), nan_to_null=True)

    low, high = compute_limit(0), compute_limit(1)
    return means.select(*keys, "rate_tasks_equal", new_tasks_low=low, new_tasks_high=high)


def _build_libero_plus_table(table: pl.DataFrame) -> ResultTable | None:
    """Build LIBERO-Plus's published table: a row for each policy, a column for each category."""
    perturbed = table.filter(pl.col("condition").is_in(list(CATEGORIES)))
    if perturbed.is_empty():
        return None
    design = InferenceDesign.create_independent(perturbed.height)  # the table has no intervals
    wide = compute_success_rates(perturbed, ["policy"], design)
    wide = wide.select("policy", "episodes", total="rate")
    rates = compute_success_rates(perturbed, ["policy", "condition"], design)
    for category in CATEGORIES:
        column = rates.filter(condition=category).select("policy", pl.col("rate").alias(category))
        wide = wide.join(column, on="policy", how="left", maintain_order="left")
    return ResultTable(wide.select("policy", *CATEGORIES, "total", "episodes"), ["policy"])
