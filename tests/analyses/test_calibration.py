"""A fast subset of `python -m benchmarks.calibration`."""

import numpy as np
import polars as pl
import pytest

from robotally import read, success, throughput
from robotally.analyses.compare.estimation import estimate_comparison
from robotally.analyses.items.estimation import estimate_items

TRIALS = 1500


def compare_studies(runs, *by, **options):
    """Run `compare` on each study, with its own family of tests."""
    return estimate_comparison(read(runs), by=["study", *by], study_key_count=1, **options).pairs


def simulate_studies(seed, rates, sizes):
    """Single-goal episodes. `rates` and `sizes` hold each policy's value for each task."""
    rng, parts = np.random.default_rng(seed), []
    for policy, rate, size in zip("ab", rates, sizes, strict=True):
        task = np.tile(np.repeat(np.arange(len(size)), size), TRIALS)
        is_success = rng.random(len(task)) < np.array(rate)[task]
        seconds = np.where(is_success, rng.uniform(10, 50, len(task)), 60)
        labels = {"study": np.arange(len(task)) // sum(size), "policy": policy, "task": task}
        parts.append(pl.DataFrame(labels | {"success": is_success, "duration_s": seconds}))
    return pl.concat(parts)


@pytest.mark.parametrize(
    ("rates", "sizes"),
    [
        ([[0.9], [0.5]], [[5], [5]]),
        ([[0.5, 0.02, 0.02]] * 2, [[3, 12, 12], [12, 4, 4]]),
        ([[0.9, 0.5, 0.2], [0.7, 0.6, 0.5]], [[1, 6, 10], [10, 6, 1]]),
    ],
)
def test_differences_cover_with_small_unequal_classes(rates, sizes):
    runs, difference = simulate_studies(0, rates, sizes), np.mean(rates[0]) - np.mean(rates[1])
    for metric, truth in [
        ("success", difference),
        ("time_to_success", -30 * difference),
        ("duration_s", 0),
    ]:
        table = compare_studies(runs, metric=metric)
        missed = (table["difference_low"] > truth) | (table["difference_high"] < truth)
        assert table["difference_low"].count() > TRIALS / 3
        assert missed.sum() / TRIALS <= 0.065, metric


def test_rmst_covers_with_five_runs_per_class():
    runs = simulate_studies(1, [[0.9, 0.4]] * 2, [[5, 5]] * 2).filter(policy="a")
    table = estimate_items(read(runs), by="study").items.frame
    truth = 60 - 30 * 0.65
    assert ((table["rmst_s_low"] < truth) & (truth < table["rmst_s_high"])).mean() >= 0.935


def test_rare_stalls_give_no_false_winner():
    rng, index = np.random.default_rng(2), np.arange(TRIALS * 80)
    stalls = index // 40 % 2 == 0
    stalled = stalls & (rng.random(len(index)) < 0.15)
    mean_seconds = np.where(stalls, 40, 40 + 240 * 0.15 / 0.85) * rng.uniform(0.5, 1.5, len(index))
    labels = {"episode": index, "study": index // 80, "policy": stalls * 1, "task": index % 4}
    counts = {"items_total": 8, "items_moved": 8 * ~stalled}
    runs = pl.DataFrame(labels | counts | {"duration_s": np.where(stalled, 240, mean_seconds)})
    verdicts = compare_studies(runs, metric="uph")["verdict"]
    assert (verdicts != "unresolved").mean() <= 0.055
    board = throughput(runs.filter(policy=1), by="study")["leaderboard"]
    truth = 3600 * 8 / (40 + 240 * 0.15 / 0.85)
    assert ((board["uph_low"] < truth) & (truth < board["uph_high"])).mean() >= 0.94


def simulate_clusters(field, cluster_count, repeat_count, correlation):
    """Two policies at 60% on two tasks, with the intraclass `correlation` within each cluster."""
    rng, shape = np.random.default_rng(3), (TRIALS // 3, 2, cluster_count, repeat_count)
    study, policy, cluster, repeat = np.indices(shape).reshape(4, -1)
    concentration = 1 / correlation - 1
    rates = rng.beta(0.6 * concentration, 0.4 * concentration, (*shape[:3], 1))
    if field in ("session", "day", "date"):  # each policy has its own, and they span the tasks
        task, cluster = repeat % 2, cluster + 100 * policy
    else:
        task = cluster % 2
    columns = {"study": study, "policy": policy, "task": task, field: cluster}
    return pl.DataFrame({**columns, "success": (rng.random(shape) < rates).ravel()})


@pytest.mark.parametrize(
    ("field", "cluster_count", "repeat_count", "correlation"),
    [("variant", 30, 3, 0.7), ("start", 12, 5, 0.5), ("seed", 20, 3, 0.7), ("session", 5, 20, 0.1)],
)
def test_clusters_keep_coverage_and_level(field, cluster_count, repeat_count, correlation):
    runs = simulate_clusters(field, cluster_count, repeat_count, correlation)

    def measure_errors(runs):
        rates = success(runs, by="study")["success"]
        miss_rate = ((rates["rate_low"] > 0.6) | (rates["rate_high"] < 0.6)).mean()
        return miss_rate, (compare_studies(runs)["verdict"] != "unresolved").mean()

    assert max(measure_errors(runs)) <= 0.07
    assert min(measure_errors(runs.drop(field))) >= 0.13


def test_level_holds_over_all_splits():
    runs = simulate_studies(4, [[0.5] * 10] * 2, [[20] * 10] * 2).filter(pl.col("study") < 400)
    is_decided = pl.col("verdict") != "unresolved"
    by_study = compare_studies(runs, "task").group_by("by:study").agg(is_decided.any())
    assert by_study["verdict"].mean() <= 0.07
