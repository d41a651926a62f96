"""Time-to-success curves with confidence bands, on a grid that is small enough to chart."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import polars as pl

from robotally.analyses.design import InferenceDesign
from robotally.episodes.batch import Floats, Ints
from robotally.stats.stratified import CellEstimates, combine_strata
from robotally.stats.survival import Curves

# In 240ths of the horizon; finer at the start, where a fast policy's curve rises.
_GRID = np.concatenate([np.arange(30), np.arange(30, 241, 5)])


@dataclass(frozen=True)
class Bands:
    """Curves with pointwise 95% limits. `times` has shape (times,); the rest (times, groups)."""

    times: Floats
    share: Floats
    low: Floats
    high: Floats

    def compute_median_limits(self) -> dict[str, pl.Series]:
        """Return the times at which each band crosses 0.5, rounded outwards to the grid."""
        low = np.where(self.high < 0.5, self.times[:, None], 0).max(axis=0)
        high = np.where(self.low >= 0.5, self.times[:, None], np.inf).min(axis=0)
        has_band = ~np.isnan(self.low[0])
        return {
            "median_s_low": pl.Series(np.where(has_band, low, np.nan)),
            "median_s_high": pl.Series(np.where(has_band, high, np.nan)),
        }

    def build_table(self, labels: pl.DataFrame, curve: str) -> pl.DataFrame:
        """Return a row for each time and each row of `labels`, which has one row per group."""
        return labels[np.repeat(np.arange(labels.height), len(self.times))].with_columns(
            curve=pl.lit(curve),
            time_s=np.tile(self.times, labels.height),
            share=self.share.T.ravel(),
            share_low=self.low.T.ravel(),
            share_high=self.high.T.ravel(),
        )

    def find_crossing(self) -> tuple[int, float] | None:
        """Return which of two curves leads first and until when, if each leads beyond its band."""
        lead = self.share[:, 0] - self.share[:, 1]
        below, above = self.share - self.low, self.high - self.share
        is_ahead = lead > np.hypot(below[:, 0], above[:, 1])
        is_behind = -lead > np.hypot(above[:, 0], below[:, 1])
        if not (is_ahead.any() and is_behind.any()):
            return None
        first, second = sorted([int(is_ahead.argmax()), int(is_behind.argmax())])
        crossing = first + int(np.argmax(lead[first : second + 1] * lead[first] <= 0))
        return int(lead[first] < 0), float(self.times[crossing])


class CurveGrid:
    """Every cell's curve at each time of the grid."""

    def __init__(self, curves: Curves, horizon: float, design: InferenceDesign) -> None:
        self._times, self._design = _GRID * horizon / 240, design
        self._cell_count = len(curves.attempt_count)
        self.compute_scores = cache(partial(curves.compute_pseudo_values, horizon))
        heights = (curves.build_cell_estimates(*curves.compute_height(t)) for t in self._times)
        self._cells = CellEstimates.concatenate([curves.correct_variance(h) for h in heights])

    def compute_bands(self, cells: Ints, group: Ints) -> Bands:
        """Return the mean curve of each group's `cells`. All times get the RMST's design effect."""
        steps, group_count = np.arange(len(self._times))[:, None], int(group.max(initial=-1)) + 1
        selected = self._cells[(steps * self._cell_count + cells).ravel()]
        mean = combine_strata(selected, (steps * group_count + group).ravel(), "share")
        effect = self._design.estimate_mean_effect(self.compute_scores, cells, group)
        critical = np.tile(effect.compute_critical_value(mean.df[:group_count]), len(steps))
        arrays = mean.estimate, *mean.compute_limits("share", critical)
        share, low, high = (values.reshape(len(steps), group_count) for values in arrays)
        # A curve is non-decreasing, so a lower limit also holds later, and an upper one earlier.
        low, high = np.maximum.accumulate(low), np.minimum.accumulate(high[::-1])[::-1]
        return Bands(self._times, share, low, high)
