"""Write episodes as plain step tables, through pandas."""

import numpy as np
import pandas as pd
from support.datasets import stack_state
from support.study import EVERY_STATE, RATE, Format

_COLUMNS = ["ee_x", "ee_y", "ee_z", *(f"joint_{i}" for i in range(7)), "finger_0", "finger_1"]


def _build_steps(episode):
    labels = {"episode": episode.number, "task": episode.task, "success": episode.success}
    times = np.arange(episode.steps + 1) / RATE
    return pd.DataFrame(stack_state(episode), columns=_COLUMNS).assign(t=times, **labels)


def write_csv_steps(directory, episodes):
    pd.concat(map(_build_steps, episodes)).to_csv(directory / "steps.csv", index=False)


def write_parquet_steps(directory, episodes):
    table = pd.concat(map(_build_steps, episodes), ignore_index=True)
    table.to_parquet(directory / "steps.parquet")


FORMATS = [
    Format("CSV steps", "", write_csv_steps, ["*.csv"], rows=EVERY_STATE),
    Format("Parquet steps", "", write_parquet_steps, ["*.parquet"], rows=EVERY_STATE),
]
