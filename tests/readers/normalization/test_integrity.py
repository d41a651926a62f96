"""Integrity checks on the episode table."""

import polars as pl
import pytest
from support.diagnostics import find_diagnostic, get_codes

import robotally


@pytest.mark.parametrize(
    ("columns", "expected", "code"),
    [
        ({"error": [None, "RuntimeError: no device", None]}, "error", "crash_as_failure"),
        ({"Exception": ["", "boom", "-"]}, "error", "crash_as_failure"),
        ({"error": [None, "no reply", None], "steps": [9, 0, 9]}, "error", "crash_as_failure"),
        ({"termination": ["goal", "crashed", "limit"]}, "error", "crash_as_failure"),
        ({"error": [None, "dropped the cup", None]}, "failure", "failure_with_error_message"),
        ({"steps": [9, 0, 9]}, "failure", "failure_without_steps"),
        ({"error": [0.01, 0.3, 0.2]}, "failure", None),
    ],
)
def test_crash_is_an_error_only_where_certain(columns, expected, code):
    frame = pl.DataFrame({"episode": [1, 2, 3], "policy": "a", "success": [1, 0, 0], **columns})
    episodes = robotally.read(frame)
    assert episodes.table["outcome"].to_list() == ["success", expected, "failure"]
    assert get_codes(episodes) == ([code] if code else [])


def test_success_before_the_first_action_is_reported():
    runs = pl.DataFrame({"policy": "a", "success": [1, 1, 1, 0], "steps": [0, 1, 2, 50]})
    assert find_diagnostic(robotally.read(runs), "success_at_reset").values["episode_count"] == 2
    steps = pl.DataFrame(
        {"episode": [0] * 4 + [1] * 4, "step": [0, 1, 2, 3] * 2, "success": [1] * 4 + [0, 0, 0, 1]}
    )
    assert find_diagnostic(robotally.read(steps), "success_at_reset").values["episode_count"] == 1


@pytest.mark.parametrize(("jitter", "is_reported"), [(0, True), (1, False)])
def test_repeated_seeds_are_reported_if_results_are_identical(jitter, is_reported):
    rows = [
        {"policy": "a", "seed": n % 4, "success": n % 2, "steps": 40 + n % 4 + jitter * n}
        for n in range(12)
    ]
    assert ("repeated_starts" in get_codes(robotally.read(pl.DataFrame(rows)))) == is_reported


@pytest.mark.parametrize(
    ("environments", "is_reported"),
    [([0, 1, 2, 0, 1, 2, 0], False), ([0, 1, 2, 0, 0, 0, 1], True), ([0, 3, 4, 0, 3, 4, 1], True)],
)
def test_unequal_parallel_environments_are_reported(environments, is_reported):
    frame = pl.DataFrame({"policy": "a", "env_id": environments, "success": [1] * 6 + [0]})
    assert ("unequal_environments" in get_codes(robotally.read(frame))) == is_reported
