"""Batches of trajectories, stored as flat arrays with offsets."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotally_client.fields import SIGNALS as SIGNALS
from robotally_client.fields import Signal as Signal

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]


# One 1-D array per coordinate, of any numeric type; a (coordinates, rows) array is one too.
type Coordinates = Sequence[NDArray[Any]] | NDArray[Any]

BATCH_ROWS = 250_000  # the approximate row count of a batch


@dataclass(frozen=True)
class Batch:
    """Concatenated whole episodes, each with at least one row and sorted by time.

    Episode `index[i]` of its source has rows `offsets[i]:offsets[i + 1]`. `ee` has three
    coordinates, `joints` one per arm joint, `fingers` two and `gripper` one. `t` is a
    measured clock in seconds; without one, rows are control steps at the episode's `rate_hz`.
    Signals with different clocks are in separate batches that have the same episode index.
    """

    index: Ints
    offsets: Ints
    signals: Mapping[Signal, Coordinates]
    t: Floats | None = None
    # Each row's control step, where there is no clock and some steps are missing.
    step: Floats | None = None
    # For messages: the file of a row of this batch, and its row number there.
    locate: Callable[[int], tuple[str, int]] | None = None


@dataclass(frozen=True)
class Trajectory:
    """One episode, for readers that decode episodes individually. Signals have shape (rows, k)."""

    index: int
    signals: Mapping[Signal, ArrayLike]
    t: ArrayLike | None = None


def pack_batches(trajectories: Iterable[Trajectory]) -> Iterator[Batch]:
    """Pack episodes into batches; those with the same signals and widths share a batch."""
    pending: dict[object, list[Batch]] = {}
    row_count = 0
    for trajectory in trajectories:
        signals = {
            name: np.atleast_2d(np.asarray(values).T) for name, values in trajectory.signals.items()
        }
        t = None if trajectory.t is None else np.asarray(trajectory.t, np.float64)
        length = max([0 if t is None else len(t), *(a.shape[1] for a in signals.values())])
        if length == 0:
            continue
        shape = (t is None, *((name, len(values)) for name, values in signals.items()))
        batch = Batch(np.array([trajectory.index]), np.array([0, length]), signals, t)
        pending.setdefault(shape, []).append(batch)
        row_count += length
        if row_count >= BATCH_ROWS:
            yield from map(_concatenate_batches, pending.values())
            pending, row_count = {}, 0
    yield from map(_concatenate_batches, pending.values())


def _concatenate_batches(batches: list[Batch]) -> Batch:
    clocks = [batch.t for batch in batches if batch.t is not None]
    return Batch(
        index=np.concatenate([batch.index for batch in batches]),
        offsets=np.cumsum([0, *(batch.offsets[1] for batch in batches)]),
        signals={
            name: np.concatenate([batch.signals[name] for batch in batches], axis=1)
            for name in batches[0].signals
        },
        t=np.concatenate(clocks) if clocks else None,
    )
