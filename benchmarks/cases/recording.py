"""Benchmarks of the recorder, the episode log and the Parquet store."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import robotally
from benchmarks.cases.core import generate_steps
from benchmarks.harness import (
    Case,
    build_cli_command,
    build_python_command,
    build_script_command,
    ensure_input,
)

READ_BYTES_SCRIPT = """import sys, pathlib, polars, numpy
for file in pathlib.Path(sys.argv[1]).iterdir(): file.read_bytes()"""
READ_PARQUET_SCRIPT = "import sys, polars; polars.read_parquet(sys.argv[1])"
REWRITE_SCRIPT = "import sys, polars; polars.scan_parquet(sys.argv[1]).sink_parquet(sys.argv[2])"


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    directory = directory / "recording"
    directory.mkdir(exist_ok=True)
    if not large:
        commands = {
            "Recorder": build_script_command("recording_steps.py", "recorder", directory),
            "lists and np.savez": build_script_command("recording_steps.py", "lists", directory),
        }
        yield Case("recording, one step of 12 values", commands, self_timed=True)
    yield from _iter_store_cases(directory, 49_000 if large else 500)
    yield _build_log_case(directory, 20_000 if large else 500, log_count=2000 if large else 1)


def _iter_store_cases(directory: Path, episode_count: int) -> Iterator[Case]:
    table = ensure_input(
        directory / f"{episode_count}.parquet", generate_steps(episode_count).sink_parquet
    )
    output = directory / "converted"
    rewritten_table = directory / "rewritten.parquet"
    yield Case(
        f"convert, {episode_count:,} episodes in Parquet",
        {
            "command": build_cli_command("convert", table, "-o", output),
            "Polars rewrites the file": build_python_command(
                REWRITE_SCRIPT, table, rewritten_table
            ),
        },
        prepare=partial(shutil.rmtree, output, ignore_errors=True),
    )
    store = ensure_input(
        directory / f"store-{episode_count}", lambda path: robotally.convert(table, output=path)
    )
    yield Case(
        f"robustness, a store of {episode_count:,} episodes",
        {
            "command": build_cli_command("robustness", store),
            "command on the original": build_cli_command("robustness", table),
            "read the steps only": build_python_command(
                READ_PARQUET_SCRIPT, store / "steps-*.parquet"
            ),
        },
    )


def _build_log_case(directory: Path, episode_count: int, log_count: int) -> Case:
    def write_logs(path: Path) -> None:
        rng = np.random.default_rng(0)
        for _ in range(log_count):
            with robotally.Recorder(path, policy="p", rate=20) as recorder:
                for number in range(episode_count // log_count):
                    episode = recorder.episode(task=number % 10)
                    for row in rng.normal(0, 0.01, (100, 12)).cumsum(axis=0):
                        episode.step(ee=row[:3], joints=row[3:10], fingers=row[10:])
                    episode.finish(True)

    log_directory = ensure_input(directory / f"logs-{episode_count}", write_logs)
    return Case(
        f"motion, {episode_count:,} recorded episodes in {log_count:,} logs",
        {
            "command": build_cli_command("motion", log_directory),
            "imports, and read the bytes": build_python_command(READ_BYTES_SCRIPT, log_directory),
        },
    )
