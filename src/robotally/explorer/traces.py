"""The traces of one episode, and the band of the baseline episodes that it is drawn over."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from robotally.analyses.unusual.traces import downsample_trajectory
from robotally.episodes.fields import IS_LABELLED, IS_SUCCESS, KEY
from robotally.explorer.catalog import ID, Catalog

MAX_BAND_EPISODE_COUNT = 20
MIN_BAND_EPISODE_COUNT = 3

_BAND_SIGNALS = ("speed", "joint_speed", "z", "gripper")
_BAND_POINT_COUNT = 150
_BAND_QUANTILES = {"low": 0.1, "median": 0.5, "high": 0.9}


def read_trace(catalog: Catalog, episode_id: int) -> dict[str, Any] | None:
    """Return an episode's `samples` by column, or None if it has no trajectory.

    Without `has_clock`, the column `time_s` counts steps.
    """
    for samples, has_clock in _read_samples(catalog, [catalog.get_row(episode_id)[KEY]]):
        return {"has_clock": has_clock, "samples": samples.to_dict(as_series=False)}
    return None


def compute_band(catalog: Catalog, episode_id: int) -> dict[str, Any] | None:
    """Return the quantiles and paths of the baseline episodes, or None if there are too few.

    At each time the quantiles are over the episodes that have not ended.
    """
    row = catalog.get_row(episode_id)
    # With the policy hidden, a band of one policy's episodes would identify it.
    shared = [name for name in ("policy", "suite", "task") if name in catalog.columns]
    candidates = catalog.table.select(ID, KEY, "outcome", "condition", *shared).filter(
        *(pl.col(name) == row[name] for name in shared), pl.col(ID) != episode_id
    )
    if "condition" in catalog.columns:
        candidates = candidates.filter(pl.col("condition").eq_missing(catalog.baseline))
    are_successes = candidates.filter(IS_SUCCESS).height >= MIN_BAND_EPISODE_COUNT
    candidates = candidates.filter(IS_SUCCESS if are_successes else ~IS_LABELLED | IS_SUCCESS)
    keys = candidates[KEY].head(MAX_BAND_EPISODE_COUNT).to_list()
    traces = _read_samples(catalog, keys) if len(keys) >= MIN_BAND_EPISODE_COUNT else []
    has_clock = any(has_clock for _, has_clock in traces)
    frames = [samples for samples, own_clock in traces if own_clock == has_clock]
    if len(frames) < MIN_BAND_EPISODE_COUNT:
        return None
    frames.sort(key=lambda frame: frame["time_s"][-1])  # the order of reading follows the sources
    paths = [frame.select("x", "y") for frame in frames if "x" in frame.columns]
    return {
        "episode_count": len(frames),
        "are_successes": are_successes,
        "has_clock": has_clock,
        "signals": {name: _compute_quantiles(frames, name) for name in _BAND_SIGNALS},
        "paths": [path.gather_every(1 + path.height // 100).rows() for path in paths],
    }


def _read_samples(catalog: Catalog, keys: list[int]) -> list[tuple[pl.DataFrame, bool]]:
    table = catalog.episodes.table.filter(pl.col(KEY).is_in(keys))
    traces = []
    for trajectory in replace(catalog.episodes, table=table).iter_trajectories():
        has_clock, max_rate = trajectory.t is not None, catalog.measurements.analysis_rate
        if not has_clock:
            signals = (trajectory.ee, trajectory.joints, trajectory.gripper)
            row_count = max((len(signal) for signal in signals if signal is not None), default=0)
            trajectory, max_rate = replace(trajectory, t=np.arange(row_count, dtype=float)), None
        samples = downsample_trajectory(trajectory, max_rate)
        if samples.width > 1:
            traces.append((samples, has_clock))
    return traces


def _compute_quantiles(frames: list[pl.DataFrame], name: str) -> list[dict[str, float]]:
    frames = [frame for frame in frames if name in frame.columns]
    if len(frames) < MIN_BAND_EPISODE_COUNT:
        return []
    times = np.linspace(0, frames[-MIN_BAND_EPISODE_COUNT]["time_s"][-1], _BAND_POINT_COUNT)
    values = [np.interp(times, frame["time_s"], frame[name], right=np.nan) for frame in frames]
    points = pl.DataFrame({"time_s": np.tile(times, len(frames)), "value": np.concatenate(values)})
    quantiles = {key: pl.col("value").quantile(q, "linear") for key, q in _BAND_QUANTILES.items()}
    finite = points.filter(pl.col("value").is_finite())
    return finite.group_by("time_s").agg(**quantiles).sort("time_s").to_dicts()
