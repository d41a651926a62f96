"""One small simulated study, and the convention for writing it in every format.

Each `tests/support/write_*.py` has a list `FORMATS` of `Format`. The conformance suite
(`tests/readers/test_conformance.py`) writes the study with each and reads it back.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

RATE = 20.0
TASKS = ("lift the cube", "open the drawer")

# Which of an episode's steps + 1 states a format keeps.
AFTER_EACH_ACTION = slice(1, None)
BEFORE_EACH_ACTION = slice(0, -1)
EVERY_STATE = slice(None)


@dataclass(frozen=True)
class Episode:
    """Signals have `steps + 1` rows: row 0 is the state before any action."""

    number: int  # unique in the study, from 0
    task: str
    success: bool
    ee: np.ndarray  # (rows, 3), m
    joints: np.ndarray  # (rows, 7), rad
    fingers: np.ndarray  # (rows, 2), m; of opposite signs, as robosuite's Panda has them

    @property
    def steps(self):
        """Differs between all episodes of a study, so it identifies an episode."""
        return len(self.ee) - 1

    @property
    def gripper(self):
        return np.abs(self.fingers).sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Format:
    """How to write the study in one format, and what that format can hold."""

    name: str
    reader: str  # its module in robotally.readers.formats; "" for a plain table
    # Writes into an existing, empty directory. Returns the options that `read` needs for that
    # directory, if any, such as {"labels": path}; side files go in its parent.
    write: Callable[[Path, Sequence[Episode]], Mapping[str, object] | None]
    # Globs under the directory. The first match of each is truncated, and then filled with
    # noise; reading must then raise an InputError that names it.
    fragile: Sequence[str]
    signals: Sequence[str] = ("ee", "joints", "fingers")  # or "gripper"; () without trajectories
    rows: slice = field(default_factory=lambda: AFTER_EACH_ACTION)
    tasks: bool = True  # whether it keeps the task's text
    outcomes: bool = True  # False: every episode reads as unlabelled
    all_succeed: bool = False  # True: it can hold successes only, and is given only those
    lengths: bool = True  # False: it has neither steps nor durations; only counts are compared


def build_study(episodes=6, steps=40, seed=0):
    """Return smooth random trajectories, grouped by task. Values are exact in float32."""
    random = np.random.default_rng(seed)

    def draw_signal(rows, width, size):
        t = np.arange(rows)[:, None] / RATE
        speed, phase = random.uniform(1, 4, (2, width))
        values = size * np.sin(speed * t + phase) + random.normal(0, size / 500, (rows, width))
        return values.astype(np.float32).astype(np.float64)

    def build_episode(number):
        rows = steps + number + 1
        return Episode(
            number=number,
            task=TASKS[number * len(TASKS) // episodes],
            success=number % 3 != 1,
            ee=draw_signal(rows, 3, 0.2),
            joints=draw_signal(rows, 7, 1.0),
            fingers=np.abs(draw_signal(rows, 1, 0.04)) * [1, -1],
        )

    return [build_episode(number) for number in range(episodes)]
