"""Compute a frame's position by composing the chain of `/tf` transforms from a base frame."""

from collections.abc import Sequence

import numpy as np

from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.batch import Floats, Ints
from robotally.readers.formats.ros.cdr import Samples
from robotally.readers.formats.ros.samples import TimeSeries, build_time_series


def compute_tool_positions(
    base: str, tool: str, dynamic: Sequence[Samples], static: Sequence[Samples]
) -> TimeSeries | None:
    """Return the position of the frame `tool` in the frame `base`, shape (samples, 3).

    The times are those of the `dynamic` transform nearest to `tool`, within the interval that
    all transforms of the chain cover.
    """
    if not dynamic:
        return None
    parents = {samples.names[1]: samples.names[0] for samples in [*static, *dynamic]}
    chain = [tool]
    while chain[-1] != base:
        if chain[-1] not in parents or len(chain) > len(parents):
            frames = sorted({*parents, *parents.values()})
            raise InputError(
                f"/tf has no chain from {base} to {tool}.",
                f"Its frames are {format_list(frames, 40)}.",
                code="no_transform_chain",
                values={"frames": frames},
            )
        chain.append(parents[chain[-1]])
    links = [_collect_transforms(child, dynamic, static) for child in chain[:-1]]
    clocks = [times for times, _ in links if len(times) > 1]
    if not clocks:
        cause, remedy = f"{tool} is fixed in {base}.", "Use a base frame nearer to the root."
        raise InputError(cause, remedy, code="static_transform_chain")
    times = clocks[0]
    times = times[(times >= max(c[0] for c in clocks)) & (times <= min(c[-1] for c in clocks))]
    points = np.zeros((len(times), 3))
    for link in links:
        # Rotate by the unnormalized quaternion (v, w): p + w c + v x c, c = 2 v x p / |q|^2.
        poses = _interpolate_poses(times, link)
        vector, scalar = poses[:, 3:6], poses[:, 6:]
        cross = 2 * np.cross(vector, points) / (poses[:, 3:] ** 2).sum(axis=1, keepdims=True)
        points = poses[:, :3] + points + scalar * cross + np.cross(vector, cross)
    return TimeSeries(times, points) if len(times) else None


def _collect_transforms(
    child: str, dynamic: Sequence[Samples], static: Sequence[Samples]
) -> TimeSeries:
    """Return the poses of `child` in its parent: x, y, z and an xyzw quaternion."""
    groups = [samples for samples in dynamic if samples.names[1] == child]
    if series := build_time_series(groups, [range(7)] * len(groups)):
        return series
    latest = next(samples for samples in reversed(static) if samples.names[1] == child)
    return TimeSeries(latest.stamps_ns[-1:], latest.values[-1:])


def _interpolate_poses(times_ns: Ints, link: TimeSeries) -> Floats:
    """Interpolate linearly, because the transforms of a chain can have different stamps."""
    link_times, poses = link
    # q and -q are the same rotation; interpolating across a sign change would pass through zero.
    flips = np.where((poses[1:, 3:] * poses[:-1, 3:]).sum(axis=1) < 0, -1, 1)
    signs = np.cumprod(np.append(1, flips))[:, None]
    columns = np.hstack([poses[:, :3], poses[:, 3:] * signs]).T
    origin = link_times[0]
    return np.column_stack([np.interp(times_ns - origin, link_times - origin, c) for c in columns])
