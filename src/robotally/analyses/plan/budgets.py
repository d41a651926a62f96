"""The size of a study for a given power, and the difference that a given robot time detects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from robotally.analyses.compare.metrics import Metric
from robotally.analyses.plan.pilots import PilotSample, create_rate_sample
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.stats.elimination import simulate_studies
from robotally.stats.sample_size import (
    Target,
    find_detectable_difference,
    find_exact_budget,
    find_fixed_size,
    find_interval_budget,
)
from robotally.stats.sequential_comparison import WINS_SUFFIX, get_exact_kind

_MAX_SIMULATED_BLOCKS = 300
_MAX_SIMULATED_TESTS = 6000

PLAN_SCHEMA = {
    **dict.fromkeys(["a", "b", "metric", "design", "better"], pl.String),
    **dict.fromkeys(["pairs", "runs"], pl.Int64),
    **dict.fromkeys(["mean_pairs", "power", "robot_hours", "most_robot_hours"], pl.Float64),
    **dict.fromkeys(["simulated", "paired"], pl.Boolean),
    "design_effect": pl.Float64,
    "_pair": pl.Int64,
}


@dataclass(frozen=True)
class RunTime:
    """The robot time of one run, in seconds. Without `run_seconds`, the pilot's is used."""

    run_seconds: float | None
    reset_seconds: float

    def compute_hours(self, pilot_seconds: float) -> float:
        """Return the hours of one run and its reset; NaN if the run's duration is unknown."""
        return ((self.run_seconds or pilot_seconds) + self.reset_seconds) / 3600


def plan_size(
    sample: PilotSample,
    metric: Metric,
    design: str,
    counts_wins: bool,
    target: Target,
    time: RunTime,
) -> dict[str, Any]:
    """Return a row of the table `plan`. `design` is "fixed" or "sequential"."""
    pilot, labels = sample.terms.pilot, sample.labels
    if design == "fixed":
        effect, size = find_fixed_size(sample.terms, target)
    elif kind := get_exact_kind(metric.name, counts_wins, target.margin):
        effect, size = find_exact_budget(pilot, *sample.scores, kind, target)
    else:
        effect, size = find_interval_budget(sample.terms, target)
    row = {
        **labels,
        "metric": metric.name + WINS_SUFFIX * counts_wins,
        "design": design,
        "better": labels["a" if effect > 0 else "b"] if effect else None,
        "paired": pilot.is_paired,
        "design_effect": sample.design_effect,
    }
    if size is None:
        return row
    pair_count = math.ceil(size.pairs * sample.design_effect - 1e-9)
    mean_pair_count = size.mean_pairs * pair_count / size.pairs
    row |= {
        **size._asdict(),
        "pairs": pair_count,
        "mean_pairs": mean_pair_count,
        "runs": 2 * pair_count,
    }
    if not np.isnan(hours := 2 * time.compute_hours(sample.pair_seconds / 2)):
        row |= {"robot_hours": mean_pair_count * hours, "most_robot_hours": pair_count * hours}
    return row


def simulate_stopping_rules(
    rates: Sequence[float], max_blocks: int | None, alpha: float, time: RunTime
) -> pl.DataFrame:
    """Simulate a station's study of `rates`, with and without eliminating the losers."""
    max_blocks, rows = min(max_blocks or _MAX_SIMULATED_BLOCKS, _MAX_SIMULATED_BLOCKS), []
    trial_count = min(1000, _MAX_SIMULATED_TESTS // math.comb(len(rates), 2))
    for rule in ("elimination", "all_pairs"):
        outcomes = simulate_studies(
            rates, max_blocks, alpha, trial_count, eliminate=rule == "elimination"
        )
        rows.append(
            {
                "rule": rule,
                "max_blocks": max_blocks,
                "mean_runs": outcomes.mean_run_count,
                "robot_hours": outcomes.mean_run_count * time.compute_hours(math.nan),
                "best_named": outcomes.best_named_rate,
                "best_eliminated": outcomes.best_eliminated_rate,
            }
        )
    return pl.DataFrame(rows).fill_nan(None)


def count_affordable_runs(hours: float, run_hours: Sequence[float], min_count: int) -> int:
    """Return how many runs of every policy fit in `hours`, if one of each takes `run_hours`."""
    if not sum(run_hours) > 0:
        raise InputError(
            f"{format_option_name('hours')} needs the duration of a run.",
            f"Give {format_options(run_seconds=Placeholder('S'))}.",
            code="missing_run_duration",
        )
    run_count = math.floor(hours / sum(run_hours) + 1e-9)
    if run_count < min_count:
        raise InputError(
            f"{hours:g} robot-hours allow {run_count:,} runs of each policy; a comparison needs at "
            f"least {min_count:,}.",
            f"Allow {math.ceil(100 * min_count * sum(run_hours)) / 100:g} hours or more.",
            code="too_few_hours",
            values={"run_count": run_count},
        )
    return run_count


def find_pilot_resolution(samples: Sequence[PilotSample], run_count: int, target: Target) -> float:
    """Return the smallest difference, in the metric's unit, that every one of `samples` detects."""
    differences = []
    for sample in samples:
        effective_count = max(round(run_count / sample.design_effect), 2)
        difference = find_detectable_difference(sample.terms, effective_count, target)
        differences.append(difference * (sample.terms.horizon or 1))
    return max(differences)


def find_rate_resolution(rates: Sequence[float], run_count: int, target: Target) -> float:
    """Return the smallest detectable difference from the one of `rates` that is nearest 0.5."""
    base = min(rates, key=lambda rate: abs(rate - 0.5))
    base, difference = min(base, 1 - base), 0.0  # a difference towards 0.5 is the hardest to detect
    for _ in range(4):  # the variance depends on the difference
        sample = create_rate_sample(min(base + difference, 1), base)
        difference = min(find_detectable_difference(sample.terms, run_count, target), 1)
    return difference if base + difference < 1 else math.nan
