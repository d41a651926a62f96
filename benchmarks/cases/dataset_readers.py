"""The readers of LeRobot, Positronic, HDF5, ManiSkill and ROS 2."""

import importlib
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness import (
    Case,
    build_cli_command,
    build_python_command,
    build_script_command,
    ensure_input,
)

sys.path.append(str(Path(__file__).parents[2] / "tests"))
study = importlib.import_module("support.study").study
hdf5, lerobot, maniskill, positronic, ros = (
    importlib.import_module(f"support.write_{name}")
    for name in ("hdf5", "lerobot", "maniskill", "positronic", "ros")
)

API_SCRIPT = """
import sys, robotally
robotally.motion(robotally.read(sys.argv[1], labels=(sys.argv[2:] or [None])[0]))
"""


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    count = 5_000 if large else 50
    write_v2 = partial(lerobot.write_lerobot, version="v2.1")
    write_v3 = partial(lerobot.write_lerobot, episodes_per_file=2_500)
    for name, baseline_format, write, episode_count, step_count in [
        ("LeRobot v2.1", "lerobot", write_v2, count, 200),
        ("LeRobot v3.0", "lerobot", write_v3, count, 200),
        ("LeRobot v3.0", "lerobot", lerobot.write_lerobot, 10, count * 20),
        ("LeRobot evaluation", "lerobot", lerobot.write_lerobot_evaluation, count // 5, 200),
        ("Positronic", "positronic", positronic.write_positronic, count // 2, 400),
        ("robomimic", "robomimic", hdf5.write_robomimic, count, 200),
        ("robomimic, one file per episode", "robomimic", _write_single_demos, count // 2, 200),
        ("Isaac Lab", "isaac_lab", hdf5.write_isaac_lab, count, 200),
        ("ManiSkill", "maniskill", maniskill.write_maniskill, count, 200),
        ("ROS 2 MCAP", "ros", ros.write_ros, count // 10, 600),
        ("ROS 2 SQLite", "ros", partial(ros.write_ros, storage="SQLITE3"), count // 10, 600),
    ]:
        label = f"{name}, {episode_count:,} episodes of {step_count:,} steps"
        write_input = partial(_write_episodes, write, episode_count, step_count)
        path = ensure_input(directory / "datasets" / label, write_input)
        labels = [path.with_name(f"{path.name}-labels.csv")] if baseline_format == "ros" else []
        script = ("dataset_motion.py", baseline_format, path, *labels)
        yield Case(
            f"motion, {label}",
            {
                "robotally motion": build_cli_command(
                    "motion", path, *(f"--labels={p}" for p in labels)
                ),
                "Python API": build_python_command(API_SCRIPT, path, *labels),
                "script on the format's library": build_script_command(*script),
                "only loading the arrays": build_script_command(*script, "-"),
            },
        )


def _write_episodes(
    write: Callable[..., object], episode_count: int, step_count: int, directory: Path
) -> None:
    episodes = [
        replace(
            study(1, step_count + number % 21 - 10, seed=number)[0],
            number=number,
            task=f"task {number * 5 // episode_count}",
            success=number % 5 > 0,
        )
        for number in range(episode_count)
    ]
    directory.mkdir()
    write(directory, episodes)


def _write_single_demos(directory: Path, episodes: list) -> None:
    for episode in episodes:
        header, demo = hdf5.build_robomimic_header(episode.task), hdf5.build_robomimic_demo(episode)
        hdf5.write_hdf5(directory / f"run_{episode.number}.hdf5", header, {"demo_0": demo})
