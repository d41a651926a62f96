"""Reliability, Speed, RMST and human-relative throughput, for any grouping of cells."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from robotally.analyses.items.timeline import Timeline
from robotally.episodes.batch import Floats, Ints
from robotally.stats.clusters import DesignEffect
from robotally.stats.groups import sum_by_group
from robotally.stats.stratified import RatioTerms, StratifiedEstimate, combine_strata
from robotally.stats.survival import Curves, compute_median_times
from robotally.stats.throughput import CellMix, Interval, RatioCells, estimate_completion


class ItemScorer:
    """The per-item statistics of each cell.

    Args:
        timeline: The events.
        curves: The curve of each cell.
        compute_height_scores: Returns the pseudo-values of `curves`.
        item_limit: The seconds within which an item qualifies.
        horizon: The seconds up to which RMST counts.
        reference_cell: For each cell, the reference policy's cell of the same class, or -1.
    """

    def __init__(
        self,
        timeline: Timeline,
        curves: Curves,
        compute_height_scores: Callable[[], Floats],
        item_limit: float,
        horizon: float,
        reference_cell: Ints,
    ) -> None:
        cell = timeline.runs.cell_of_run
        self._design, self._curves = timeline.runs.design, curves
        self._horizon, self._reference_cell = horizon, reference_cell
        self._compute_height_scores = compute_height_scores
        loaded = timeline.runs.get_values("items_total")
        run, seconds = timeline.compute_item_times()
        run, seconds = run[seconds <= item_limit], seconds[seconds <= item_limit]
        count = np.bincount(run, minlength=len(cell))
        qualifying = RatioTerms.from_arrays(np.minimum(count, loaded), loaded, loaded, loaded)
        self._qualifying = RatioCells(qualifying, cell, "share")
        speed = RatioTerms.from_arrays(60 * count, np.bincount(run, seconds, len(count)))
        speeds = speed.estimate_cells(cell, "plain")[0]
        self._speeds = replace(speeds, run_count=sum_by_group(cell, count > 0))
        self._compute_speed_scores = partial(speed.compute_pseudo_values, cell, "plain")
        self._heights = curves.build_cell_estimates(*curves.compute_mean_height(horizon))

    @np.errstate(divide="ignore", invalid="ignore")
    def compute_scores(self, cells: Ints, group: Ints) -> pl.DataFrame:
        """Return a row for each group: the mean of its `cells`. `group` holds dense codes."""
        estimate_effect = partial(self._design.estimate_mean_effect, cells=cells, group=group)
        height = combine_strata(self._curves.correct_variance(self._heights)[cells], group, "share")
        height_effect = estimate_effect(self._compute_height_scores)
        low, high = height.compute_limits("share", height_effect.compute_critical_value(height.df))
        speed = combine_strata(self._speeds[cells].apply_jackknife_factor(), group, "plain")
        intervals = {
            "reliability": estimate_completion(
                self._qualifying,
                CellMix.create_equal(cells, group),
                estimate_effect(self._qualifying.compute_pseudo_values),
            ),
            "speed_per_min": _build_log_interval(
                speed.estimate,
                speed.variance,
                speed.df,
                estimate_effect(self._compute_speed_scores),
            ),
            "rmst_s": Interval(*(self._horizon * (1 - h) for h in (height.estimate, high, low))),
            "hrt": self._estimate_relative_throughput(cells, group, height, height_effect),
        }
        columns = {
            name + suffix: values
            for name, interval in intervals.items()
            for suffix, values in zip(("", "_low", "_high"), interval, strict=True)
        }
        variance = np.bincount(group, self._heights.squares[cells]) * height_effect.ratio
        error = self._horizon * np.sqrt(variance) / height.stratum_count
        columns["rmst_s_se"] = np.where(height.run_count > 1, error, np.nan)
        columns["median_s"] = self._compute_medians(cells, group, height.stratum_count)
        return pl.DataFrame(columns).fill_nan(None)

    def _compute_medians(self, cells: Ints, group: Ints, class_count: Floats) -> Floats:
        curves, group_of_cell = self._curves, np.full(len(self._reference_cell), -1)
        group_of_cell[cells] = group
        is_used = (group_of_cell[curves.cell] >= 0) & (curves.seconds <= self._horizon)
        group = group_of_cell[curves.cell[is_used]]
        mass = curves.mass[is_used] / class_count[group]
        return compute_median_times(curves.seconds[is_used], mass, group, len(class_count))

    def _estimate_relative_throughput(
        self, cells: Ints, group: Ints, height: StratifiedEstimate, effect: DesignEffect
    ) -> Interval:
        reference_cell = self._reference_cell[cells]
        own, reference = self._heights[cells], self._heights[reference_cell]
        time_share = 1 - own.estimate
        ratio = np.where(reference_cell >= 0, (1 - reference.estimate) / time_share, np.nan)
        # Each side's part of the ratio's variance, by the delta method.
        own = replace(own, estimate=ratio, squares=own.squares * (ratio / time_share) ** 2)
        reference = replace(reference, estimate=ratio, squares=reference.squares / time_share**2)
        own_part, reference_part = (
            combine_strata(side.apply_jackknife_factor(), group, "plain")
            for side in (own, reference)
        )
        # The last term is a pseudo-observation of weight 0.5 that differs by the whole ratio.
        variance = own_part.variance + reference_part.variance
        variance += (own_part.estimate / height.effective_size) ** 2 / 2
        is_reference = np.bincount(group, reference_cell == cells) > 0
        df = np.where(is_reference, np.nan, np.minimum(own_part.df, reference_part.df))
        return _build_log_interval(own_part.estimate, variance, df, effect)


def _build_log_interval(
    estimate: Floats, variance: Floats, df: Floats, effect: DesignEffect
) -> Interval:
    """Return Student's 95% interval on the log scale."""
    relative_variance = variance / estimate**2
    relative_variance = np.where(relative_variance > 1e-24, relative_variance, np.nan)
    factor = np.exp(effect.compute_critical_value(df) * np.sqrt(relative_variance))
    return Interval(estimate, estimate / factor, estimate * factor)
