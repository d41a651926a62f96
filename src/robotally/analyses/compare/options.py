"""Validate the options of `compare`, and complete them from a station's plan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from robotally.analyses.compare.metrics import Metric, resolve_metric, split_wins_suffix
from robotally.analyses.grouping import get_field_name
from robotally.analyses.stratified_runs import StratifiedRuns, select_policies
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_command, format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.stats.noninferiority import FailOn, Margin
from robotally.stats.sequential import SCORE_KIND_BY_METRIC
from robotally.stats.sequential_comparison import RULE_VERSION

MAX_POLICY_COUNT = 1000
DEFAULT_ALPHA = 0.05
DEFAULT_MAX_PAIRS = 100


class StudyPlan(NamedTuple):
    """The test that a station's study was planned with."""

    metric: str
    max_pairs: int
    alpha: float
    rule_version: int


@dataclass(frozen=True)
class TestChoice:
    """The test that `compare` runs."""

    metric: Metric
    alpha: float
    max_pairs: int | None  # None for a fixed-size test
    counts_wins: bool
    plan: StudyPlan | None
    is_plan_rule: bool  # the plan's rule is replayed, possibly with another budget or level
    follows_plan: bool  # the test is exactly the planned one

    @property
    def rule_version(self) -> int:
        return self.plan.rule_version if self.plan and self.is_plan_rule else RULE_VERSION

    @property
    def reported_metric(self) -> Metric:
        """The metric that scores and differences refer to."""
        return self.metric.convert_to_wins() if self.counts_wins else self.metric


@dataclass(frozen=True)
class CompareSettings:
    """The resolved options of one comparison."""

    test: TestChoice
    names: Sequence[str]  # of the systems; empty if the user named none
    by_keys: Sequence[str]
    margin: Margin | None
    fail_on: FailOn
    class_weights: Mapping[str, float] | None  # by task
    horizon: float | None
    as_published: bool
    study_key_count: int


def validate_alpha(alpha: float | None) -> float:
    """Return `alpha` or its default. Reject a percentage or a confidence level."""
    alpha = DEFAULT_ALPHA if alpha is None else alpha
    if not 0 < alpha < 0.5:
        cause = f"{format_option_name('alpha')} must be between 0 and 0.5, got {alpha:g}."
        raise InputError(cause, "Give an error rate, such as 0.05.", code="invalid_alpha")
    return alpha


def choose_test(
    episodes: Episodes,
    metric_name: str | None,
    lower_is_better: bool,
    sequential: bool | None,
    max_pairs: int | None,
    alpha: float | None,
    is_split: bool,
) -> TestChoice:
    """Resolve the options. A station's study of two policies defaults to its planned test."""
    plan = _read_plan(episodes)
    name, counts_wins = split_wins_suffix(metric_name or (plan.metric if plan else None))
    metric = resolve_metric(name, episodes, lower_is_better)
    budget, is_plan_rule = DEFAULT_MAX_PAIRS, False
    if plan:
        planned_name, plan_counts_wins = split_wins_suffix(plan.metric)
        is_released_wins = (
            plan.rule_version == 1 and SCORE_KIND_BY_METRIC.get(plan.metric) == "wins"
        )
        is_plan_rule = (
            metric.name == planned_name
            and (is_released_wins or counts_wins == plan_counts_wins)
            and not is_split
            and episodes.table["policy"].n_unique() == 2
            and sequential is not False
        )
        counts_wins |= is_plan_rule and is_released_wins
        counts_wins &= bool(metric_name or is_plan_rule or sequential)
        if sequential := sequential or is_plan_rule:
            budget, alpha = plan.max_pairs, plan.alpha if alpha is None else alpha
    if not sequential and (max_pairs is not None or counts_wins):
        subject = f"The metric {metric_name}" if counts_wins else format_option_name("max_pairs")
        raise InputError(
            f"{subject} applies only to a sequential test.",
            f"Add {format_options(sequential=True)}.",
            code="sequential_required",
        )
    follows_plan = is_plan_rule and max_pairs in (None, budget)
    budget = budget if max_pairs is None else max_pairs
    return TestChoice(
        metric,
        validate_alpha(alpha),
        budget if sequential else None,
        counts_wins,
        plan,
        is_plan_rule,
        follows_plan,
    )


def select_compared(
    episodes: Episodes, requested: Sequence[str], is_gate: bool
) -> tuple[Episodes, list[str]]:
    """Return the episodes and the names of the `requested` systems. A gate tests the first."""
    example = format_options(policies=[Placeholder("NEW"), Placeholder("OLD")])
    if len(requested) == 1:
        cause = "A comparison needs two or more policies, got one."
        raise InputError(cause, f"Name them: {example}.", code="too_few_policies")
    if is_gate and not requested:
        cause = f"{format_option_name('not_worse_by')} needs to know which policy it tests."
        raise InputError(cause, f"Name it first: {example}.", code="gate_needs_policies")
    episodes, names = select_policies(episodes, requested)
    if is_gate and len(select_policies(episodes, requested[:1])[1]) > 1:
        raise InputError(
            f"{requested[0]} has several serving arrangements, and a gate tests one.",
            f"Name one of {format_list(map(repr, names))} first.",
            code="ambiguous_policy",
        )
    return episodes, names


def index_runs(episodes: Episodes, settings: CompareSettings) -> StratifiedRuns:
    """Index `episodes`. Raise an `InputError` unless some split has two systems."""
    noun, check = settings.test.metric.noun, f"{format_command('check')} shows what is missing."
    if not len(episodes):
        raise InputError(f"No run can be scored on {noun}.", check, code="no_scorable_runs")
    runs = StratifiedRuns.from_table(
        episodes.table, settings.by_keys, settings.names, settings.study_key_count
    )
    present = set(runs.names)
    if absent := [name for name in settings.names if name not in present]:
        cause = f"No run of {format_list(absent)} can be scored on {noun}."
        raise InputError(cause, check, code="no_scorable_runs")
    if len(present) < 2:
        raise InputError(
            f"There is only one policy to score, {runs.names[0]}.",
            "Add the runs of another, or name the column with "
            f"{format_options(map={'policy': Placeholder('COLUMN')})}.",
            code="too_few_policies",
        )
    if len(present) > MAX_POLICY_COUNT:
        raise InputError(
            f"There are {len(present):,} policies; the maximum is {MAX_POLICY_COUNT:,}.",
            f"Select some with {format_option_name('policies')} or {format_option_name('where')}.",
            code="too_many_policies",
        )
    if runs.split_of_system[-1] + 1 == runs.systems.height:
        cause = f"No two policies have the same {format_list(map(get_field_name, runs.by))}."
        raise InputError(cause, f"Omit {format_option_name('by')}.", code="no_shared_split")
    return runs


def _read_plan(episodes: Episodes) -> StudyPlan | None:
    """Return the plan that every episode carries. One with no rule version has version 1."""
    table = episodes.table
    if not {"planned_metric", "planned_max_pairs", "planned_alpha"} <= {*table.columns}:
        return None
    version = pl.col("planned_rule") if "planned_rule" in table.columns else pl.lit(1)
    plans = table.select(
        "planned_metric",
        pl.col("planned_max_pairs").cast(pl.Int64, strict=False),
        pl.col("planned_alpha").cast(pl.Float64, strict=False),
        version.cast(pl.Int64, strict=False).fill_null(1),
    ).unique()
    return StudyPlan(*plans.row(0)) if plans.height == 1 and None not in plans.row(0) else None
