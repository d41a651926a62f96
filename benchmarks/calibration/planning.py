"""Whether plans deliver their power, and the level of the published power study's tests."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import polars as pl

import robotally
from benchmarks.calibration.fixed import FAST, TYPICAL, compare_trials
from benchmarks.calibration.rows import Row
from benchmarks.item_runs import simulate_item_runs

POWER = 0.9
RUNS_PER_CLASS = 40


def simulate_rows(trial_count: int) -> Iterator[Row]:
    """Carry out each plan on fresh studies that are drawn from its own pilot."""
    plans = _compute_plans()
    for plan in plans.iter_rows(named=True):
        is_sequential = plan["design"] == "sequential"
        options = {"sequential": True, "max_pairs": plan["pairs"]} if is_sequential else {}
        episodes = _draw_studies(plan["pairs"], trial_count // (10 if is_sequential else 2))
        verdicts = compare_trials(episodes, metric=plan["metric"], **options).pairs["verdict"]
        yield Row(f"`plan`: {plan['metric']}", plan["design"], "power", verdicts == plan["better"])

    pilot = _simulate_pilot()[0]
    gate = {"policies": ["a", "b"], "metric": "completion", "not_worse_by": 0.02}
    plan = robotally.plan(pilot, power=POWER, **gate)["plan"].filter(design="fixed")
    is_passed = compare_trials(_draw_studies(plan["pairs"][0], trial_count), **gate).pairs["passed"]
    yield Row("`plan --not-worse-by`", "fixed", "power", is_passed)

    budget = robotally.plan(rates=[0.3], hours=3, run_seconds=60, power=POWER)["budget"]
    run_count, difference = budget.select("runs_per_policy", "detectable_difference").row(0)
    trial, policy = np.divmod(np.arange(2 * trial_count * run_count) // run_count, 2)
    success = np.random.default_rng(11).random(len(trial)) < 0.3 + difference * policy
    runs = pl.DataFrame({"trial": trial, "policy": policy, "success": success})
    episodes = robotally.read(runs.with_row_index("episode"))
    yield Row("`plan --hours`", "fixed", "power", compare_trials(episodes).pairs["verdict"] == "b")


def format_details(trial_count: int) -> Iterator[str]:
    """Yield how often the paper's four tests separate a policy from a copy of itself."""
    runs, events = simulate_item_runs(16, {"a": (TYPICAL, [100] * 4)})
    runs, events = (
        pl.concat(t.with_columns(policy=pl.lit(n)) for n in "ab") for t in (runs, events)
    )
    power = robotally.plan(runs, events=events, sizes=[5, 10, 30], trials=trial_count)["power"]
    lines = ["| The paper's test | 5 a class | 10 a class | 30 a class |", "|---|--:|--:|--:|"]
    for (test,), rows in power.group_by("test", maintain_order=True):
        lines.append(f"| {test} | {' | '.join(f'{level:.1%}' for level in rows['power'])} |")
    yield "\n".join(lines)


@cache
def _simulate_pilot() -> tuple[pl.DataFrame, pl.DataFrame]:
    sizes = [RUNS_PER_CLASS] * 4
    return simulate_item_runs(14, {"a": (FAST, sizes), "b": (TYPICAL, sizes)})


def _compute_plans() -> pl.DataFrame:
    runs, events = _simulate_pilot()
    return robotally.plan(runs, events=events, power=POWER)["plan"].sort("metric", "design")


def _draw_studies(pair_count: int, trial_count: int) -> robotally.Episodes:
    runs, events = _simulate_pilot()
    order = np.tile(np.arange(pair_count), 2 * trial_count)
    cell = 4 * np.repeat([0, 1], trial_count * pair_count) + order % 4
    rows = RUNS_PER_CLASS * cell + np.random.default_rng(15).integers(
        RUNS_PER_CLASS, size=len(cell)
    )
    trial = np.arange(len(cell)) // pair_count % trial_count
    runs = runs[rows].with_columns(trial=trial, order=order).rename({"episode": "source"})
    runs = runs.with_row_index("episode")
    events = events.rename({"episode": "source"}).cast({"source": runs["source"].dtype})
    events = runs.select("episode", "source").join(events, on="source").drop("source")
    return robotally.read(runs.drop("source"), events=events)
