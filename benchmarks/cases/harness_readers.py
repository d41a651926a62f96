"""The readers of vla-eval, inspect-robots, LeRobot's `eval_info.json` and LIBERO logs."""

import importlib
import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    Case,
    build_cli_command,
    build_python_command,
    build_script_command,
    ensure_input,
    install_peer,
)
from robotally.suites.libero import TASKS

sys.path.append(str(Path(__file__).parents[2] / "tests"))
writers = importlib.import_module("support.write_harness")
result_writers = importlib.import_module("support.write_results")

MOTION = "import sys, robotally; robotally.motion(robotally.read(sys.argv[1]))"
SUCCESS = "import sys, robotally; robotally.success(robotally.read(sys.argv[1]))"
READ_BYTES = """
import pathlib, sys
root = pathlib.Path(sys.argv[1])
for path in root.rglob("*.json*") if root.is_dir() else [root]:
    with path.open("rb") as file:
        while file.read(1 << 20):
            pass
"""


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    data_directory = directory / "harness"
    steps = 1_000_000 if large else 10_000
    for name, length, has_joints in [
        ("recording", 200, False),
        ("recording with joints and a clock", 200, True),
        ("recording of long episodes", steps // 10, False),
    ]:
        write = partial(_write_recording, steps // length, length, has_joints)
        path = ensure_input(data_directory / f"{name}-{steps}", write) / "recording-run.sqlite"
        yield _build_case(f"motion, vla-eval {name}, {steps:,} steps", "motion", path)
    export = ensure_input(data_directory / f"export-{steps}", partial(_write_export, steps // 200))
    yield _build_case(f"motion, vla-eval JSONL, {steps:,} steps", "motion", export)

    recording = data_directory / f"recording-{steps}" / "recording-run.sqlite"
    exporter = install_peer(directory, "vla-eval==0.8.0") / "vla-eval"
    yield Case(
        f"success, vla-eval recording, {steps:,} steps",
        {
            "robotally success": build_cli_command("success", recording),
            "vla-eval export": [
                exporter,
                "export",
                recording,
                "--output-dir",
                data_directory / "exported",
            ],
        },
    )
    episodes = 50_000 if large else 500
    for name, write in [
        ("vla-eval aggregates", _write_aggregates),
        ("inspect-robots logs", _write_inspect_logs),
        ("eval_info.json", _write_eval_infos),
    ]:
        path = ensure_input(data_directory / f"{name}-{episodes}", partial(write, episodes))
        yield _build_case(f"success, {name}, {episodes:,} episodes", "success", path)
    episodes = 200_000 if large else 2_000
    for style in ("plain", "rich"):
        write = partial(_write_log, episodes, style)
        log = ensure_input(data_directory / f"log-{style}-{episodes}", write) / "eval.log"
        yield Case(
            f"success, LIBERO log ({style}), {episodes:,} episodes",
            {
                "robotally success": build_cli_command("success", log),
                "regex script": build_script_command("harness_log.py", log),
                "reading the bytes": build_python_command(READ_BYTES, log),
            },
        )


def _write_log(episodes: int, style: str, directory: Path) -> None:
    flags = np.random.default_rng(0).random((10, episodes // 10)) < 0.8
    outcomes = list(zip(TASKS["libero_10"], flags.tolist(), strict=True))
    result_writers.write_libero_log(directory / "eval.log", outcomes, "libero_10", style)


def _build_case(name: str, command: str, path: Path) -> Case:
    return Case(
        name,
        {
            f"robotally {command}": build_cli_command(command, path),
            "Python API": build_python_command(MOTION if command == "motion" else SUCCESS, path),
            "json.loads script": build_script_command(f"harness_{command}.py", path),
            "reading the bytes": build_python_command(READ_BYTES, path),
        },
    )


class _Steps:
    """An episode's rows, generated lazily, with float32 values as in LIBERO."""

    def __init__(self, seed: int, length: int, has_joints: bool) -> None:
        self.seed, self.length, self.has_joints = seed, length, has_joints

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[dict[str, object]]:
        walk = np.random.default_rng(self.seed).normal(0, 0.01, (self.length, 21)).cumsum(axis=0)
        for step, values in enumerate(walk.astype(np.float32).tolist()):
            row = {"reward": 0.0, "done": False, "success": False}
            row |= {"action": [*values[:6], -1.0], "state": values[6:14]}
            yield row | (
                {"joint_pos": values[14:], "sim_time": step * 0.05} if self.has_joints else {}
            )


def _build_run(episodes: int, length: int, has_joints: bool = False, seed: int = 0):
    run = writers.VlaEvalRun()
    for i, draw in enumerate(np.random.default_rng(seed).random(episodes).tolist()):
        run.add_episode(f"task {i % 10}", i // 10, draw < 0.8, _Steps(i, length, has_joints))
    return run


def _write_recording(episodes: int, length: int, has_joints: bool, directory: Path) -> None:
    _build_run(episodes, length, has_joints).write_recording(directory)


def _write_export(episodes: int, directory: Path) -> None:
    run = _build_run(episodes, 200)
    run.write_aggregate(directory)
    run.write_exports(directory)


def _write_aggregates(episodes: int, directory: Path) -> None:
    for policy in range(5):
        _build_run(episodes // 5, 200, seed=policy).write_aggregate(directory / f"policy{policy}")


def _write_inspect_logs(episodes: int, directory: Path) -> None:
    directory.mkdir()
    flags = np.random.default_rng(0).random((episodes // 100, 20, 5)) < 0.8
    for i, log in enumerate(flags.tolist()):
        scenes = [
            {"epochs": [{"success_at_end": float(flag), "episode_length": 80.0} for flag in scene]}
            for scene in log
        ]
        names = {"policy": f"policy{i % 5}", "task": f"task {i // 5}"}
        writers.write_inspect_log(directory / f"task_{i:08x}.json", scenes, **names)


def _write_eval_infos(episodes: int, directory: Path) -> None:
    flags = np.random.default_rng(0).random((5, episodes // 25, 5)) < 0.8
    for policy, tasks in enumerate(flags.tolist()):
        info = writers.build_eval_info(
            {("libero_10", i): task_flags for i, task_flags in enumerate(tasks)}
        )
        (directory / f"policy{policy}").mkdir(parents=True)
        (directory / f"policy{policy}" / "eval_info.json").write_text(json.dumps(info, indent=2))
