"""The estimate of `plan`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import polars as pl

from robotally.analyses.compare.estimation import estimate_comparison
from robotally.analyses.compare.metrics import (
    MTBF,
    Metric,
    parse_margin,
    resolve_metric,
    split_wins_suffix,
)
from robotally.analyses.compare.observations import select_measurable
from robotally.analyses.compare.options import DEFAULT_ALPHA, select_compared, validate_alpha
from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.grouping import add_group_keys
from robotally.analyses.items.inputs import is_single_goal, validate_seconds
from robotally.analyses.plan import budgets
from robotally.analyses.plan.pilots import (
    PairSelection,
    PilotSample,
    create_rate_sample,
    iter_samples,
    select_pairs,
)
from robotally.analyses.plan.power_study import PowerStudyEstimate, estimate_power
from robotally.analyses.stratified_runs import parse_policy_names
from robotally.core.errors import InputError
from robotally.core.options import format_option_name, format_options
from robotally.core.progress import track_progress
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.stats.sample_size import Target
from robotally.stats.sequential import SCORE_KIND_BY_METRIC
from robotally.stats.sequential_comparison import SEQUENTIAL_METRICS

_DESIGNS = ("fixed", "sequential")
_MAX_RATE_COUNT = 12


class SkippedPlan(NamedTuple):
    """A metric and design that the pilot does not support."""

    metric: Metric
    design: str
    error: InputError


@dataclass(frozen=True, kw_only=True)
class PlanEstimate(Estimate):
    """Study sizes in `plan` or, for a given robot time, detectable differences in `budget`."""

    plan: ResultTable | None = None
    budget: ResultTable | None = None
    elimination: ResultTable | None = None  # for three or more rates
    metrics: Sequence[Metric]
    by_keys: Sequence[str] = ()
    target: Target  # with the family-wise alpha
    family_size: int = 1
    time: budgets.RunTime
    hours: float | None
    selection: PairSelection | None = None  # None if the plan starts from rates
    skipped: list[SkippedPlan] = field(default_factory=list)

    @property
    def pair_target(self) -> Target:
        """The target of each comparison."""
        return self.target._replace(alpha=self.target.alpha / self.family_size)


def estimate_plan(
    episodes: Episodes | None = None,
    *,
    rates: str | Sequence[float | str] = (),
    policies: str | Sequence[str] = (),
    metric: str | None = None,
    lower_is_better: bool = False,
    not_worse_by: float | str | None = None,
    hours: float | None = None,
    power: float = 0.8,
    alpha: float | None = None,
    run_seconds: float | None = None,
    reset_seconds: float = 0.0,
    sizes: str | Sequence[int] = (),
    trials: int | None = None,
    draws: int | None = None,
    horizon: float | None = None,
    as_published: bool = False,
    by: str | Sequence[str] = (),
) -> PlanEstimate | PowerStudyEstimate:
    """See `robotally.plan`."""
    is_study, is_gate = (
        bool(len(sizes)) or (trials, draws) != (None, None),
        not_worse_by is not None,
    )
    example = format_options(rates=[0.5, 0.7])
    if (episodes is None) != bool(len(rates)):
        cause = "A plan starts either from pilot runs or from success rates."
        raise InputError(cause, f"Give a path, or else {example}.", code="invalid_plan_source")
    if episodes is None and (
        is_study or policies or by or resolve_metric(metric).name != "success"
    ):
        options = format_list(map(format_option_name, ["sizes", "policies", "by", "metric"]))
        raise InputError(f"{options} need pilot runs, not success rates.", code="pilot_required")
    if is_gate and hours is not None:
        options = format_list(map(format_option_name, ["hours", "not_worse_by"]))
        raise InputError(f"{options} cannot be combined.", code="conflicting_options")
    names: list[str] = []
    by_keys: list[str] = []
    if episodes is not None:
        episodes, names = select_compared(episodes, parse_policy_names(policies), is_gate)
        episodes, by_keys = add_group_keys(episodes, by, "policy", "serving")
        if is_study and (metric or is_gate or hours or alpha not in (None, DEFAULT_ALPHA)):
            options = format_list(
                map(format_option_name, ["metric", "alpha", "hours", "not_worse_by"])
            )
            cause = "The power study has its own four tests, each at 5%."
            raise InputError(cause, f"Omit {options}.", code="conflicting_options")
        if is_study:
            return estimate_power(
                episodes, names, by_keys, sizes, trials, draws, horizon, as_published
            )

    _validate_numbers(power, run_seconds, reset_seconds, hours)
    name, counts_wins = split_wins_suffix(metric)
    metrics = [resolve_metric(name, episodes, lower_is_better)]
    is_supported = metrics[0].source != "motion" and metrics[0].name != MTBF
    if not is_supported or (counts_wins and (is_gate or hours)):
        remedy = f"Name a numeric column, or one of {format_list(SEQUENTIAL_METRICS, 10)}."
        raise InputError(
            f"This study cannot be planned on {metric}.", remedy, code="unplannable_metric"
        )
    margin = None if not_worse_by is None else parse_margin(not_worse_by, metrics[0])
    estimate = PlanEstimate(
        episodes=Episodes(pl.DataFrame()) if episodes is None else episodes,
        metrics=metrics,
        by_keys=by_keys,
        target=Target(validate_alpha(alpha), power, margin),
        time=budgets.RunTime(run_seconds, reset_seconds),
        hours=hours,
    )
    if episodes is None:
        return _plan_from_rates(estimate, _parse_rates(rates, hours is not None, is_gate))
    if name is None and not is_gate and metrics[0].source == "outcome":
        defaults = (
            ["success", "time_to_success"] if is_single_goal(episodes) else SCORE_KIND_BY_METRIC
        )
        estimate = replace(estimate, metrics=[resolve_metric(default) for default in defaults])
    pilot = estimate_comparison(
        episodes,
        policies=names,
        metric=None
        if name == "time_to_success" and episodes.events.is_empty()
        else metrics[0].name,
        lower_is_better=lower_is_better and metrics[0].source == "column",
        sequential=False,
        horizon=horizon,
        by=by,
    )
    selection, split_count = select_pairs(pilot, is_gate), int(pilot.runs.split_of_system[-1]) + 1
    # The family of the `compare` that follows. A gate needs no correction.
    family_size = 1 if is_gate else pilot.pairs.height if names or hours else split_count
    estimate = replace(estimate, selection=selection, family_size=family_size)
    designs = ["fixed"] if hours else ["sequential"] if counts_wins else _DESIGNS
    jobs = _iter_jobs(estimate, selection.pairs, designs, horizon, as_published)
    if hours:
        return _plan_pilot_hours(estimate, jobs, pilot.runs.table, hours)
    rows = [
        budgets.plan_size(
            sample, job_metric, design, counts_wins, estimate.pair_target, estimate.time
        )
        for job_metric, design, samples in jobs
        for sample in samples
    ]
    _require_any_plan(rows, estimate)
    table = pl.DataFrame(rows, {**selection.pairs.select(by_keys).schema, **budgets.PLAN_SCHEMA})
    table = table.sort("_pair", "mean_pairs", nulls_last=True, maintain_order=True).drop("_pair")
    return replace(estimate, plan=ResultTable(table, [*by_keys, "a", "b", "metric", "design"]))


def _iter_jobs(
    estimate: PlanEstimate,
    pairs: pl.DataFrame,
    designs: Sequence[str],
    horizon: float | None,
    as_published: bool,
) -> Iterator[tuple[Metric, str, list[PilotSample]]]:
    """Yield the samples for each metric and design; append the others to `estimate.skipped`."""
    with track_progress("Simulating", len(estimate.metrics) * len(designs)) as advance:
        for metric in estimate.metrics:
            for design in designs:
                is_sequential = design == "sequential"
                try:
                    episodes, _ = select_measurable(
                        estimate.episodes, metric, per_run=is_sequential
                    )
                except InputError as error:
                    estimate.skipped.append(SkippedPlan(metric, design, error))
                else:
                    samples = iter_samples(
                        episodes,
                        pairs,
                        estimate.by_keys,
                        metric,
                        is_sequential,
                        horizon,
                        as_published,
                    )
                    yield metric, design, list(samples)
                advance(1)


def _plan_from_rates(estimate: PlanEstimate, rates: Sequence[float]) -> PlanEstimate:
    if hours := estimate.hours:
        policy_count = max(len(rates), 2)
        estimate = replace(estimate, family_size=math.comb(policy_count, 2))
        run_hours = [estimate.time.compute_hours(math.nan)] * policy_count
        run_count = budgets.count_affordable_runs(hours, run_hours, 2)
        difference = budgets.find_rate_resolution(rates, run_count, estimate.pair_target)
        return _add_budget(estimate, [(estimate.metrics[0], difference)], run_hours, run_count)
    if len(rates) > 2:  # the two best are the hardest to separate
        rates = sorted(rates, reverse=True)
        estimate = replace(estimate, family_size=math.comb(len(rates), 2))
    sample, metric = create_rate_sample(rates[0], rates[:2][-1]), estimate.metrics[0]
    rows = [
        budgets.plan_size(sample, metric, d, False, estimate.pair_target, estimate.time)
        for d in _DESIGNS
    ]
    table = pl.DataFrame(rows, budgets.PLAN_SCHEMA).drop("_pair")
    if len(rates) > 2:
        budget = table.filter(design="sequential")["pairs"][0]
        rules = budgets.simulate_stopping_rules(rates, budget, estimate.target.alpha, estimate.time)
        estimate = replace(estimate, elimination=ResultTable(rules, ["rule"]))
    return replace(estimate, plan=ResultTable(table, ["a", "b", "metric", "design"]))


def _plan_pilot_hours(
    estimate: PlanEstimate,
    jobs: Iterator[tuple[Metric, str, list[PilotSample]]],
    runs: pl.DataFrame,
    hours: float,
) -> PlanEstimate:
    """Give every policy of every split the same number of runs, with classes in turn."""
    keys = [*estimate.by_keys, "policy", "serving"]
    cells = runs.group_by(*keys, "_cell", maintain_order=True).agg(pl.mean("duration_s"))
    systems = cells.group_by(keys, maintain_order=True).agg(
        pl.mean("duration_s").fill_null(math.nan)
    )
    run_hours = [estimate.time.compute_hours(seconds) for seconds in systems["duration_s"]]
    samples_by_metric = [(metric, samples) for metric, _, samples in jobs if samples]
    _require_any_plan(samples_by_metric, estimate)
    cycle_length = max(
        s.terms.pilot.cycle_length for _, samples in samples_by_metric for s in samples
    )
    run_count = budgets.count_affordable_runs(hours, run_hours, 2 * cycle_length)
    run_count -= run_count % cycle_length
    differences = [
        (metric, budgets.find_pilot_resolution(samples, run_count, estimate.pair_target))
        for metric, samples in samples_by_metric
    ]
    return _add_budget(estimate, differences, run_hours, run_count)


def _add_budget(
    estimate: PlanEstimate,
    differences: Sequence[tuple[Metric, float]],
    run_hours: Sequence[float],
    run_count: int,
) -> PlanEstimate:
    rows = [(metric.name, metric.unit, difference) for metric, difference in differences]
    table = pl.DataFrame(
        rows, ["metric", "unit", "detectable_difference"], orient="row"
    ).with_columns(
        policies=len(run_hours),
        runs_per_policy=run_count,
        runs=run_count * len(run_hours),
        robot_hours=run_count * sum(run_hours),
        power=estimate.target.power,
    )
    return replace(estimate, budget=ResultTable(table, ["metric"]))


def _require_any_plan(plans: Sequence[object], estimate: PlanEstimate) -> None:
    if not plans:
        causes = " ".join(dict.fromkeys(str(skipped.error) for skipped in estimate.skipped))
        raise InputError("These runs support no plan.", causes, code="no_plan")


def _validate_numbers(
    power: float, run_seconds: float | None, reset_seconds: float, hours: float | None
) -> None:
    for name, value, is_valid, expected in [
        ("power", power, 0.5 <= power <= 0.99, "from 0.5 to 0.99"),
        ("reset_seconds", reset_seconds, 0 <= reset_seconds < math.inf, "0 or more"),
        ("hours", hours, hours is None or 0 < hours <= 1e6, "above 0 and at most 1,000,000"),
    ]:
        if not is_valid:
            cause = f"{format_option_name(name)} must be {expected}, got {value:g}."
            raise InputError(cause, code=f"invalid_{name}")
    if run_seconds is not None:
        validate_seconds("run_seconds", run_seconds)


def _parse_rates(rates: str | Sequence[float | str], has_hours: bool, is_gate: bool) -> list[float]:
    """A gate takes one or two rates, a time budget one or more, and a plan two or more."""
    text = " ".join(map(str, [rates] if isinstance(rates, str) else rates))
    try:
        words = text.replace(",", " ").split()
        values = [float(word[:-1]) / 100 if word.endswith("%") else float(word) for word in words]
    except ValueError:
        values = []
    min_count, max_count = 1 if has_hours or is_gate else 2, 2 if is_gate else _MAX_RATE_COUNT
    if not (min_count <= len(values) <= max_count and all(0 <= value <= 1 for value in values)):
        option = format_option_name("rates")
        cause = f"{option} must be {min_count} to {max_count} success rates, got {text[:80]}."
        raise InputError(cause, "Give 0.5 0.7, or 50% 70%.", code="invalid_rates")
    if not (has_hours or is_gate) and len({round(value, 4) for value in sorted(values)[-2:]}) == 1:
        remedy = "Give the smallest difference that matters."
        raise InputError("The two highest rates are equal.", remedy, code="equal_rates")
    return values
