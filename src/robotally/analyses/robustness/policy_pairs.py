"""Compare the changes of two policies under the same perturbation."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.analyses.robustness.arms import Study, encode_labels
from robotally.analyses.robustness.shifts import ALPHA, CELL, MetricShifts
from robotally.episodes.batch import Ints
from robotally.stats.multiplicity import Family
from robotally.stats.ratios import WelchEstimates, convert_to_percent_change

MAX_MATCHED_RATE_DIFFERENCE = 0.05
_RATE_DIFFERENCE = pl.col("rate_a") - pl.col("rate_b")


def compare_policy_pairs(study: Study, shifts: Sequence[MetricShifts]) -> pl.DataFrame:
    """Return a row for each pair of policies, setting and metric. They are one family of tests."""
    setting_keys = [key for key in study.cell_keys if key != "policy"]
    cells = study.cells.select("policy", "rate", *setting_keys).with_row_index(CELL)
    pairs = cells.join(cells, on=setting_keys, nulls_equal=True, suffix="_b")
    pairs = pairs.filter(pl.col(CELL) < pl.col(f"{CELL}_b")).sort(CELL, f"{CELL}_b")
    cell_a, cell_b = pairs[CELL].to_numpy(), pairs[f"{CELL}_b"].to_numpy()
    labels = pairs.select(*setting_keys, a="policy", b="policy_b", rate_a="rate", rate_b="rate_b")
    task_index = _index_tasks(study, setting_keys)
    table = pl.concat(
        labels.with_columns(metric=pl.lit(metric.spec.name)).hstack(
            _compare_cells(metric, task_index, cell_a, cell_b)
        )
        for metric in shifts
    ).drop_nulls("tasks")

    p = table["p"].to_numpy()
    adjusted_p = Family.from_tests(~np.isnan(p)).adjust_p_values(p)
    excess = pl.col("_excess_of_a")
    table = table.with_columns(p_adjusted=pl.Series(adjusted_p, nan_to_null=True)).with_columns(
        changed_more=pl.when(pl.col("p_adjusted") <= ALPHA).then(
            pl.when(excess > 0).then("a").otherwise("b")
        ),
        opposite_order=excess * _RATE_DIFFERENCE > 0,
    )
    return table.drop("_excess_of_a")


def select_matched(study: Study, pairs: pl.DataFrame) -> ResultTable:
    """Select the `pairs` whose success rates are similar."""
    is_similar = _RATE_DIFFERENCE.abs() <= MAX_MATCHED_RATE_DIFFERENCE + 1e-12
    return ResultTable(pairs.filter(is_similar), _get_pair_keys(study))


def select_reversals(study: Study, pairs: pl.DataFrame) -> ResultTable:
    """Select the `pairs` in which the policy with the higher success rate changed more."""
    reversals = pairs.filter("opposite_order", pl.col("changed_more").is_not_null())
    return ResultTable(reversals.drop("opposite_order"), _get_pair_keys(study))


def _get_pair_keys(study: Study) -> list[str]:
    return [*(key for key in study.cell_keys if key != "policy"), "a", "b", "metric"]


def _index_tasks(study: Study, setting_keys: Sequence[str]) -> Ints:
    """Number each pair's task from 0 within its setting, in the same way for all policies."""
    arms = study.arms[study.perturbed_arm]
    task, setting = encode_labels(arms, [*setting_keys, "task"]), encode_labels(arms, setting_keys)
    first_task = np.full(setting.max() + 1, len(task))
    np.minimum.at(first_task, setting, task)
    return np.asarray(task - first_task[setting])


def _compare_cells(
    shifts: MetricShifts, task_index: Ints, cell_a: Ints, cell_b: Ints
) -> pl.DataFrame:
    """Compare the mean log ratios of two cells over the tasks that both have."""
    contrasts = shifts.contrasts
    study, log_ratios = contrasts.study, contrasts.log_ratios
    grid = np.full((3, study.cells.height, task_index.max() + 1), np.nan)
    grid[:, study.pair_cell, task_index] = log_ratios.replace_values(
        shifts.spec.sign * log_ratios.value
    )
    is_finite = np.isfinite(grid.sum(axis=0))
    is_shared = is_finite[cell_a] & is_finite[cell_b]
    task_counts = np.where(is_shared.any(axis=1), is_shared.sum(axis=1), np.nan)

    grid, weights = np.where(is_finite, grid, 0), is_shared.astype(np.float64)

    def average_tasks(cell: Ints) -> WelchEstimates:
        value, variance, term = np.einsum("fpt,pt->fp", grid[:, cell], weights)
        mean = WelchEstimates(value / task_counts, variance / task_counts**2, term / task_counts**4)
        return mean.inflate_variance(
            contrasts.cell_effect.ratio[cell], contrasts.cell_effect.df[cell]
        )

    a, b = average_tasks(cell_a), average_tasks(cell_b)
    difference = a.subtract(b)
    low, high = difference.compute_limits()
    # |a| and |b| differ only if both a - b and a + b differ from 0.
    p = np.maximum(
        difference.compute_p_values(), a.subtract(b.replace_values(-b.value)).compute_p_values()
    )
    columns = {
        "tasks": task_counts,
        "change_a_pct": convert_to_percent_change(a.value),
        "change_b_pct": convert_to_percent_change(b.value),
        "difference": difference.value,
        "difference_low": low,
        "difference_high": high,
        "p": p,
        "_excess_of_a": np.abs(a.value) - np.abs(b.value),
    }
    return pl.DataFrame(columns, nan_to_null=True).cast({"tasks": pl.Int64})
