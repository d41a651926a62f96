"""Seeded studies for the tests of the analyses."""

import numpy as np
import polars as pl


def build_runs(*rows):
    """Build runs from rows of (policy, task, outcome, items loaded, items moved, seconds)."""
    names = ["policy", "task", "outcome", "items_total", "items_moved", "duration_s"]
    return pl.DataFrame(list(rows), names, orient="row")


# The worked example of the PhAIL article.
ARTICLE = build_runs(
    *[("A", "cups", "Success", 10, 10, 120)] * 2,
    *[("A", "cups", "Ran out of time", 10, 6, 300)] * 2,
    ("B", "cups", "Success", 10, 10, 120),
    *[("B", "cups", "Ran out of time", 10, moved, 300) for moved in (8, 7, 7)],
)


def build_trajectory(t, x, *, clock=True, **labels):
    """Build the step table of one episode that moves along x."""
    steps = {"step": np.arange(len(x)), "x": x, "y": 0.0, "z": 0.0} | ({"t": t} if clock else {})
    return pl.DataFrame(steps | {"episode": 0, "policy": "p", "success": True} | labels)


def build_step_study(seed, *, policies=("p",), effects=None, tasks=3, episodes=12, rate=20):
    """Build noisy reaches. `effects` gives each condition's factor on the noise, and so on jerk."""
    rng, frames = np.random.default_rng(seed), []
    names = ["x", "y", "z", "q0", "q1", "finger_0", "finger_1"]
    for policy in policies:
        for condition, factor in {"baseline": 1.0, **(effects or {})}.items():
            for task in range(tasks):
                failure_rate = rng.uniform(0, 0.3)
                for episode in range(episodes):
                    t = np.arange(rng.integers(25, 40)) / rate
                    signals = np.sin(t + rng.uniform(0, 6, (7, 1)))
                    signals += rng.normal(0, 0.002 * factor, signals.shape)
                    labels = {"policy": policy, "condition": condition, "task": f"task {task}"}
                    labels |= {"episode": episode, "success": bool(rng.random() > failure_rate)}
                    frames.append(
                        pl.DataFrame({"t": t, **dict(zip(names, signals, strict=True)), **labels})
                    )
    return pl.concat(frames)


def build_durations(**durations_by_condition):
    """Build one task's episodes from each condition's durations; None is a failure."""
    rows = [
        ("p", condition, duration is not None, 9.0 if duration is None else float(duration))
        for condition, durations in durations_by_condition.items()
        for duration in durations
    ]
    return pl.DataFrame(rows, ["policy", "condition", "success", "duration_s"], orient="row")
