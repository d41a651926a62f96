"""A page, beside the same analyses with no page."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.cases.core import generate_runs, generate_steps
from benchmarks.harness import Case, build_cli_command, build_python_command, ensure_input

PAGE_SCRIPT = "import sys, robotally; robotally.report(sys.argv[1]).save(sys.argv[2])"
ANALYSES_SCRIPT = """
import sys, robotally
episodes = robotally.read(sys.argv[1])
for name in sys.argv[2:]:
    getattr(robotally, name)(episodes)
"""
RUN_ANALYSES = ("success", "throughput", "compare")
STEP_ANALYSES = ("motion", "success", "items", "compare", "robustness")


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    # The inputs have the names that `core` gives them, so they are made once.
    directory = directory / "core"
    count = 49_000 if large else 500
    study = generate_steps(count) if large else generate_steps(count, suites=1, policies=1, tasks=5)
    path = ensure_input(directory / f"{count:,} episodes.parquet", study.sink_parquet)
    yield _build_case(
        f"{count:,} episodes", path, [n for n in STEP_ANALYSES if large or n != "compare"]
    )
    if large:
        for name, shape in [("200 policies", (200, 4)), ("10,000 tasks", (2, 10_000))]:
            yield _build_case(
                name,
                ensure_input(directory / f"{name}.csv", generate_runs(100_000, *shape).write_csv),
                RUN_ANALYSES,
            )
    else:
        yield _build_case(
            "1,000 runs",
            ensure_input(directory / "1000.csv", generate_runs(1000).write_csv),
            RUN_ANALYSES,
        )


def _build_case(name: str, path: Path, analyses: Sequence[str]) -> Case:
    page = path.with_suffix(".html")
    return Case(
        f"report, {name}",
        {
            "command": build_cli_command("report", path, "-o", page),
            "Python": build_python_command(PAGE_SCRIPT, path, page),
            "its analyses, with no page": build_python_command(ANALYSES_SCRIPT, path, *analyses),
        },
    )
