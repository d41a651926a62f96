"""The error rates of `trend`, and the coverage of the best checkpoint and of `capacity`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import robotally
from benchmarks.calibration.rows import Row, check_coverage

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.trends import simulate_checkpoints, simulate_pilot

FLAT_SERIES = {
    "30 checkpoints of 200 at 70%": partial(simulate_checkpoints, rates=[0.7] * 30),
    "30 checkpoints of 20 at 97%": partial(
        simulate_checkpoints, rates=[0.97] * 30, episode_count=20
    ),
    "4 checkpoints of 40 at 50%": partial(simulate_checkpoints, rates=[0.5] * 4, episode_count=40),
    "repeated starts": partial(simulate_checkpoints, rates=[0.7] * 30, start_sd=0.15),
    "a random effect of the checkpoint": partial(
        simulate_checkpoints, rates=[0.7] * 30, step_sd=0.06
    ),
    "sessions of 3 checkpoints": partial(simulate_checkpoints, rates=[0.7] * 30, session_sd=0.06),
    "UPH over 14 days, 3% stalls": partial(
        simulate_pilot, item_probabilities=[1.0] * 14, stall_share=0.03
    ),
    "UPH over 5 days that differ": partial(
        simulate_pilot, item_probabilities=[0.8] * 5, day_sd=0.06
    ),
}


def simulate_rows(trial_count: int) -> Iterator[Row]:
    """Yield the figures."""
    rng = np.random.default_rng(0)
    for scenario, simulate in FLAT_SERIES.items():
        results = [robotally.trend(simulate(rng)) for _ in range(trial_count)]
        slopes = pl.concat(result["slopes"] for result in results)
        has_change = np.array([result["change_points"].height > 0 for result in results])
        yield Row(
            "trend: any claim", scenario, "test", has_change | slopes["significant"].to_numpy()
        )
        yield Row("trend: slope", scenario, "interval", check_coverage(slopes, "slope", 0))
    is_located = []
    for _ in range(trial_count):
        changes = robotally.trend(simulate_checkpoints(rng, [0.7] * 24 + [0.5] * 6))[
            "change_points"
        ]
        is_located.append(changes["x"].is_between(24_000, 26_000).any())
    yield Row(
        "trend: change within one checkpoint", "70% to 50% after 24 of 30", "power", is_located
    )

    best = pl.concat(
        robotally.compare(
            simulate_checkpoints(rng, [0.7] * 30).with_columns(policy="training_step")
        )["best"].head(1)
        for _ in range(trial_count)
    )
    is_covered = check_coverage(best, "score", 0.7)
    yield Row("`compare`: the best", "30 equal checkpoints of 200 at 70%", "interval", is_covered)

    options = {"target_uph": 1, "reset_seconds": 20, "recovery_seconds": 40}
    for scenario, probability, stall_share in [("40 runs", 0.8, 0), ("3% stalls", 1.0, 0.03)]:
        runs = simulate_pilot(rng, [probability], 40 * trial_count, stall_share).drop("date")
        truth = robotally.capacity(runs, **options)["capacity"]["station_uph"].item()
        trials = runs.with_columns(policy=pl.col("episode") // 40)
        table = robotally.capacity(trials, **options)["capacity"]
        yield Row(
            "capacity: station_uph",
            scenario,
            "interval",
            check_coverage(table, "station_uph", truth),
        )
