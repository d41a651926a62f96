"""Error rates and coverage by seeded simulation. Each suite is one repeat of a study."""

import numpy as np
import polars as pl
import pytest

import robotally


def simulate_studies(
    seed,
    *,
    repeats=1200,
    tasks=5,
    episodes=20,
    effect=1.0,
    cluster=None,
    cluster_size=2,
    slow_fail=False,
):
    rng, size = np.random.default_rng(seed), repeats * 2 * tasks * episodes
    index = np.arange(size)
    is_perturbed = index // (tasks * episodes) % 2 == 1
    own = rng.normal(0, 0.2, size)
    shared = np.repeat(rng.normal(0, 0.2, size // cluster_size), cluster_size)
    is_clustered = is_perturbed & (cluster is not None)
    noise = np.where(is_clustered, 0.9 * shared + 0.19**0.5 * own, own)
    return pl.DataFrame(
        {
            "episode": index,
            "policy": "p",
            "suite": index // (2 * tasks * episodes),
            "condition": np.where(is_perturbed, "moved", "baseline"),
            "task": index // episodes % tasks,
            "success": (rng.random(size) < 0.9) & ~(is_perturbed & slow_fail & (noise > 0.1)),
            "duration_s": 5 * np.exp(noise) * np.where(is_perturbed, effect, 1),
            **(
                {cluster: np.where(is_clustered, index // cluster_size, -1 - index)}
                if cluster
                else {}
            ),
        }
    )


def get_shifts(episodes, **options):
    return robotally.robustness(episodes, metrics="duration_s", **options)["shifts"]


def compute_coverage(rows, name, value):
    return ((rows[f"{name}_low"] < value) & (rows[f"{name}_high"] > value)).mean()


def compute_max_error_rate(repeats):
    return 0.05 + 2 * (0.05 * 0.95 / repeats) ** 0.5


@pytest.mark.parametrize("cluster", [None, "variant", "start"])
def test_error_rates_without_effect(cluster):
    episodes = robotally.read(simulate_studies(3, repeats=600, cluster=cluster))
    for as_published in (False, True):
        rows = get_shifts(episodes, as_published=as_published)
        rates = [
            (rows["tasks_increased"] + rows["tasks_decreased"] > 0).mean(),
            (rows["p"] < 0.05).mean(),
        ]
        assert (max(rates) > compute_max_error_rate(600)) == (as_published and cluster is not None)


def test_sessions_across_tasks_are_clusters():
    studies = simulate_studies(7, repeats=400, tasks=4, episodes=16)
    session = pl.col("episode") // 64 * 8 + pl.col("episode") % 8
    studies = studies.with_columns(session=session)
    offsets = np.random.default_rng(8).normal(0, 0.15, 400 * 16)[studies["session"].to_numpy()]
    studies = studies.with_columns(pl.col("duration_s") * np.exp(offsets))
    assert (get_shifts(studies.drop("session"))["p"] < 0.05).mean() > 0.2
    rows = get_shifts(studies)
    assert (rows["p"] < 0.05).mean() <= compute_max_error_rate(400)
    assert compute_coverage(rows, "geometric_change_pct", 0) >= 1 - compute_max_error_rate(400)


def test_intervals_cover_planted_change():
    rows = get_shifts(simulate_studies(4, effect=1.2, cluster="variant"))
    assert compute_coverage(rows, "change_pct", 20) >= 0.96
    assert compute_coverage(rows, "geometric_change_pct", 20) >= 0.935
    assert compute_coverage(rows, "change", np.exp(0.02)) >= 0.935
    assert rows["beyond_selection"].mean() > 0.7


def test_shift_of_a_quarter_is_found_among_fifty_tests():
    rows = get_shifts(simulate_studies(9, repeats=50, tasks=10, effect=1.25))
    assert rows["significant"].mean() >= 0.9


@pytest.mark.parametrize("slow_fail", [False, True])
@pytest.mark.parametrize(("tasks", "episodes"), [(5, 20), (1, 8), (10, 10), (12, 5)])
def test_selection_alone_is_rarely_beyond_selection(slow_fail, tasks, episodes):
    rows = get_shifts(simulate_studies(5, tasks=tasks, episodes=episodes, slow_fail=slow_fail))
    assert rows["beyond_selection"].sum() / rows.height <= 0.063
    assert (rows["change_pct"].median() < -8) == slow_fail


def test_intervals_cover_with_three_perturbed_runs_per_task():
    studies = simulate_studies(6, repeats=300, tasks=20, episodes=30)
    studies = studies.filter((pl.col("condition") == "baseline") | (pl.col("episode") % 30 < 3))
    studies = studies.with_columns(duration_s=pl.col("duration_s") ** 2, success=True)
    result = robotally.robustness(studies, metrics="duration_s")
    assert compute_coverage(result["tasks"], "change_pct", 0) >= 0.94
    assert compute_coverage(result["shifts"], "geometric_change_pct", 0) >= 0.94


def test_motion_interval_covers_with_repeated_starts():
    studies = simulate_studies(
        10, repeats=400, tasks=1, episodes=60, cluster="start", cluster_size=5
    )
    perturbed = studies.filter(condition="moved")
    for frame, is_covering in [(perturbed, True), (perturbed.drop("start"), False)]:
        summary = robotally.motion(frame, metrics="duration_s", by="suite")["summary"]
        coverage = compute_coverage(summary, "duration_s", 5 * np.exp(0.02))
        assert (coverage >= 1 - compute_max_error_rate(400)) == is_covering
