"""Which fields the inference design uses, and how results report it."""

import numpy as np
import polars as pl
import pytest
from support.comparisons import get_first_row, simulate_picking
from support.diagnostics import find_diagnostic, get_codes

import robotally


def build_runs(**columns):
    """Return 60 runs of each of two policies, with `columns` as functions of the run's `index`."""
    success = np.random.default_rng(0).random(120) < 0.6
    runs = pl.DataFrame({"policy": np.repeat(["a", "b"], 60), "success": success})
    return (
        runs.with_columns(index=pl.int_range(pl.len()) % 60).with_columns(**columns).drop("index")
    )


INDEX = pl.col("index")


@pytest.mark.parametrize("analysis", ["success", "throughput", "items", "compare"])
@pytest.mark.parametrize("field", ["variant", "session", "day", "date"])
def test_clusters_widen_intervals_and_keep_estimates(analysis, field):
    runs, events = simulate_picking(0, {"a": 20, "b": 30}, run_count=18)
    runs = runs.with_columns((pl.col("block") % 6).alias(field)).drop("block")
    clustered, independent = (
        getattr(robotally, analysis)(table, events=events) for table in (runs, runs.drop(field))
    )
    assert clustered.method["design"]["clustered_on"] == [field]
    assert find_diagnostic(clustered, "clustered").values["fields"] == [field]
    assert independent.method["design"]["clustered_on"] == []
    first, second = (next(iter(result.tables.values())) for result in (clustered, independent))
    for name in (
        column.removesuffix("_low") for column in first.columns if column.endswith("_low")
    ):
        if name in first.columns and first[f"{name}_low"].count() and name != "median_s":
            assert first[name].equals(second[name])
            assert (first[f"{name}_low"] < second[f"{name}_low"]).all(), name


def test_identical_repeats_count_once():
    once = build_runs(variant=INDEX)
    repeated = pl.concat([once] * 5)
    low, expected = (robotally.success(runs)["success"]["rate_low"] for runs in (repeated, once))
    assert low.to_list() == pytest.approx(expected.to_list(), abs=0.005)


def test_distinct_starts_change_nothing():
    expected = robotally.success(build_runs())["success"]
    assert robotally.success(build_runs(start=INDEX))["success"].equals(expected)


def test_seed_pairs_like_start_unless_there_is_one():
    by_seed, by_start = (
        get_first_row(robotally.compare(build_runs(**{field: INDEX})))
        for field in ("seed", "start")
    )
    assert by_seed == {**by_start, "paired_on": "seed"}
    both = robotally.compare(build_runs(seed=INDEX // 2, start=INDEX))
    assert get_first_row(both) == by_start


def test_constant_seed_is_neither_cluster_nor_pair():
    result = robotally.compare(build_runs(seed=pl.lit(7)))
    assert get_first_row(result) == get_first_row(robotally.compare(build_runs()))
    assert result.method["design"]["conditional_on"] == ["seed"]


def test_start_is_numbered_within_variant():
    runs = build_runs(variant=INDEX // 2, start=INDEX % 2)
    assert robotally.success(runs)["success"].equals(
        robotally.success(runs.drop("start"))["success"]
    )


def test_date_with_time_of_day_clusters_by_day():
    date = pl.format("2026-03-1{} 10:{}", INDEX // 10, INDEX % 10 + 10)
    by_date, by_day = build_runs(date=date), build_runs(day=INDEX // 10)
    assert robotally.success(by_date)["success"].equals(robotally.success(by_day)["success"])


def test_two_sessions_make_interval_conditional_and_are_tested():
    similar = robotally.success(build_runs(session=INDEX % 2))
    assert similar["success"].equals(robotally.success(build_runs())["success"])
    assert "conditional_interval" in get_codes(similar)
    different = robotally.success(
        build_runs(session=INDEX % 2, success=INDEX % 6 < 2 + INDEX % 2 * 4)
    )
    assert find_diagnostic(different, "clusters_differ").severity == "warning"


def test_interval_for_new_tasks_covers_the_population():
    rng = np.random.default_rng(0)
    study, task, _ = np.indices((400, 10, 20)).reshape(3, -1)
    success = rng.random(len(task)) < rng.beta(1.4, 0.6, 4000)[10 * study + task]
    runs = pl.DataFrame({"policy": study, "task": task, "success": success})
    rates = robotally.success(runs)["success"]
    assert ((rates["new_tasks_low"] < 0.7) & (rates["new_tasks_high"] > 0.7)).mean() >= 0.94
    assert ((rates["rate_low"] < 0.7) & (rates["rate_high"] > 0.7)).mean() < 0.7
