"""Select the episodes that a metric can use, and compute each run's terms in its estimate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from robotally.analyses.compare.metrics import MTBF, Metric
from robotally.analyses.items.inputs import (
    HAS_TAKEN_PLACE,
    NO_ITEM_LOADED,
    count_successes_as_items,
    select_labelled,
    select_timed,
)
from robotally.analyses.items.timeline import Timeline, TimelineAudit
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.analyses.throughput.runs import STATED_TIMER, TIMER, select_scorable
from robotally.analyses.validation import require_fields
from robotally.core.diagnostics import Diagnostic, ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import format_command, format_option_name
from robotally.episodes.batch import Bools, Floats
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_SUCCESS
from robotally.stats.groups import sum_by_group
from robotally.stats.sequential_comparison import build_run_terms
from robotally.stats.stratified import RatioTerms
from robotally.stats.survival import Curves

VALUE = "_metric"  # the value of a motion metric or of a column; null where it does not count
# PhAIL's time limit applies to runs of several items that state none.
RUN_TIME_LIMIT = pl.coalesce(STATED_TIMER, pl.when(pl.col("items_total") > 1).then(TIMER))

_NO_COUNT = ExclusionReason("no_count", "with no count")


@dataclass(frozen=True)
class Observations:
    """Each run's terms in a ratio of sums. Time to success is estimated as 1 - RMST / horizon."""

    terms: RatioTerms
    is_usable: Bools
    sign: int  # an estimated difference times this is A's advantage
    horizon: float | None = None
    is_single_goal: bool = False
    audit: TimelineAudit | None = None

    def convert_scores(self, estimate: Floats) -> Floats:
        """Convert estimates to the metric's unit."""
        return estimate if self.horizon is None else self.horizon * (1 - estimate)

    def convert_difference(self, estimate: Floats, low: Floats, high: Floats) -> tuple[Floats, ...]:
        """Convert a difference and its limits to the metric's unit."""
        if self.horizon is None:
            return estimate, low, high
        return tuple(0 - self.horizon * values for values in (estimate, high, low))


def select_measurable(
    episodes: Episodes,
    metric: Metric,
    analysis_rate: float | None = None,
    per_run: bool = False,
    align_ends: bool | None = None,
) -> tuple[Episodes, Mapping[str, Any]]:
    """Return the episodes that have what `metric` needs, and the JSON record of any measurement.

    With `per_run`, time to success is that of the whole run, and needs no item events.
    """
    purpose = f"comparing {metric.noun}"
    if metric.source == "column":
        table = episodes.table.with_columns(episodes.get_numeric_column(metric.name).alias(VALUE))
        reason = ExclusionReason("no_value", f"with no {metric.name}")
        return replace(episodes, table=table).filter_rows(pl.col(VALUE).is_not_null(), reason), {}
    if metric.name in ("completion", "uph", MTBF):
        return _select_counted(episodes, metric.name != "completion", purpose), {}
    if metric.name == "time_to_success" and not per_run:
        return select_timed(episodes, purpose), {}
    episodes = select_labelled(episodes, purpose)
    if metric.name == "success":
        return episodes, {}
    from robotally.kinematics.measure import measure_episodes

    name = "duration_s" if metric.name == "time_to_success" else metric.name
    measurement = measure_episodes(
        episodes,
        [name],
        analysis_rate=analysis_rate,
        align_ends=align_ends if metric.source == "motion" else False,
    )
    table = measurement.table.with_columns(pl.when(IS_SUCCESS).then(name).alias(VALUE))
    if metric.name == "time_to_success":
        require_fields(replace(episodes, table=table.filter(IS_SUCCESS)), [name], purpose)
    elif not table[name].count():
        raise InputError(
            f"No episode has the signals that {metric.noun} is measured from.",
            f"{format_command('check')} shows what was read, and {format_option_name('map')} names "
            "other columns.",
            code="metric_not_measurable",
        )
    diagnostics = [*measurement.diagnostics, *episodes.diagnostics]
    return replace(episodes, table=table, diagnostics=diagnostics), measurement.method


def observe_runs(
    episodes: Episodes,
    runs: StratifiedRuns,
    metric: Metric,
    horizon: float | None = None,
    as_published: bool = False,
) -> Observations:
    """`episodes` come from `select_measurable`, and `runs` from their table."""
    cell = runs.cell_of_run
    if metric.name == "time_to_success":
        timeline = Timeline.from_runs(runs, episodes)
        attempts = timeline.build_attempts(as_published)
        horizon = timeline.resolve_horizon(horizon, as_published)
        curves = Curves(attempts, cell)
        attempt_share = (sum_by_group(cell) / curves.attempt_count)[cell]
        terms = RatioTerms.from_arrays(curves.compute_pseudo_values(horizon), worst_x=attempt_share)
        is_annotated = timeline.unannotated_count[cell] == 0
        audit = timeline.audit_events(attempts, horizon)
        return Observations(terms, is_annotated, 1, horizon, timeline.is_single_goal, audit)
    terms = build_terms(runs, metric)
    is_usable = np.isfinite(terms.y)
    if metric.name == "uph":
        is_usable = sum_by_group(cell, terms.x)[cell] > 0
    elif metric.scale == "log":
        is_usable &= sum_by_group(cell, terms.y > 0)[cell] > 0
    return Observations(terms, is_usable, metric.sign)


def build_terms(runs: StratifiedRuns, metric: Metric, horizon: float | None = None) -> RatioTerms:
    """Return each run's terms. Time to success is that of the whole run, up to `horizon`."""
    if metric.source != "outcome":
        return RatioTerms.from_arrays(runs.get_values(VALUE))
    if metric.name == "success":
        return RatioTerms.from_arrays(runs.get_values(IS_SUCCESS))
    longest = pl.col("duration_s").max().over("_cell").fill_null(0)
    time_limit = pl.coalesce(RUN_TIME_LIMIT, longest) if horizon is None else pl.lit(horizon)
    columns = (IS_SUCCESS, pl.col("items_moved"), pl.col("items_total"), pl.col("duration_s"))
    success, moved, loaded, seconds = map(runs.get_values, columns)
    return build_run_terms(
        metric.name, success, moved, loaded, seconds, runs.get_values(time_limit), success
    )


def _select_counted(episodes: Episodes, needs_duration: bool, purpose: str) -> Episodes:
    if not (episodes.table["items_total"].count() or episodes.table["items_moved"].count()):
        episodes = count_successes_as_items(select_labelled(episodes, purpose))
        message = "There are no item counts, so each episode is one item, moved if it succeeded."
        diagnostic = Diagnostic("episodes_as_items", message)
        episodes = replace(episodes, diagnostics=[diagnostic, *episodes.diagnostics])
    if needs_duration:
        return select_scorable(episodes)
    if episodes.table["items_moved"].count():
        has_count = pl.col("items_moved").is_not_null()
        episodes = episodes.filter_rows(HAS_TAKEN_PLACE | has_count, _NO_COUNT)
    require_fields(episodes, ["items_total", "items_moved"], purpose)
    return episodes.filter_rows(pl.col("items_total") > 0, NO_ITEM_LOADED)
