"""Event detection on the core study, beside a bare read of it."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases.core import generate_steps
from benchmarks.harness import Case, build_cli_command, build_python_command, ensure_input


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    count, design = (49_000, {}) if large else (500, {"suites": 1, "policies": 1, "tasks": 5})
    name = f"{count:,} episodes"
    steps = generate_steps(count, **design)
    path = ensure_input(directory / "core" / f"{name}.parquet", steps.sink_parquet)
    read_script = "import sys, polars; polars.read_parquet(sys.argv[1])"
    yield Case(
        f"diagnose, {name}",
        {
            "command": build_cli_command("diagnose", path),
            "motion --metrics events": build_cli_command("motion", path, "--metrics", "events"),
            "reading only": build_python_command(read_script, path),
        },
    )
