"""File writers and helpers that the `write_*` modules of the dataset formats share."""

import json
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support.study import RATE

EPOCH_NS = 1_750_000_000_123_456_000
STEP_NS = round(1e9 / RATE)
ARM_JOINTS = [f"panda_joint{number}" for number in range(1, 8)]
FINGER_JOINTS = ["panda_finger_joint1", "panda_finger_joint2"]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2))


def write_json_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def write_parquet(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(build_arrow_table(columns), path)


def build_arrow_table(columns):
    """A 2-D array becomes a list column."""

    def to_arrow(values):
        if getattr(values, "ndim", 1) == 1:
            return pa.array(values)
        offsets = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
        return pa.ListArray.from_arrays(offsets, values.ravel())

    return pa.table({name: to_arrow(values) for name, values in columns.items()})


def group_by_task(episodes):
    return [(task, list(group)) for task, group in groupby(episodes, lambda episode: episode.task)]


def mark_last_step(episode):
    return np.arange(episode.steps) == episode.steps - 1


def build_success_flags(episode):
    """Return one flag per step, which is set only on the last step of a success."""
    return mark_last_step(episode) & episode.success


def stack_state(episode):
    """Return the columns ee (3), joints (7) and fingers (2)."""
    return np.hstack([episode.ee, episode.joints, episode.fingers])
