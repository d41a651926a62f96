"""Start-up, sheets of runs, and step tables in many shapes."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from benchmarks.harness import (
    Case,
    build_cli_command,
    build_python_command,
    build_script_command,
    ensure_input,
)

IMPORTS_ONLY = build_python_command("import polars, numpy, scipy.special")
CONDITIONS = ["baseline", "camera", "robot", "language", "light", "background", "noise", "layout"]


def generate_runs(count: int, policies: int = 4, tasks: int = 4) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    moved = rng.binomial(8, 0.7, count)
    return pl.DataFrame(
        {
            "episode": "run-" + pl.Series(np.arange(count)).cast(pl.String),
            "policy": "policy " + pl.Series(rng.integers(policies, size=count)).cast(pl.String),
            "task": "class " + pl.Series(rng.integers(tasks, size=count)).cast(pl.String),
            "outcome": np.where(moved == 8, "success", "timeout"),
            "items_total": 8,
            "items_moved": moved,
            "duration_s": np.where(moved == 8, rng.uniform(90, 240, count), 240).round(2),
        }
    )


def generate_steps(
    episodes: int,
    rows: int = 205,
    joints: int = 7,
    policies: int = 3,
    tasks: int = 10,
    suites: int = 4,
    conditions: int = 8,
    uneven_hz: float | None = None,
) -> pl.LazyFrame:
    """Sorted by policy, suite, condition and task, as a harness writes them."""
    names = ["ee_x", "ee_y", "ee_z", *(f"joint_{i}" for i in range(joints)), "finger_0", "finger_1"]
    levels = {
        "policy": [f"policy {i}" for i in range(policies)],
        "suite": [f"suite {i}" for i in range(suites)],
        "condition": CONDITIONS[:conditions],
        "task": [f"pick up object number {i} and place it on the plate" for i in range(tasks)],
    }
    shape = [len(values) for values in levels.values()]

    def generate_chunk(first: int, count: int) -> pl.DataFrame:
        rng = np.random.default_rng(first)
        lengths = rng.integers(rows // 2, rows * 3 // 2, count)
        episode_index = np.repeat(np.arange(count), lengths)
        step = np.arange(len(episode_index)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        t = (
            (step + rng.uniform(-0.3, 0.3, len(episode_index))) / uneven_hz
            if uneven_hz
            else step / 20
        )
        label_indices = np.unravel_index(
            (first + episode_index) * np.prod(shape) // episodes, shape
        )
        labels = {
            n: pl.Series(v).gather(i)
            for (n, v), i in zip(levels.items(), label_indices, strict=True)
        }
        signals = {
            name: np.sin(0.6 * t + 6 * rng.random(count)[episode_index], dtype=np.float32)
            + 1e-4 * rng.standard_normal(len(episode_index), np.float32)
            for name in names
        }
        success = (rng.random(count) < 0.8)[episode_index]
        return pl.DataFrame(
            labels | {"episode": first + episode_index, "success": success, "t": t} | signals
        )

    def iter_chunks(*_: object) -> Iterator[pl.DataFrame]:
        count = max(1_000_000 // rows, 1)
        return (
            generate_chunk(first, min(count, episodes - first))
            for first in range(0, episodes, count)
        )

    return register_io_source(iter_chunks, schema=generate_chunk(0, 1).schema)


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    directory = directory / "core"
    yield from (_iter_large_cases if large else _iter_small_cases)(directory)


def _iter_small_cases(directory: Path) -> Iterator[Case]:
    yield Case(
        "start-up",
        {
            "robotally --help": build_cli_command("--help"),
            "import robotally": build_python_command("import robotally"),
            "import Polars, NumPy, scipy.special": IMPORTS_ONLY,
        },
    )
    sheet = ensure_input(directory / "1000.csv", generate_runs(1000).write_csv)
    script = build_script_command("throughput_script.py", sheet)
    yield _build_case(
        "throughput", "1,000 runs", sheet, {"script": script, "imports only": IMPORTS_ONLY}
    )
    for command in ("success", "check"):
        yield _build_case(command, "1,000 runs", sheet, {"imports only": IMPORTS_ONLY})
    workbook = ensure_input(directory / "50.xlsx", generate_runs(50).write_excel)
    yield _build_case("throughput", "50 runs in XLSX", workbook, {})
    yield _build_robustness_case(
        directory, "500 episodes", generate_steps(500, suites=1, policies=1, tasks=5)
    )


def _iter_large_cases(directory: Path) -> Iterator[Case]:
    study = _build_robustness_case(directory, "49,000 episodes", generate_steps(49_000))
    yield study
    for command in ("motion", "success", "check"):
        yield _build_case(command, "49,000 episodes", directory / "49,000 episodes.parquet", {})
    tenfold = ensure_input(directory / "tenfold.parquet", generate_steps(490_000).sink_parquet)
    scaling = {
        "490,000": build_cli_command("robustness", tenfold),
        "49,000": study.commands["command"],
    }
    yield Case("robustness, ten times the study", scaling)
    sheet = ensure_input(directory / "million.csv", generate_runs(1_000_000).write_csv)
    yield _build_case("throughput", "a million runs", sheet, {})
    for name, shape in [("200 policies", (200, 4)), ("10,000 tasks", (2, 10_000))]:
        sheet = ensure_input(directory / f"{name}.csv", generate_runs(100_000, *shape).write_csv)
        yield _build_case(
            "throughput",
            name,
            sheet,
            {"script": build_script_command("throughput_script.py", sheet)},
        )

    small_design = {"suites": 1, "policies": 1, "tasks": 2, "conditions": 2}
    shuffled = generate_steps(20_000).select(pl.all().shuffle(0))
    yield _build_robustness_case(directory, "shuffled rows", shuffled, "--sort")
    yield _build_robustness_case(
        directory, "16 very long episodes", generate_steps(16, rows=500_000, **small_design)
    )
    yield _build_case(
        "motion", "16 very long episodes", directory / "16 very long episodes.parquet", {}
    )
    yield _build_robustness_case(
        directory,
        "1 kHz uneven",
        generate_steps(800, 8000, uneven_hz=1000, **small_design),
        "--resample",
    )
    yield _build_robustness_case(
        directory, "30 Hz uneven", generate_steps(10_000, uneven_hz=30), "--resample"
    )
    yield _build_robustness_case(directory, "50 joints", generate_steps(10_000, joints=50))
    yield _build_robustness_case(
        directory, "200 policies", generate_steps(20_000, policies=200, suites=1, conditions=2)
    )
    many_tasks = generate_steps(80_000, 40, policies=1, suites=1, conditions=2, tasks=10_000)
    yield _build_robustness_case(directory, "10,000 tasks", many_tasks)
    text = ensure_input(directory / "steps.csv", generate_steps(10_000).sink_csv)
    yield _build_case(
        "robustness",
        "2 M steps in CSV",
        text,
        {"script": build_script_command("robustness_script.py", text)},
    )
    for suffix in ("parquet", "csv"):
        file_tree = ensure_input(
            directory / f"files-{suffix}", partial(_write_files, suffix=suffix)
        )
        yield _build_case(
            "robustness", f"3,000 {suffix} files", file_tree, {}, file_tree / f"*.{suffix}"
        )


def _write_files(directory: Path, suffix: str) -> None:
    directory.mkdir()
    for (episode,), rows in generate_steps(3000, suites=1).collect().group_by("episode"):
        getattr(rows, f"write_{suffix}")(directory / f"{episode}.{suffix}")


def _build_robustness_case(directory: Path, name: str, frame: pl.LazyFrame, *options: str) -> Case:
    path = ensure_input(directory / f"{name}.parquet", frame.sink_parquet)
    script = build_script_command("robustness_script.py", path, *options)
    return _build_case("robustness", name, path, {"script": script})


def _build_case(
    command: str, name: str, path: Path, others: dict, pattern: Path | None = None
) -> Case:
    read = {".csv": "read_csv", ".xlsx": "read_excel", ".parquet": "read_parquet"}
    read_script = f"import sys, polars; polars.{read[(pattern or path).suffix]}(sys.argv[1])"
    return Case(
        f"{command}, {name}",
        {
            "command": build_cli_command(command, path),
            "API": build_python_command(
                f"import sys, robotally; robotally.{command}(sys.argv[1])", path
            ),
            **others,
            "reading only": build_python_command(read_script, pattern or path),
        },
    )
