"""Any column can split any analysis."""

from importlib.resources import files

import polars as pl
import pytest
from support.simulate import build_step_study

import robotally

RUNS = pl.read_csv(str(files("robotally.examples") / "runs.csv")).drop("block")
STEPS = build_step_study(0, policies="pq", effects={"noise": 2.0}, tasks=2, episodes=6)
INPUTS = {
    "success": RUNS,
    "throughput": RUNS,
    "compare": RUNS,
    "check": RUNS,
    "motion": STEPS,
    "robustness": STEPS,
    "items": STEPS,
}


def split_input(analysis, name):
    frame = INPUTS[analysis]
    is_first_task = pl.col("task") == frame["task"][0]
    side = pl.when(is_first_task).then(pl.lit("left")).otherwise(pl.lit("right"))
    return getattr(robotally, analysis)(frame.with_columns(side.alias(name)), by=name)


@pytest.mark.parametrize("analysis", INPUTS)
@pytest.mark.parametrize("name", ["size", "pooled_uph", "safety_stops", "rank", "difference"])
def test_by_field_may_have_the_name_of_a_computed_column(analysis, name):
    expected, actual = split_input(analysis, "side"), split_input(analysis, name)
    assert repr(actual)
    for table, frame in actual.tables.items():
        if "side" in expected[table]:
            (key,) = {name, f"by_{name}"}.intersection(actual.key_columns[table])
            assert frame[key].equals(expected[table]["side"])
            assert frame.drop(key).columns == expected[table].drop("side").columns


@pytest.mark.parametrize("analysis", INPUTS)
def test_key_columns_identify_rows(analysis):
    result = split_input(analysis, "side")
    for table, frame in result.tables.items():
        keys = list(result.key_columns[table])
        assert not frame.select(keys).is_duplicated().any(), table
        assert keys


@pytest.mark.parametrize(
    "labels",
    [
        ["-1", "1e-3", "0.002", "0.005", "0.01", "0.02", "0.1", "2", "10"],
        [
            "noise 0.002",
            "noise 0.005",
            "noise 0.01",
            "noise 0.1",
            "noise 0.25",
            "noise 1",
            "noise 1.5",
        ],
        ["n4", "N5", "n10", "n10b"],
    ],
)
def test_numbers_in_labels_sort_numerically(labels):
    frame = pl.DataFrame({"policy": "p", "level": labels[::-1], "success": True})
    assert robotally.success(frame, by="level")["totals"]["level"].to_list() == labels
