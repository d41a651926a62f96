"""The estimate of `trend`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from robotally.analyses.compare.metrics import Metric, resolve_metric
from robotally.analyses.compare.observations import (
    VALUE,
    Observations,
    observe_runs,
    select_measurable,
)
from robotally.analyses.design import DesignSummary, InferenceDesign
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys, group_rows
from robotally.analyses.requirements import MissingInput
from robotally.analyses.stratified_runs import CLASS_FIELDS, StratifiedRuns
from robotally.analyses.trend.axis import SWEEP, Axis, detect_axis, place_on_axis
from robotally.analyses.trend.points import POINT, assign_points
from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.episodes.batch import Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import INDEX, IS_SUCCESS, KEY, SOURCE
from robotally.stats.groups import get_group_values
from robotally.stats.stratified import Scale, StratifiedEstimate, combine_strata
from robotally.stats.trend import Series, estimate_slope, find_change_points, interpolate_crossing

ALPHA = 0.05

_NOT_SUCCESSFUL = ExclusionReason("not_successful", "that did not succeed or were not measured")
_NOT_SHARED = ExclusionReason("task_not_shared", "of tasks or policies that lack a point")
_SLOPE_COLUMNS = ("slope", "slope_low", "slope_high", "p", "half_x", "half_x_low", "half_x_high")
_CHANGE_COLUMNS = ("x", "difference", "difference_low", "difference_high", "p")


@dataclass(frozen=True, kw_only=True)
class TrendEstimate(Estimate):
    """A score at each point of each series. In the frames, x is numeric also for dates."""

    points: ResultTable
    slopes: ResultTable
    change_points: ResultTable
    axis: Axis
    metric: Metric
    design: DesignSummary
    measurement_method: Mapping[str, Any]

    @property
    def has_significant_change(self) -> bool:
        return self.slopes.frame["significant"].any() or not self.change_points.frame.is_empty()

    @property
    def result_tables(self) -> dict[str, ResultTable]:
        """The tables, with dates as ISO 8601 text."""
        tables = super().result_tables
        for name in ("points", "change_points") if self.axis.is_date else ():
            frame, keys = tables[name]
            tables[name] = ResultTable(frame.with_columns(x=format_dates(frame["x"])), keys)
        return tables


def require_axis(episodes: Episodes) -> MissingInput | None:
    """There is a training step, a strength, a date or a run order."""
    if detect_axis(episodes):
        return None
    option = format_options(over=Placeholder("FIELD"))
    return MissingInput("axis", f"a training step, strength, date or run order: {option}")


def format_dates(days: pl.Series) -> pl.Series:
    """Format days since 1970, with the time of day only if some value has one."""
    times = (days * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    return times.dt.strftime("%F" if (days % 1 == 0).all() else "%FT%T")


def estimate_trend(
    episodes: Episodes,
    *,
    over: str | None = None,
    metric: str | None = None,
    lower_is_better: bool = False,
    horizon: float | None = None,
    analysis_rate: float | None = None,
    by: str | Sequence[str] = (),
) -> TrendEstimate:
    """Estimate `metric` along the axis `over`, with equal weights on a fixed set of classes."""
    table = episodes.table
    if metric is None and (table["items_total"] > 1).any() and not table["duration_s"].null_count():
        metric = "uph"
    chosen = resolve_metric(metric, episodes, lower_is_better)
    episodes, by_keys = add_group_keys(episodes, by, "policy", "serving")
    episodes, method = select_measurable(episodes, chosen, analysis_rate)
    if chosen.source == "motion":
        episodes = episodes.filter_rows(IS_SUCCESS & pl.col(VALUE).is_not_null(), _NOT_SUCCESSFUL)
    episodes, axis = place_on_axis(episodes, over)
    by_keys = [key for key in by_keys if key != "condition" or axis.kind != "sweep"]
    series_keys = [*by_keys, "policy", "serving", SWEEP]
    episodes, runs, observations = _observe_points(episodes, series_keys, chosen, horizon)

    # A system of `runs` is one point of one series.
    scale: Scale = "plain" if chosen.scale == "log" else chosen.scale
    cell, point_of_cell = runs.cell_of_run, runs.system_of_cell
    cells = observations.terms.estimate_cells(cell, scale)[0]
    means = combine_strata(cells, point_of_cell, scale)
    scores = observations.terms.compute_pseudo_values(cell, scale)
    design = InferenceDesign.from_table(runs.table, group_rows(runs.table, CLASS_FIELDS)[1], cell)
    effect = design.estimate_mean_effect(
        lambda: scores, np.arange(len(point_of_cell)), point_of_cell
    )
    low, high = means.compute_limits(scale, effect.compute_critical_value(means.df))
    points = runs.systems.select(*series_keys, x=POINT).with_columns(
        score=observations.convert_scores(means.estimate),
        score_low=np.minimum(*map(observations.convert_scores, (low, high))),
        score_high=np.maximum(*map(observations.convert_scores, (low, high))),
        episodes=means.run_count.astype(np.int64),
        tasks=means.stratum_count.astype(np.int64),
    )
    groups, series_of_point = group_rows(points, series_keys)
    tester = _SeriesTester(runs, design, scores, means, points, axis, observations)
    # Each series has a test of its slope and a search for change points.
    alpha = ALPHA / (2 * groups.height)
    slope_rows, change_rows = [], []
    for index in range(groups.height):
        slope_row, changes = tester.test_series(
            np.flatnonzero(series_of_point == index), alpha, chosen
        )
        slope_rows.append(slope_row)
        change_rows += [(index, *row) for row in changes]
    slopes = pl.DataFrame(slope_rows, dict.fromkeys(_SLOPE_COLUMNS, pl.Float64), orient="row")
    schema = {"_series": pl.Int64, **dict.fromkeys(_CHANGE_COLUMNS, pl.Float64)}
    change_points = pl.DataFrame(change_rows, schema, orient="row")
    adjusted_p = (pl.col("p") * ALPHA / alpha).clip(upper_bound=1)
    slopes = groups.hstack(slopes.with_columns(adjusted_p, significant=adjusted_p <= ALPHA))
    change_points = groups[change_points["_series"]].hstack(
        change_points.drop("_series").with_columns(adjusted_p)
    )
    points = points.with_columns(_series=series_of_point).sort("_series", "x").drop("_series")
    keys = [*by_keys, "policy", "serving", "sweep"]
    series_of_run = series_of_point[runs.system_of_run]
    return TrendEstimate(
        episodes=replace(
            episodes, table=episodes.table.unique([SOURCE, INDEX], maintain_order=True)
        ),
        points=ResultTable(points.rename({SWEEP: "sweep"}), [*keys, "x"]),
        slopes=ResultTable(slopes.rename({SWEEP: "sweep"}).fill_nan(None), keys),
        change_points=ResultTable(
            change_points.rename({SWEEP: "sweep"}).fill_nan(None), [*keys, "x"]
        ),
        axis=axis,
        metric=chosen,
        design=design.summarize_means(
            lambda: scores, get_group_values(cell, series_of_run)
        )._replace(conditional_on=(), heterogeneous=(), max_design_effect=None),
        measurement_method=method,
    )


def _observe_points(
    episodes: Episodes, series_keys: Sequence[str], metric: Metric, horizon: float | None
) -> tuple[Episodes, StratifiedRuns, Observations]:
    split_keys = [key for key in series_keys if key not in ("policy", "serving")]
    while True:
        table = episodes.table
        series, stratum = (group_rows(table, keys)[1] for keys in (series_keys, CLASS_FIELDS))
        episodes = replace(
            episodes, table=table.with_columns(assign_points(table, series, stratum))
        )
        episodes = episodes.filter_rows(pl.col(POINT).is_not_null(), _NOT_SHARED)
        if not len(episodes):
            raise InputError(
                "No policy ran the same task at two or more values of the axis.",
                "A trend needs a fixed set of tasks; name another axis, or add the other results.",
                code="no_shared_task",
            )
        runs = StratifiedRuns.from_table(episodes.table, [*split_keys, POINT])
        observations = observe_runs(episodes, runs, metric, horizon)
        if observations.is_usable.all():
            return episodes, runs, observations
        usable_keys = runs.table[KEY].filter(observations.is_usable).implode()
        episodes = episodes.filter_rows(pl.col(KEY).is_in(usable_keys), _NOT_SUCCESSFUL)


@dataclass(frozen=True)
class _SeriesTester:
    runs: StratifiedRuns
    design: InferenceDesign
    scores: Floats  # of each run
    means: StratifiedEstimate  # of each point
    points: pl.DataFrame
    axis: Axis
    observations: Observations

    def test_series(
        self, indices: Ints, alpha: float, metric: Metric
    ) -> tuple[list[float], list[list[float]]]:
        """Return the slope row and the change rows of the points `indices`, in order of x."""
        points, means = self.points[indices], self.means[indices]
        x = points["x"].to_numpy()
        rows = np.flatnonzero(np.isin(self.runs.system_of_run, indices))
        series = Series(
            x,
            means.estimate,
            means.variance,
            means.effective_size,
            resolution=float(np.ptp(self.scores[rows])) if metric.scale in ("share", "rate") else 0,
            has_random_levels=self.axis.kind != "sweep",
            estimate_effect=partial(self._estimate_effect, indices, rows),
        )

        def convert_contrast(value: float, low: float, high: float, p: float) -> list[float]:
            limits = self.observations.convert_difference(*map(np.asarray, (value, low, high)))
            return [*map(float, limits), p]

        half_x = [np.nan] * 3
        can_halve = metric.higher_is_better and metric.scale in ("share", "rate")
        if can_halve and self.axis.kind in ("sweep", "other") and points["score"][0] > 0:
            score, low, high = (points[n].to_numpy() for n in ("score", "score_low", "score_high"))
            curves = [(score, score[0]), (low, high[0]), (high, low[0])]
            half_x = [interpolate_crossing(x, curve, start / 2) for curve, start in curves]
        changes = [
            [x[change.position], *convert_contrast(*change.difference[:3], change.p)]
            for change in find_change_points(series, alpha)
        ]
        return [*convert_contrast(*estimate_slope(series)), *half_x], changes

    def _estimate_effect(
        self, indices: Ints, rows: Ints, weights: Floats, fitted: Floats
    ) -> tuple[float, float]:
        if not self.design.factors:
            return 1.0, np.inf
        point = np.searchsorted(indices, self.runs.system_of_run[rows])
        rows, point = rows[weights[point] != 0], point[weights[point] != 0]
        cell = self.runs.cell_of_run
        run_weight = weights[point] / np.bincount(cell)[cell[rows]]
        group = np.zeros(len(rows), np.int64)
        residuals = self.scores[rows] - fitted[point]
        effect = self.design.estimate_effect(residuals, run_weight, group, rows=rows, group_count=1)
        return float(effect.ratio[0]), float(effect.df[0])
