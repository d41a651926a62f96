"""LIBERO's task names."""

import re
from pathlib import PurePath


def parse_task_name(file: PurePath) -> str:
    """Derive the task name from the path of a BDDL or demonstration `file`, as LIBERO does."""
    name = file.stem.removesuffix("_demo")
    # libero_90 repeats instructions across scenes, so its names keep the scene prefix.
    if not file.parent.name.startswith("libero_90"):
        name = re.sub(r"^[A-Z_]+SCENE\d+_", "", name)
    return name.replace("_", " ")
