"""The positions, speeds and gripper openings of a few episodes, downsampled for charts."""

from dataclasses import replace
from math import ceil

import numpy as np
import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import KEY
from robotally.episodes.trajectories.iterator import EpisodeTrajectory, assemble_trajectories

TYPICAL_KEY = "_typical_key"

_MAX_POINT_COUNT = 500
_COLUMNS = ("time_s", "x", "y", "z", "speed", "joint_speed", "gripper")


def build_traces(episodes: Episodes, outliers: pl.DataFrame, max_rate: float | None) -> ResultTable:
    """Sample each of `outliers` and its typical episode, at no more than `max_rate` Hz."""
    roles = pl.concat(
        outliers.select("number", pl.col(key).alias(KEY), role=pl.lit(role))
        for role, key in [("unusual", KEY), ("typical", TYPICAL_KEY)]
    )
    table = episodes.table.filter(pl.col(KEY).is_in(roles[KEY].implode()))
    batches = replace(episodes, table=table).iter_batches(["ee", "joints", "fingers", "gripper"])
    frames = [pl.DataFrame(schema={KEY: pl.UInt32} | dict.fromkeys(_COLUMNS, pl.Float64))]
    for trajectory in assemble_trajectories(table, batches):
        key = pl.lit(table[KEY][trajectory.index], pl.UInt32).alias(KEY)
        frames.append(downsample_trajectory(trajectory, max_rate).with_columns(key))
    samples = pl.concat(frames, how="diagonal").fill_nan(None).drop_nulls("time_s")
    return ResultTable(
        roles.join(samples, on=KEY).drop(KEY).sort(pl.all()), ["number", "role", "time_s"]
    )


@np.errstate(divide="ignore", invalid="ignore")
def downsample_trajectory(trajectory: EpisodeTrajectory, max_rate: float | None) -> pl.DataFrame:
    """Return time_s and the recorded ones of x, y, z, speed, joint_speed and gripper.

    The frame has at most 500 rows, at no more than `max_rate` Hz. It is empty without a clock.
    """
    if trajectory.t is None or len(trajectory.t) < 2:
        return pl.DataFrame()
    rate_ratio = 1 / (np.median(np.diff(trajectory.t)) * max_rate) if max_rate else 1
    stride = max(
        ceil(len(trajectory.t) / _MAX_POINT_COUNT), round(np.nan_to_num(rate_ratio, posinf=1))
    )
    t = trajectory.t[::stride]
    columns = {"time_s": t}
    for name, positions in [("speed", trajectory.ee), ("joint_speed", trajectory.joints)]:
        if positions is not None:
            step_lengths = np.linalg.norm(np.diff(positions[::stride], axis=0), axis=1)
            columns[name] = np.append(np.nan, step_lengths / np.diff(t))
    if trajectory.ee is not None:
        columns |= dict(zip("xyz", trajectory.ee[::stride].T, strict=True))
    if trajectory.gripper is not None:
        columns["gripper"] = trajectory.gripper[::stride]
    return pl.DataFrame(columns)
