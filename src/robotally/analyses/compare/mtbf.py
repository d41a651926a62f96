"""Compare MTBF/A, which is a ratio across classes and so no mean of class scores."""

import numpy as np
import polars as pl

from robotally.analyses.compare.options import CompareSettings
from robotally.analyses.compare.time_limits import TimeLimits
from robotally.analyses.compare.units import get_cell_weights
from robotally.analyses.design import DesignSummary
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.episodes.batch import Floats, Ints
from robotally.episodes.fields import IS_SUCCESS
from robotally.stats.groups import sum_by_group
from robotally.stats.multiplicity import Family
from robotally.stats.samples import expand_ranges
from robotally.stats.throughput import Interval, Moments, estimate_mtbf, subtract_intervals

_MIN_LOG_P = -40


@np.errstate(divide="ignore", invalid="ignore")
def compare_mtbf(
    runs: StratifiedRuns, settings: CompareSettings
) -> tuple[pl.DataFrame, DesignSummary]:
    """Return a row for each pair of systems of a split, and the design. Runs are not paired."""
    system = np.arange(runs.systems.height)
    split_end = np.searchsorted(runs.split_of_system, runs.split_of_system, "right")
    b, a = expand_ranges(system + 1, split_end - system - 1)
    cells_a, cells_b, pair = runs.match_cells(a, b)
    cell_weight = get_cell_weights(runs, settings.class_weights)
    first, second = (_Side(runs, cells, pair, len(a), cell_weight) for cells in (cells_a, cells_b))

    def compute_difference(alpha: float | Floats) -> Interval:
        return subtract_intervals(first.estimate_interval(alpha), second.estimate_interval(alpha))

    low, high = np.full(len(a), float(_MIN_LOG_P)), np.zeros(len(a))
    for _ in range(30):
        middle = (low + high) / 2
        limits = compute_difference(np.exp(middle))
        excludes_zero = (limits.low > 0) | (limits.high < 0)
        low, high = np.where(excludes_zero, low, middle), np.where(excludes_zero, middle, high)
    is_tested = np.minimum(first.run_count, second.run_count) > 1
    p = np.where(is_tested, np.exp(high), np.nan)
    family, alpha = Family.from_tests(is_tested, runs.study_of_system[a]), settings.test.alpha
    difference = compute_difference(family.adjust_alpha(alpha))
    class_count = sum_by_group(pair, None, len(a)).astype(int)
    columns = {
        "_a": a,
        "_b": b,
        "runs_a": first.run_count.astype(int),
        "runs_b": second.run_count.astype(int),
        "score_a": first.estimate_interval(alpha).value,
        "score_b": second.estimate_interval(alpha).value,
        "difference": difference.value,
        "difference_low": np.where(is_tested, difference.low, np.nan),
        "difference_high": np.where(is_tested, difference.high, np.nan),
        "p": family.adjust_p_values(p),
        "p_unadjusted": p,
        "classes": class_count,
        "design_effect": np.maximum(first.effect.ratio, second.effect.ratio),
        "_family_size": family.size,
        "_missing_class_count": np.bincount(runs.system_of_cell)[b] - class_count,
    }
    if margin := settings.margin:
        columns["_margin"] = margin.resolve_size(columns["score_b"])
        columns["_gate_limit"] = np.where(is_tested, compute_difference(alpha).low, np.nan)
    table = pl.DataFrame(columns, nan_to_null=True).with_columns(
        *TimeLimits(runs).describe_comparisons(cells_a, cells_b, pair, len(a)),
        pairs=pl.lit(None, pl.Int64),
        more_runs=pl.lit(None, pl.Int64),
        paired_on=pl.lit(None, pl.String),
    )
    effect = first.effect.concatenate([first.effect, second.effect])
    return table, runs.design.summarize_effect(
        effect, runs.get_values(IS_SUCCESS), runs.system_of_run
    )


class _Side:
    """One system's runs in each pair, weighted by class and scaled to their effective number."""

    def __init__(
        self, runs: StratifiedRuns, cells: Ints, pair: Ints, pair_count: int, cell_weight: Floats
    ) -> None:
        size = np.bincount(runs.cell_of_run)
        rows, index = expand_ranges((np.cumsum(size) - size)[cells], size[cells])
        group, weight = pair[index], (cell_weight / size)[cells][index]

        def sum_runs(values: Floats | None) -> Floats:
            return sum_by_group(group, values, pair_count)

        def compute_moments(weight: Floats) -> Moments:
            count, total = sum_runs(weight), sum_runs(weight * seconds)
            deviations = seconds - np.nan_to_num(total / count)[group]
            return Moments(count, total, sum_runs(weight * deviations**2))

        weight = weight * (sum_runs(weight) / sum_runs(weight**2))[group]
        seconds, is_failed = runs.get_values("duration_s")[rows], runs.get_values(~IS_SUCCESS)[rows]
        self.run_count = sum_runs(None)
        self._moments = (
            compute_moments(weight * is_failed),
            compute_moments(weight * (1 - is_failed)),
        )
        mtbf = sum_runs(weight * seconds) / np.maximum(self._moments[0].size, 0.5)
        self.effect = runs.design.estimate_effect(
            seconds - mtbf[group] * is_failed, weight, group, rows=rows, group_count=pair_count
        )

    def estimate_interval(self, alpha: float | Floats) -> Interval:
        return estimate_mtbf(*self._moments, self.effect, alpha)
