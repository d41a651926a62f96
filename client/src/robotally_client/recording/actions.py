"""Buffer the actions of a running episode."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from robotally_client.errors import InputError
from robotally_client.fields import Signal
from robotally_client.recording.log_format import SAMPLE_DTYPE


class ActionBuffer:
    """Copies of the actions, by sample index. Unlike the state, any sample may lack one."""

    def __init__(self) -> None:
        self.sample_indices: list[int] = []
        self.times: list[float] = []  # empty without a clock
        self._rows: list[bytes] = []
        self._chunk_starts: list[bool | None] = []

    def encode_action(self, action: ArrayLike) -> bytes:
        """Return the bytes of `action`, which must be as wide as the earlier ones."""
        try:
            row = np.asarray(action, SAMPLE_DTYPE).tobytes()
        except (TypeError, ValueError) as error:
            cause = f"action must be an array of numbers: {error}"
            raise InputError(cause, code="invalid_signal", values={"signal": "action"}) from error
        expected_size = len(self._rows[0]) if self._rows else len(row) or SAMPLE_DTYPE.itemsize
        if len(row) != expected_size:
            expected, width = (size // SAMPLE_DTYPE.itemsize for size in (expected_size, len(row)))
            raise InputError(
                f"action must have {expected} values per step, got {width}.",
                code="signal_width_mismatch",
                values={"signal": "action", "expected_width": expected, "width": width},
            )
        return row

    def add_row(self, row: bytes, chunk_start: bool | None, index: int, t: float | None) -> None:
        """Add the result of `encode_action` as that of the sample `index`, at the time `t`."""
        self._rows.append(row)
        self._chunk_starts.append(chunk_start)
        self.sample_indices.append(index)
        if t is not None:
            self.times.append(t)

    def encode_signals(self, sample_count: int) -> dict[Signal, np.ndarray]:
        """Return "action" and, if any chunk started, "chunk_start", each of shape (rows, width).

        With a clock there is a row for each of `times`. Otherwise there is one for each sample,
        which is NaN if the sample has no action.
        """
        if not self._rows:
            return {}
        actions = np.frombuffer(b"".join(self._rows), SAMPLE_DTYPE).reshape(len(self._rows), -1)
        signals: dict[Signal, np.ndarray] = {"action": actions}
        if any(self._chunk_starts):
            signals["chunk_start"] = np.array(self._chunk_starts, SAMPLE_DTYPE)[:, None]
        if not self.times:
            for name, values in signals.items():
                signals[name] = np.full((sample_count, values.shape[1]), math.nan, SAMPLE_DTYPE)
                signals[name][self.sample_indices] = values
        return signals
