"""The readers, in the order in which they are offered a path."""

import importlib
from functools import cache
from typing import cast

from robotally.core.entry_points import READER_GROUP, load_entry_points
from robotally.readers.protocol import Reader

READER_MODULES = (
    "robotally.readers.formats.hdf5",
    "robotally.readers.formats.inspect_robots",
    "robotally.readers.formats.lerobot",
    "robotally.readers.formats.lerobot_eval_info",
    "robotally.readers.formats.maniskill",
    "robotally.readers.formats.positronic",
    "robotally.readers.formats.robolab",
    "robotally.readers.formats.ros",
    "robotally.readers.formats.station",
    "robotally.readers.formats.store",
    "robotally.readers.formats.vla_eval",
    "robotally.readers.formats.calvin",
    "robotally.readers.formats.diffusion_policy",
    "robotally.readers.formats.isaac_arena",
    "robotally.readers.formats.simpler_env",
    "robotally.readers.formats.libero_log",
    "robotally.readers.formats.robotwin",
    "robotally.readers.formats.json_results",
    "robotally.readers.formats.markdown",
    "robotally.readers.formats.numpy_arrays",
    "robotally.readers.tabular",
)


@cache
def load_readers() -> dict[str, Reader]:
    """Return the readers of plug-ins, and then the built-in ones, by name."""
    plugins = {f"plugin:{name}": reader for name, reader in load_entry_points(READER_GROUP).items()}
    return plugins | {
        module.rpartition(".")[2]: cast("Reader", importlib.import_module(module))
        for module in READER_MODULES
    }
