"""Detect the tool that wrote a file, which determines the control rate and the row alignment."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import numpy as np

from robotally.readers.formats._datasets.h5 import Hdf5File
from robotally.readers.parsing.json_documents import parse_json
from robotally.suites import libero

ROBOMIMIC, ROBOSUITE, LIBERO, ISAAC_LAB = "robomimic", "robosuite", "LIBERO", "Isaac Lab"


class _SimulationArguments(msgspec.Struct):
    dt: float = 0
    decimation: float = 0


class _EnvironmentArguments(msgspec.Struct):
    env_name: str | None = None
    env_kwargs: dict[str, Any] = {}
    sim_args: _SimulationArguments = msgspec.field(default_factory=_SimulationArguments)


@dataclass(frozen=True)
class Header:
    """The attributes of a file's `data` group."""

    task: str | None
    suite: str | None
    settings: dict[str, Any]  # the keyword arguments of a robosuite environment
    step_s: float  # Isaac Lab's control period; 0 if it is not recorded
    is_libero: bool


@dataclass(frozen=True)
class Dialect:
    """The properties that files must share to be read as one source."""

    name: str
    widths: tuple[tuple[str, int | None], ...]
    rate_hz: float | None
    rate_source: str | None
    initial_row: bool
    robots: tuple[str, ...]
    has_panda_gripper: bool
    may_have_sparse_rewards: bool


def read_header(file: Hdf5File, cache: dict[tuple[str, ...], Header]) -> Header:
    """Return the header of `file`. Files with equal attributes share one entry of `cache`."""
    names = ("env_args", "env_info", "bddl_file_name")
    attributes = tuple(str(file.read_attribute("data", name) or "") for name in names)
    if attributes not in cache:
        cache[attributes] = _parse_header(file.path, *attributes)
    return cache[attributes]


def _parse_header(path: Path, env_args: str, env_info: str, bddl_file_name: str) -> Header:
    arguments = parse_json(env_args or "{}", _EnvironmentArguments, path)
    settings = arguments.env_kwargs or parse_json(env_info or "{}", dict[str, Any], path)
    bddl_path = PurePosixPath(bddl_file_name)
    return Header(
        task=libero.parse_task_name(bddl_path) or arguments.env_name or settings.get("env_name"),
        suite=bddl_path.parent.name if bddl_path.parent.name.startswith("libero") else None,
        settings=settings,
        step_s=arguments.sim_args.dt * arguments.sim_args.decimation,
        is_libero=bool(bddl_path.name),
    )


def detect_dialect(file: Hdf5File, group: str, header: Header) -> Dialect:
    """Identify the dialect of `file` from `header` and the arrays of the episode `group`."""
    widths = file.read_widths(group)
    has_observations = any(name.startswith("obs/") for name in widths)
    has_libero_arrays = {"obs/ee_states", "obs/gripper_states"} <= set(widths)
    rate, rate_source = header.settings.get("control_freq"), "the file's control_freq"
    initial_row = True
    if any(name.startswith(("initial_state/", "states/")) for name in widths) or header.step_s:
        name = ISAAC_LAB
        rate, rate_source = header.step_s and 1 / header.step_s, "the file's dt and decimation"
    elif has_observations and (header.is_libero or has_libero_arrays):
        name, initial_row = LIBERO, False
        if rate is None:
            rate, rate_source = libero.RATE_HZ, libero.RATE_SOURCE
    elif not has_observations and widths.get("states") and "robots" in header.settings:
        name = ROBOSUITE
        if len(times := file.read_array(f"{group}/states")[:, 0]) > 1:
            period = float(np.median(np.diff(times)))
            if period > 0:
                rate, rate_source = 1 / period, "the simulator's clock in states"
                initial_row = bool(times[0] < period / 2)
    else:
        name = ROBOMIMIC
    robots = header.settings.get("robots", [])
    return Dialect(
        name,
        tuple(widths.items()),
        round(float(rate), 6) if rate else None,
        rate_source if rate else None,
        initial_row,
        robots=(robots,) if isinstance(robots, str) else tuple(map(str, robots)),
        may_have_sparse_rewards=name in (ROBOMIMIC, ROBOSUITE)
        and not (header.is_libero or header.settings.get("reward_shaping")),
        has_panda_gripper=header.task != "Wipe"
        and header.settings.get("gripper_types", "default") in ("default", "PandaGripper"),
    )
