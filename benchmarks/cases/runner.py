"""The runner, against a loop that takes the same steps and records nothing."""

import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    Case,
    build_cli_command,
    build_python_command,
    build_script_command,
    ensure_input,
)
from robotally.runner.jobs import iter_jobs
from robotally.storage.study.study_file import load_study
from robotally_client.rollout.environments.gymnasium import InitialState
from robotally_client.rollout.environments.metaworld import MetaWorldEnvironment
from robotally_client.rollout.specs import derive_seed

STUDY = """episodes = {episodes}
[environment]
kind = "metaworld"
tasks = ["button-press-topdown-v3", "door-open-v3", "drawer-open-v3", "pick-place-v3", "push-v3"]
[policies]
expert = "robotally.runner.experts:MetaWorldExpert"
"""
RECORD_SCRIPT = """import sys, pathlib
from robotally.runner.run import record_study
record_study(*map(pathlib.Path, sys.argv[1:3]), int(sys.argv[3]), None)"""


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    directory = directory / "runner"
    directory.mkdir(exist_ok=True)
    episodes_per_task = 200 if large else 4
    study, output = directory / f"study-{episodes_per_task}.toml", directory / "runs"
    study.write_text(STUDY.format(episodes=episodes_per_task))
    layouts = ensure_input(study.with_suffix(".json"), partial(_write_layouts, study))
    yield Case(
        f"run, {5 * episodes_per_task} MetaWorld episodes",
        {
            "bare loop": build_script_command("runner_bare_loop.py", layouts),
            "one worker, no report": build_python_command(RECORD_SCRIPT, study, output, "1"),
            "two workers, no report": build_python_command(RECORD_SCRIPT, study, output, "2"),
            "command, two workers": build_cli_command("run", study, "-o", output, "--workers", "2"),
        },
        prepare=partial(shutil.rmtree, output, ignore_errors=True),
        repeats=1 if large else None,
    )


def _write_layouts(study_file: Path, path: Path) -> None:
    """Write the study's initial layouts to `path`, so that the bare loop takes identical steps."""
    study = load_study(study_file)
    environments = {
        name: MetaWorldEnvironment(study.environment, name, task)
        for name, task in study.tasks.items()
    }
    layouts = {name: [] for name in environments}
    for job in iter_jobs(study):
        environment = environments[job.task]
        environment.reset(InitialState(job.episode_index, 0, derive_seed(study, job, "start"), {}))
        layouts[job.task].append(environment.env._last_rand_vec.tolist())
    path.write_text(json.dumps(layouts))
