"""Scripted pick-and-place episodes with known events, and the F1 score of detected events."""

from typing import NamedTuple

import numpy as np
import polars as pl


class Gripper(NamedTuple):
    """The signal when the gripper is open, holds the object, and is empty."""

    open: float = 0.08
    held: float = 0.035
    empty: float = 0.002
    wander: float = 0.0  # the standard deviation of `empty` between closings
    noise: float = 0.0


def simulate_episode(rng, script, gripper=Gripper(), rate=20, pace=1.0):  # noqa: B008
    """Return the steps of `script`, and its events as (time_s, kind).

    The words of `script` are miss, slip, stall, place, misplace (a release away from the target),
    hover (near the object, with the gripper open) and rest (without any motion).
    """
    times, states, events = [0.0], [np.array([0, 0, 0.3, gripper.open])], []
    pace *= rng.lognormal(0, 0.05)

    def move(seconds, position=None, opening=None, kind=None):
        events.extend((times[-1], name) for name in (kind or "").split())
        position = states[-1][:3] if position is None else position
        states.append(np.append(position, states[-1][3] if opening is None else opening))
        times.append(times[-1] + seconds * pace)

    for word in script.split():
        item = np.array([0.3, -0.2, 0.02]) + rng.normal(0, 0.02, 3) * [1, 1, 0]
        above, empty = np.add(item, [0, 0, 0.15]), rng.normal(gripper.empty, gripper.wander)
        if word in ("stall", "rest"):
            move(4, kind="stall")
            continue
        move(1.0, above if word == "hover" else item)
        if word == "miss":
            move(0.4, opening=empty, kind="missed_grasp")
            move(0.8, above)
            move(0.3, opening=gripper.open)
        elif word != "hover":
            move(0.4, opening=gripper.held)
            move(0.8, above, kind="pick")
            if word == "slip":
                move(0.15, opening=empty, kind="slip")
                move(0.6, np.add(above, [0, 0.05, 0]))
                move(0.3, opening=gripper.open)
            else:
                is_delivery = word == "place"
                move(1.2, rng.normal([0.3, 0.3, 0.05], 0.01) if is_delivery else item)
                move(0.3, opening=gripper.open, kind="release" + " place" * is_delivery)
                move(0.4, np.add(states[-1][:3], [0, 0, 0.1]))
    t = np.arange(0, times[-1], 1 / rate)
    x, y, z, opening = (np.interp(t, times, values) for values in np.transpose(states))
    opening += rng.normal(0, gripper.noise, len(t))
    return {"t": t, "ee_x": x, "ee_y": y, "ee_z": z, "gripper": opening}, events


def simulate_study(scripts, seed=0, labels=None, **options):
    """Return the step table and the true events of `scripts`. One that ends with place succeeds."""
    rng, frames, events = np.random.default_rng(seed), [], []
    for number, script in enumerate(scripts):
        steps, episode_events = simulate_episode(rng, script, **options)
        fields = {"policy": "p", "episode": str(number), "success": script.split()[-1] == "place"}
        frames.append(pl.DataFrame(fields | (labels or {}) | steps))
        events += [(str(number), *event) for event in episode_events]
    return pl.concat(frames), pl.DataFrame(events, ["episode", "time_s", "kind"], orient="row")


def compute_f1(detected, truth, kind, tolerance_s=1.0):
    """Match each true event of `kind` to the nearest unmatched detected one of its episode."""
    keys = [name for name in truth.columns if name not in ("time_s", "kind")]
    found, expected = (
        frame.filter(kind=kind).select(pl.col(keys).cast(pl.String), "time_s")
        for frame in (detected, truth)
    )
    candidates, match_count = found.rows_by_key(keys), 0
    for key, rows in expected.rows_by_key(keys).items():
        times = [time for (time,) in candidates.get(key, [])]
        for (time,) in rows:
            errors = np.abs(np.subtract(times, time))
            if len(times) and errors.min() <= tolerance_s:
                del times[errors.argmin()]
                match_count += 1
    return 2 * match_count / (found.height + expected.height)
