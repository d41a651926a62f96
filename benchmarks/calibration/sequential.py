"""The sequential test and the sequential gate."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import robotally
from benchmarks.calibration import stalls
from benchmarks.calibration.fixed import TYPICAL, compare_trials
from benchmarks.calibration.rows import Row, check_coverage
from benchmarks.item_runs import INDEPENDENT, Dependence, simulate_item_runs
from robotally.stats.group_sequential import PairedGateRule
from robotally.stats.stopping import (
    A_WINS,
    B_WINS,
    UNDECIDED,
    MartingaleRule,
    SignTestRule,
    simulate_rule,
)

BUDGET = 100
DEPENDENCE = {
    "Independent": INDEPENDENT,
    "Variants": Dependence(variant=0.8),
    "Starts": Dependence(start=0.8),
    "Sessions": Dependence(session=0.25),
}


def simulate_rows(trial_count: int) -> Iterator[Row]:
    """Yield the rules on ten times the trials, and replays by `compare` on a tenth."""
    for scenario, dependence in DEPENDENCE.items():
        policies = dict.fromkeys("ab", (TYPICAL, [BUDGET // 4] * 4))
        runs, _ = simulate_item_runs(6, policies, trial_count // 10, dependence)
        order = pl.int_range(pl.len()).over("trial", "policy", "task") * 4 + pl.col("task")
        episodes = robotally.read(runs.with_columns(order=order))
        for metric in ("success", "completion", "uph", "time_to_success"):
            pairs = compare_trials(episodes, metric=metric, sequential=True).pairs
            is_decided = pairs["verdict"].is_in(["a", "b"])
            yield Row(f"`compare --sequential`: {metric}", scenario, "test", is_decided)

    uph = stalls.compute_uph(0.15)
    for name, steady_uph in [("equal means", uph), ("the steady policy is 50% faster", 1.5 * uph)]:
        episodes = stalls.simulate_runs(7, BUDGET // 4, trial_count // 10, 0.15, steady_uph)
        pairs = compare_trials(episodes, metric="uph", sequential=True).pairs
        is_covered = check_coverage(pairs, "difference", uph - steady_uph)
        yield Row(f"Sequential uph, {name}", "Stalls", "interval", is_covered)
    yield Row("Sequential uph names the slower policy", "Stalls", "test", pairs["verdict"] == "a")

    rng = np.random.default_rng(8)
    for scores, rate_a, rate_b in [
        ("binary", 0.7, 0.5),
        ("binary", 0.1, 0.1),
        ("graded", 0.7, 0.5),
    ]:
        covered = []
        for _ in range(trial_count // 5):
            test = robotally.SequentialTest(BUDGET, scores=scores)
            pairs = zip(
                *(_draw_scores(rng, scores, r, BUDGET) for r in (rate_a, rate_b)), strict=True
            )
            next(pair for pair in pairs if test.update(*pair) != "continue")
            low, high = test.interval
            covered.append(low <= rate_a - rate_b <= high)
        yield Row(f"`SequentialTest`, {scores}", f"{rate_a:g} v {rate_b:g}", "interval", covered)

    for budget, margin in [(500, 0.05), (100, 0.1), (50, 0.2), (1000, 0.02)]:
        for rate in (0.99, 0.9, 0.6):
            states, _ = _simulate_gate(rng, rate - margin, rate, 10 * trial_count, budget, margin)
            name = f"Sequential gate, margin {margin:g}, {budget:,} pairs"
            yield Row(name, f"From {rate:.0%}", "gate", states == A_WINS)


def format_details(trial_count: int) -> Iterator[str]:
    """Yield the mean pairs and the outcomes of the rules for independent pairs."""
    rng, count = np.random.default_rng(9), 10 * trial_count
    lines = [f"| Budget {BUDGET} | Mean pairs | A wins | B wins |", "|---|--:|--:|--:|"]
    rates = [(0.7, 0.5), (0.8, 0.5), (0.9, 0.7), (0.1, 0.1), (0.5, 0.5)]
    for scores, (a, b) in [*(("binary", r) for r in rates), *(("graded", r) for r in rates[::4])]:
        rule = (
            MartingaleRule(BUDGET, 0.05)
            if scores == "graded"
            else SignTestRule(BUDGET, 0.05, count)
        )
        first, second = (_draw_scores(rng, scores, rate, (BUDGET, count, 1)) for rate in (a, b))
        states, pair_counts = simulate_rule(rule, (first - second).__getitem__)
        shares = " | ".join(f"{np.mean(states == state):.1%}" for state in (A_WINS, B_WINS))
        lines.append(f"| {scores}, {a:g} v {b:g} | {pair_counts.mean():.1f} | {shares} |")
    yield "\n".join(lines)

    lines = [
        "| Gate, margin 0.05, 500 pairs | Fails on | Mean pairs | Passed | Worse | Inconclusive |",
        "|---|---|--:|--:|--:|--:|",
    ]
    falls = [(0.82, 0.97, "worse"), (0.75, 0.9, "worse"), (0.55, 0.7, "worse")]
    for new, old, fail_on in [
        (0.97, 0.97, "inconclusive"),
        (0.82, 0.97, "inconclusive"),
        *falls,
        (0.7, 0.7, "worse"),
    ]:
        states, pair_counts = _simulate_gate(rng, new, old, count, 500, 0.05, fail_on)
        shares = " | ".join(f"{np.mean(states == s):.1%}" for s in (A_WINS, B_WINS, UNDECIDED))
        lines.append(
            f"| {old:.0%} to {new:.0%} | {fail_on} | {pair_counts.mean():.0f} | {shares} |"
        )
    yield "\n".join(lines)


def _draw_scores(
    rng: np.random.Generator, scores: str, mean: float, shape: int | tuple
) -> np.ndarray:
    """A graded score is the share moved of 8 items, with a probability that varies by run."""
    item_count = 8 if scores == "graded" else 1
    return rng.binomial(item_count, rng.beta(2 * mean, 2 * (1 - mean), shape)) / item_count


def _simulate_gate(
    rng: np.random.Generator,
    new: float,
    old: float,
    count: int,
    budget: int,
    margin: float,
    fail_on: str = "inconclusive",
) -> tuple[np.ndarray, np.ndarray]:
    rule = PairedGateRule(budget, 0.05, margin, fail_on)
    return simulate_rule(
        rule, lambda _: (rng.random(count) < new) * 1.0 - (rng.random(count) < old)
    )
