"""Reports that several test modules share."""

import polars as pl
import pytest
from support.documents import MARKUP_LABELS, build_item_runs
from support.simulate import build_step_study

import robotally


@pytest.fixture(scope="session")
def item_report():
    return robotally.report(
        build_item_runs(["act", "groot", "human"], ["cups", "spoons", "towels"])
    )


@pytest.fixture(scope="session")
def step_report():
    return robotally.report(
        build_step_study(0, policies="pq", effects={"noise": 2.0, "light": 1.0})
    )


@pytest.fixture(scope="session")
def markup_report():
    """Every policy, task and condition has a label that is markup somewhere."""
    steps = build_step_study(
        1,
        policies=MARKUP_LABELS[:2],
        effects={MARKUP_LABELS[2]: 2.0, MARKUP_LABELS[3]: 1.0},
        tasks=2,
    )
    steps = steps.with_columns(
        pl.col("task").replace({"task 0": MARKUP_LABELS[4], "task 1": MARKUP_LABELS[5]})
    )
    runs = build_item_runs(MARKUP_LABELS[:5], MARKUP_LABELS[5:], runs=3).with_columns(
        suite=pl.lit("totes")
    )
    return robotally.report(steps, runs)
