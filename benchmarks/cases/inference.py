"""`compare`, `items`, `plan` and the sequential test."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl

from benchmarks.harness import (
    Case,
    build_cli_command,
    build_python_command,
    build_script_command,
    ensure_input,
    install_peer,
)
from benchmarks.item_runs import Policy, simulate_item_runs

IMPORTS = build_python_command("import numpy, polars, scipy.special")
SECONDS_PER_ITEM = {"a": 35, "b": 38, "c": 55, "d": 150}


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    def write_study(name: str, policies: Mapping[str, Policy]) -> tuple[Path, Path]:
        def write_files(path: Path) -> None:
            path.mkdir()
            runs, events = simulate_item_runs(0, policies)
            runs = runs.drop("trial").sample(fraction=1, shuffle=True, seed=0)
            runs.write_csv(path / "runs.csv")
            events.write_csv(path / "events.csv")
            runs.select(
                policy_id="policy", episode_idx="episode", success=pl.col("outcome") == "success"
            ).write_csv(path / "verdikt.csv")

        path = ensure_input(directory / f"inference-{name}", write_files)
        return path / "runs.csv", path / "events.csv"

    def build_compare_case(name: str, runs: Path, **peers: list) -> Case:
        call = "import sys, robotally; robotally.compare(sys.argv[1], metric='success').to_json()"
        commands = {
            "command": build_cli_command("compare", runs, "--metric", "success"),
            "Python": build_python_command(call, runs),
            "imports only": IMPORTS,
            "Polars and SciPy script": build_script_command("inference_compare.py", runs),
        }
        return Case(f"compare, {name}", commands | peers)

    def build_items_case(name: str, runs: Path, events: Path) -> Case:
        call = "import sys, robotally; robotally.items(sys.argv[1], events=sys.argv[2]).to_json()"
        lifelines = install_peer(directory, "lifelines==0.30.0") / "python"
        commands = {
            "command": build_cli_command("items", runs, "--events", events),
            "Python": build_python_command(call, runs, events),
            "lifelines, RMST intervals only": build_script_command(
                "inference_lifelines.py", runs, events, interpreter=lifelines
            ),
        }
        return Case(f"items, {name}", commands, repeats=1 if large else None)

    paper = write_study(
        "paper", {name: (pace, [40] * 4) for name, pace in SECONDS_PER_ITEM.items()}
    )
    if not large:
        runs, _ = write_study("1000", {"a": (25, [125] * 4), "b": (30, [125] * 4)})
        verdikt = [install_peer(directory, "verdikt-eval==0.3.1") / "verdikt", "compare"]
        # Its exit status is its verdict, which is no failure.
        verdikt = ["sh", "-c", '"$@" | grep -q .', "sh", *verdikt, runs.with_name("verdikt.csv")]
        fieldtrial = install_peer(directory, "fieldtrial==0.3.0") / "fieldtrial"
        wins = pl.read_csv(runs).filter(outcome="success")["policy"].sort().unique_counts()
        # It takes counts, not a file.
        fieldtrial_compare = [fieldtrial, "compare", *(f"{count}/500" for count in wins)]
        yield build_compare_case("1,000 runs", runs, verdikt=verdikt, fieldtrial=fieldtrial_compare)
        yield build_items_case("640 runs", *paper)
        plans = {
            "from rates": build_cli_command("plan", "--rates", "0.5", "0.7"),
            "from a pilot, every score": build_cli_command(
                "plan", paper[0], "--policies", "a", "c"
            ),
            "fieldtrial, from rates": [fieldtrial, "power", "--p1", "0.5", "--p2", "0.7"],
        }
        yield Case("plan", {"imports only": IMPORTS, **plans})
        script = (
            "import time; from robotally import SequentialTest; start = time.perf_counter(); "
            "test = SequentialTest(10**6, 0.001, {!r}); "
            "[test.update(n % 2, 1 - n % 2) for n in range(1000)]; "
            "print(time.perf_counter() - start)"
        )
        commands = {
            scores: build_python_command(script.format(scores)) for scores in ("binary", "graded")
        }
        yield Case("SequentialTest, start and 1,000 pairs", commands, self_timed=True)
        return

    checkpoints = {f"checkpoint {n}": (20 + n / 10, [125] * 4) for n in range(200)}
    yield build_compare_case("200 policies, 100,000 runs", write_study("policies", checkpoints)[0])
    tasks = {"a": (25, [5] * 10_000), "b": (26, [5] * 10_000)}
    yield build_compare_case("10,000 tasks, 100,000 runs", write_study("tasks", tasks)[0])
    large_classes = {name: (pace, [2500] * 4) for name, pace in SECONDS_PER_ITEM.items()}
    yield build_items_case("40,000 runs", *write_study("runs", large_classes))
    study = ("--sizes", "5,10,15,20,25,30", "--trials", "300", "--draws", "200")
    commands = {
        "command": build_python_command(
            "import subprocess, sys, time; start = time.perf_counter(); "
            "subprocess.run(sys.argv[1:], check=True); print(time.perf_counter() - start)",
            *build_cli_command("plan", paper[0], "--events", paper[1], *study),
        ),
        "NumPy loop, 3 trials' time x 100": build_script_command("inference_power.py", *paper),
    }
    yield Case("plan's power study, 35 million fits", commands, self_timed=True, repeats=1)
