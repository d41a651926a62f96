"""Buffer the samples of a running episode."""

from __future__ import annotations

import math
from array import array
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from robotally_client.errors import InputError
from robotally_client.fields import STATE_SIGNALS, Signal
from robotally_client.recording.actions import ActionBuffer
from robotally_client.recording.log_format import SAMPLE_DTYPE, Track

_FIXED_WIDTHS: dict[Signal, int] = {"ee": 3, "fingers": 2, "gripper": 1}
_VALUE_SIZE = SAMPLE_DTYPE.itemsize


@dataclass(slots=True)
class _SignalBuffer:
    width: int
    rows: list[bytes] = field(default_factory=list)
    times: array[float] = field(default_factory=lambda: array("d"))


class SampleBuffer:
    """Copies of each signal's samples. With a clock, each signal has its own sample times."""

    def __init__(self) -> None:
        self.sample_count = 0
        self.has_clock = False
        self.first_time, self.last_time = math.inf, -math.inf
        self._buffers: dict[Signal, _SignalBuffer] = {}
        self._actions = ActionBuffer()

    def add_sample(
        self,
        values: tuple[ArrayLike | None, ...],
        t: float | None,
        action: ArrayLike | None = None,
        chunk_start: bool | None = False,
    ) -> None:
        """Add one sample, or raise and leave the buffer unchanged.

        Args:
            values: One value for each of `STATE_SIGNALS`, None where the signal is absent.
            t: The sample time in seconds, or None without a clock.
            action: The action that led to this sample, if it is known.
            chunk_start: Whether `action` is the first of a chunk; None if it is in no chunk.
        """
        if self.sample_count and self.has_clock != (t is not None):
            raise InputError(
                "Some steps have a time t and some have none.",
                "Pass t at every step, or at none.",
                code="inconsistent_clock",
            )
        if t is not None and not math.isfinite(t):
            raise InputError(f"t must be a finite number of seconds, got {t}.", code="invalid_time")
        rows = [
            self._encode_row(signal, value, t)
            for signal, value in zip(STATE_SIGNALS, values, strict=True)
            if value is not None
        ]
        if t is None and self.sample_count and len(rows) != len(self._buffers):
            raise _create_signal_mismatch_error()
        if action is not None:
            if t is not None and self._actions.times and t < self._actions.times[-1]:
                raise _create_decreasing_time_error("action", t, self._actions.times[-1])
            row = self._actions.encode_action(action)
            self._actions.add_row(row, chunk_start, self.sample_count, t)
        for signal, buffer, row in rows:
            self._buffers[signal] = buffer
            buffer.rows.append(row)
            if t is not None:
                buffer.times.append(t)
        if t is not None:
            self.has_clock = True
            self.first_time, self.last_time = min(self.first_time, t), max(self.last_time, t)
        self.sample_count += 1

    def encode_tracks(self) -> tuple[list[Track], bytes]:
        """Return the tracks and their samples. Signals with equal sample times share a track."""
        buffers_by_times: dict[bytes, dict[Signal, _SignalBuffer]] = {}
        for signal in filter(self._buffers.__contains__, STATE_SIGNALS):
            times = np.asarray(self._buffers[signal].times, SAMPLE_DTYPE).tobytes()
            buffers_by_times.setdefault(times, {})[signal] = self._buffers[signal]
        times = np.asarray(self._actions.times, SAMPLE_DTYPE).tobytes()
        for signal, values in self._actions.encode_signals(self.sample_count).items():
            buffer = _SignalBuffer(values.shape[1], [values.tobytes()])
            buffers_by_times.setdefault(times, {})[signal] = buffer
        tracks, chunks = [], []
        for times, buffers in buffers_by_times.items():
            row_count = len(times) // _VALUE_SIZE if self.has_clock else self.sample_count
            widths = {signal: buffer.width for signal, buffer in buffers.items()}
            tracks.append(Track(row_count, widths, self.has_clock))
            chunks.append(times)
            for buffer in buffers.values():
                chunks += buffer.rows[:row_count]
        return tracks, b"".join(chunks)

    def _encode_row(
        self, signal: Signal, value: ArrayLike, t: float | None
    ) -> tuple[Signal, _SignalBuffer, bytes]:
        try:
            row = np.asarray(value, SAMPLE_DTYPE).tobytes()
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{signal} must be an array of numbers: {error}",
                code="invalid_signal",
                values={"signal": signal},
            ) from error
        width = len(row) // _VALUE_SIZE
        buffer = self._buffers.get(signal)
        if buffer is None:
            if t is None and self.sample_count:
                raise _create_signal_mismatch_error()
            buffer = _SignalBuffer(_FIXED_WIDTHS.get(signal, width or 1))
        if width != buffer.width:
            raise InputError(
                f"{signal} must have {buffer.width} values per step, got {width}.",
                code="signal_width_mismatch",
                values={"signal": signal, "expected_width": buffer.width, "width": width},
            )
        if t is not None and buffer.times and t < buffer.times[-1]:
            raise _create_decreasing_time_error(signal, t, buffer.times[-1])
        return signal, buffer, row


def _create_decreasing_time_error(signal: Signal, t: float, previous_t: float) -> InputError:
    return InputError(
        f"t must not decrease for {signal}, got {t} after {previous_t}.",
        code="decreasing_time",
        values={"signal": signal},
    )


def _create_signal_mismatch_error() -> InputError:
    return InputError(
        "The signals of this step differ from those of the previous steps.",
        "Pass the same signals at every step, or pass the time t with each sample.",
        code="inconsistent_signals",
    )
