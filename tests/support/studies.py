"""Small studies for the runner's tests, and the comparison of recorded episodes."""

import shutil
from pathlib import Path

import numpy as np

from robotally.readers.pipeline import read
from robotally.runner.run import record_study
from robotally_client.fields import SIGNALS

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"

TOTES_HEADER = """
episodes = {episodes}
[environment]
kind = "gymnasium"
hold = [0, 0, 0, "last"]
{environment}
[environment.tasks]
near = {{ id = "totes:Totes", options = {{ items = {items}, distance = 0.2 }} }}
"""
PICKER_POLICY = '[policies.picker]\nimport = "totes:picker"\n'
CUSTOM_POLICY = '[policies.custom]\nimport = "custom:Custom"\n'


def write_totes_study(
    directory, tables=PICKER_POLICY, *, episodes=2, items=2, environment="", code="", python=None
):
    """Write a study of the example environment, and `code` as the module `custom` beside it."""
    directory.mkdir(exist_ok=True)
    shutil.copy(EXAMPLES_DIRECTORY / "totes.py", directory)
    (directory / "custom.py").write_text(f"import os, sys, time\nfrom totes import *\n{code}")
    header = TOTES_HEADER.format(episodes=episodes, items=items, environment=environment)
    python_key = "" if python is None else f"python = '{python}'"
    (directory / "study.toml").write_text(python_key + header + tables)
    return directory / "study.toml"


def record_and_read(study_file, output_name="runs", workers=1, ray=None):
    """Run `study_file` into the directory `output_name` beside it, and return the episodes."""
    return read(record_study(study_file, study_file.parent / output_name, workers, ray))


def collect_trajectories(episodes):
    """Return each signal, shape (coordinates, rows), and clock, by (table row, name)."""
    arrays = {}
    for _, rows, batch in episodes.iter_batches(SIGNALS):
        for row, start, end in zip(rows, batch.offsets, batch.offsets[1:], strict=False):
            for name, values in batch.signals.items() if row >= 0 else ():
                arrays[row, name] = np.array([coordinate[start:end] for coordinate in values])
                for clock in ("t", "step"):
                    if getattr(batch, clock) is not None:
                        arrays[row, f"{name} {clock}"] = getattr(batch, clock)[start:end]
    return arrays


def assert_same_episodes(actual, expected, ignoring=("inference_ms",)):
    """Assert equal fields (except `ignoring`), events and trajectories."""
    tables = [e.table.select("^[^_].*$").drop(ignoring, strict=False) for e in (actual, expected)]
    assert tables[0].to_dicts() == tables[1].to_dicts()
    events = [
        e.events.join(e.table.select("_key").with_row_index(), on="_key").drop("_key").rows()
        for e in (actual, expected)
    ]
    assert sorted(events[0]) == sorted(events[1])
    np.testing.assert_equal(collect_trajectories(actual), collect_trajectories(expected))
