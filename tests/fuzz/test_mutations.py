"""Corrupt input gives a result or an InputError: no traceback, crash, hang or non-finite number."""

import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.fuzz import RUNS, TOKENS, list_writers
from support.simulate import build_step_study

import robotally

FORMATS = list(list_writers())
STEPS = build_step_study(0, tasks=1, episodes=2).with_columns(
    state=pl.concat_list("x", "y", "z", "q0")
)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *((name, 15) for name in ("runs and events", "XLSX", "counts", "wide", "CSV steps")),
        *(pytest.param(name, 300, marks=pytest.mark.slow) for name in FORMATS),
    ],
)
def test_mutated_file_gives_a_result_or_an_input_error(tmp_path, name, count):
    (tmp_path / "probe").mkdir()
    list_writers()[name](
        tmp_path / "probe"
    )  # skips the test if the format's library is unavailable
    command = [sys.executable, "-m", "support.fuzz", name, tmp_path, str(count)]
    process = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, errors="replace"
    )
    assert process.returncode == 0, process.stdout + process.stderr[-2000:]


FRAGMENTS = [
    *TOKENS[:-1],
    *STEPS.columns,
    *RUNS.columns,
    "ee",
    "joints",
    "[",
    "]",
    ":",
    "{policy}",
    "/",
    "3",
]
OPTION_VALUES = st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=4).map("".join)
FIELD_NAMES = (
    st.sampled_from(
        [
            "ee",
            "joints",
            "gripper",
            "t",
            "step",
            "episode",
            "policy",
            "success",
            "duration_s",
            "order",
        ]
    )
    | OPTION_VALUES
)


@settings(max_examples=60)
@given(
    st.sampled_from(["map", "set", "where", "units", "from_path", "by", "weights"]),
    FIELD_NAMES,
    OPTION_VALUES,
    st.booleans(),
)
def test_invalid_option_gives_a_result_or_an_input_error(option, field, value, uses_steps):
    options = {option: value if option in ("from_path", "by", "weights") else {field: value}}
    analysis, frame = (
        (robotally.motion, STEPS)
        if uses_steps and option != "weights"
        else (robotally.throughput, RUNS)
    )
    try:
        result = analysis(frame, **options)
    except robotally.InputError as error:
        assert error.cause
    else:
        assert result.findings and repr(result)
