"""One episode, from its start to its entry in the log."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from types import TracebackType
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from robotally_client.errors import InputError
from robotally_client.fields import EVENT_KINDS, LABELS, Signal
from robotally_client.recording.log_format import LogEntry
from robotally_client.recording.samples import SampleBuffer
from robotally_client.recording.validation import (
    convert_to_text,
    parse_outcome,
    validate_fields,
    validate_number,
)
from robotally_client.text import format_list
from robotally_client.units import SI_UNITS

if TYPE_CHECKING:
    from typing_extensions import Self

_MAX_ERROR_LENGTH = 2000


class Episode:
    """An episode that is being recorded. `Recorder.episode` creates one.

    As a context manager, it records an exception as the outcome `error` and re-raises it.
    `KeyboardInterrupt` leaves the episode unfinished.

    Args:
        fields: The validated fields, including `episode`.
        write_entry: Called once, with the finished entry and its samples.
        rate: The control rate in Hz, for steps that have no time.
        clock: Returns the current time in seconds.
        units: The canonical unit of each signal.
    """

    def __init__(
        self,
        fields: Mapping[str, Any],
        write_entry: Callable[[LogEntry, bytes], object],
        *,
        rate: float | None = None,
        clock: Callable[[], float] | None = None,
        units: Mapping[Signal, str] = SI_UNITS,
    ) -> None:
        self.fields = dict(fields)
        self.finished = False
        self._write_entry, self._rate, self._clock, self._units = write_entry, rate, clock, units
        self._start_time = clock() if clock else 0.0
        self._samples = SampleBuffer()
        self._has_initial_row = False
        self._events: list[tuple[float, str]] = []
        self._latencies_ms: list[float] = []

    def step(
        self,
        *,
        ee: ArrayLike | None = None,
        joints: ArrayLike | None = None,
        fingers: ArrayLike | None = None,
        gripper: ArrayLike | None = None,
        t: float | None = None,
        initial: bool = False,
        action: ArrayLike | None = None,
        chunk_start: bool | None = False,
    ) -> None:
        """Copy the robot's state after an action.

        Args:
            ee: The end-effector position, shape (3,); in metres by default.
            joints: The arm's joint angles, shape (joint_count,); in radians by default.
            fingers: The finger positions, shape (2,); in metres by default.
            gripper: The gripper opening, a scalar.
            t: The sample time in seconds. Defaults to the recorder's `clock`, if it has one.
            initial: Whether this is the state before the first action, which is not a step.
            action: The action that led to this state, of one width throughout the episode.
            chunk_start: Whether `action` is the first of a chunk that the policy returned; None
                if the policy did not choose it, as when the arm is held during inference.
        """
        self._require_unfinished()
        if initial and self._samples.sample_count:
            raise InputError(
                "initial=True is only valid for the first sample.",
                "Record the initial state before the first step.",
                code="late_initial_sample",
            )
        if t is None and self._clock is not None:
            t = self._clock()
        self._samples.add_sample(
            (ee, joints, fingers, gripper), None if t is None else float(t), action, chunk_start
        )
        self._has_initial_row |= initial

    def event(self, kind: str, time_s: float | None = None) -> None:
        """Record an item event.

        Args:
            kind: "place", "drop" or "assist".
            time_s: Seconds since the start of the episode. Defaults to `elapsed`.
        """
        self._require_unfinished()
        if kind not in EVENT_KINDS:
            raise InputError(
                f"kind must be one of {format_list(EVENT_KINDS)}, got {kind!r}.",
                code="unknown_event_kind",
            )
        if time_s is None and (time_s := self.elapsed) is None:
            raise InputError(
                "The time of this event is unknown.",
                "Pass time_s, or create the recorder with a rate or a clock.",
                code="missing_event_time",
            )
        self._events.append((validate_number("time_s", time_s), kind))

    def latency(self, milliseconds: float) -> None:
        """Record the duration of one call of the policy."""
        self._latencies_ms.append(validate_number("latency", milliseconds))

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Record the wall time of the `with` block as the latency of one call of the policy."""
        start_time = time.perf_counter()
        yield
        self.latency(1000 * (time.perf_counter() - start_time))

    @property
    def elapsed(self) -> float | None:
        """Seconds since the start: from the clock, else the sample times, else the rate."""
        if self._clock is not None:
            return self._clock() - self._start_time
        if self._samples.has_clock:
            return self._samples.last_time - self._samples.first_time
        return None if self._rate is None else self._step_count / self._rate

    def finish(self, outcome: object = None, **fields: object) -> None:
        """Write the episode to the log.

        Args:
            outcome: A success flag, an outcome name such as "timeout", or None for unlabelled.
            **fields: Further fields, except `policy`, `suite`, `task` and `condition`.
        """
        self._require_unfinished()
        stated_fields = self.fields | validate_fields(fields) | {"outcome": parse_outcome(outcome)}
        if label_names := sorted(fields.keys() & LABELS):
            raise InputError(
                f"{format_list(label_names)} must be passed when the episode starts.",
                code="late_label",
                values={"names": label_names},
            )
        tracks, samples = self._samples.encode_tracks()
        recorded_signals = {signal for track in tracks for signal in track.widths}
        units = {signal: unit for signal, unit in self._units.items() if signal in recorded_signals}
        row = self._compute_timing_fields()
        row |= self._count_events(stated_fields) | stated_fields
        if "items_moved" in row and self._samples.sample_count and self.elapsed is not None:
            row.setdefault("duration_s", self.elapsed)  # item scoring does not read trajectories
        if row.get("items_moved", 0) > row.get("items_total", math.inf):
            raise InputError(
                f"items_moved ({row['items_moved']}) exceeds items_total ({row['items_total']}).",
                code="items_moved_exceeds_total",
            )
        self._write_entry(LogEntry(row, True, sorted(self._events), tracks, units), samples)
        self.finished = True

    def record_error(self, error: BaseException) -> None:
        """Finish the episode with the outcome `error`, keeping the samples so far."""
        message = convert_to_text(f"{type(error).__name__}: {error}")
        self.finish("error", error=message[:_MAX_ERROR_LENGTH])

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if not self.finished and error is None:
            self.finish()
        elif not self.finished and isinstance(error, Exception):
            self.record_error(error)

    @property
    def _step_count(self) -> int:
        return self._samples.sample_count - self._has_initial_row

    def _require_unfinished(self) -> None:
        if self.finished:
            raise InputError(
                f"Episode {self.fields['episode']} is already finished.",
                "Start a new episode.",
                code="episode_finished",
            )

    def _compute_timing_fields(self) -> dict[str, Any]:
        timing: dict[str, Any] = {"initial_row": self._has_initial_row}
        if self._clock is not None or self._samples.has_clock:
            timing["duration_s"] = validate_number("duration_s", self.elapsed)
        elif self._samples.sample_count:
            timing["steps"] = self._step_count
            if self._rate is not None:
                timing |= {"rate_hz": self._rate, "rate_source": "the recorder"}
        if self._latencies_ms:
            timing["latency_ms"] = sum(self._latencies_ms) / len(self._latencies_ms)
            timing["latency_max_ms"] = f"{max(self._latencies_ms):.6g}"
        return timing

    def _count_events(self, stated_fields: Mapping[str, Any]) -> dict[str, int]:
        """Derive `assists` and `items_moved` from the events, where they are not stated."""
        kinds = [kind for _, kind in self._events]
        counts = {"assists": kinds.count("assist")} if kinds else {}
        has_items = "items_total" in stated_fields or "place" in kinds
        if has_items and "items_moved" not in stated_fields:
            if stated_fields["outcome"] == "success" and "place" not in kinds:
                raise InputError(
                    "This successful episode has items_total, but no item was moved.",
                    "Pass items_moved, or record each place event.",
                    code="success_without_items",
                )
            counts["items_moved"] = kinds.count("place")
        return counts
