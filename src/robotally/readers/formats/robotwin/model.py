"""One RoboTwin run, from a console log or a `_result.txt`."""

from pathlib import Path
from typing import NamedTuple

import polars as pl


class Setting(NamedTuple):
    """The arguments of RoboTwin's evaluation script."""

    task: str
    policy: str
    task_config: str
    checkpoint: str


class Run(NamedTuple):
    path: Path
    name: str  # distinguishes runs of one setting
    setting: Setting | None  # None if the file was moved out of RoboTwin's directory layout
    episodes: pl.DataFrame  # `episode` and `outcome`; from a console log, `start` too
