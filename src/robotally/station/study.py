"""The state machine of a study: load, run and review, repeated until the study is complete.

Its state is the replay of the log, so a restart resumes after the last entry. No message in this
module may name a policy.
"""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from robotally.core.errors import InputError
from robotally.station.requests import EndRequest, Request, StartRequest, TapRequest, VoidRequest
from robotally.station.validation import (
    build_entry,
    build_extended_end,
    compute_deadline,
    require_state,
)
from robotally.storage.station import entries
from robotally.storage.station.decision import Decision
from robotally.storage.station.errors import WriteFailedError
from robotally.storage.station.history import History, Run
from robotally.storage.station.log_writer import LogWriter
from robotally.storage.station.schedule import derive_run_code

REHEARSAL_SPEED = 5.0
_MAX_START_AGE_S = 3.0  # an older Start would move the robot when the operator does not expect it
_MAX_TIMER_DELAY_S = 5.0  # an expiry that is detected later happened during an outage


class ScheduledRun(NamedTuple):
    """A run that has not started."""

    code: str
    block: int
    position: int


def create_monotonic_clock() -> Callable[[], float]:
    """Return a clock of Unix time that never decreases, and that counts a system suspend."""
    offset = time.time() - time.monotonic()

    def read_clock() -> float:
        nonlocal offset
        offset = max(offset, time.time() - time.monotonic())
        return time.monotonic() + offset

    return read_clock


def open_study(directory: Path) -> closing[Study]:
    """Open the station in `directory` as a context manager."""
    return closing(Study(directory))


class Study:
    """One study, open for writing. It is not thread-safe.

    Attributes:
        storage_error: Why the last `refresh_state` could not read or write the log, or "".
        detected_placements: The times that each run's trajectory suggests, by run code. They are
            not stored.
    """

    def __init__(self, directory: Path, clock: Callable[[], float] | None = None) -> None:
        self.directory = directory
        self.log = LogWriter(directory)
        self.decision = Decision(self.log.history)
        self.storage_error = ""
        self.detected_placements: dict[str, list[float]] = {}
        self._clock = clock or create_monotonic_clock()
        # Keeps the timer monotonic if the system clock was set back between two servers.
        self._clock_offset = max(0.0, self.log.last_entry_at - self._clock())
        self._halted_code: str | None = None  # a run that is stopped, even if its end is unsaved
        self._has_refreshed = False
        self._session_start: int | None = None  # the number of runs before this server's session
        self._expiry_causes: dict[str, entries.EndCause] = {}  # by run code
        self._next_run_cache: tuple[int, ScheduledRun | None] | None = None

    def close(self) -> None:
        self.log.close()

    @property
    def history(self) -> History:
        return self.log.history

    @property
    def plan(self) -> entries.Plan:
        return self.history.plan

    @property
    def speed(self) -> float:
        """Timer seconds per real second."""
        return REHEARSAL_SPEED if self.plan.rehearsal else 1.0

    @property
    def open_run(self) -> Run | None:
        """The run that is in progress or in review."""
        run = self.history.last_run
        return run if run and run.is_open else None

    @property
    def active_run(self) -> Run | None:
        """The run that the robot should be executing. It ends even if the log is unwritable."""
        run = self.open_run
        if run is None or run.end or run.code == self._halted_code:
            return None
        return None if self._is_expired(run) else run

    @property
    def next_run(self) -> ScheduledRun | None:
        """The run to load. None during a run and its review, and once the study is complete."""
        if self.open_run:
            return None
        if self._next_run_cache is None or self._next_run_cache[0] != self.log.entry_count:
            self._next_run_cache = (self.log.entry_count, self._schedule_run())
        return self._next_run_cache[1]

    @property
    def phase(self) -> Literal["load", "run", "review", "done"]:
        if run := self.open_run:
            return "review" if run.end else "run"
        return "load" if self.next_run else "done"

    def get_time(self) -> float:
        """Return the server's Unix time."""
        return self._clock() + self._clock_offset

    def get_elapsed(self, run: Run) -> float:
        """Return the timer seconds since `run` started."""
        return (self.get_time() - run.started_at) * self.speed

    def get_run(self, code: str) -> Run:
        """Return the run with `code`, or raise `RequestRejectedError`."""
        message = "No run with that code has started."
        require_state(code in self.history.runs, "unknown_run", message)
        return self.history.runs[code]

    def refresh_state(self) -> None:
        """Read the entries of other processes, and end a run whose timer has expired."""
        try:
            self.log.read_new_entries()
            if (run := self.open_run) and not run.end and self._is_expired(run):
                self._halted_code = run.code
                cause = self._expiry_causes.setdefault(run.code, self._classify_expiry(run))
                self._end_run(run, cause)
        except InputError as error:
            self.storage_error = f"{error.cause} {error.remedy}"
        else:
            self.storage_error = ""
        self._has_refreshed = True

    def submit_request(self, request: Request, is_robot_ready: bool = True) -> None:
        """Apply `request` at most once, or raise `RequestRejectedError` or `WriteFailedError`."""
        self.refresh_state()
        try:
            with self.log.open_transaction():
                if self.log.has_request(request.id):
                    return
                if entry := self._build_entry(request, is_robot_ready):
                    self.log.append_entry(self.get_time(), entry, request.id)
                if isinstance(entry, entries.Tap):
                    end = build_extended_end(self.plan, self.get_run(entry.run), entry)
                    if end is not None:
                        self.log.append_entry(self.get_time(), end)
        except WriteFailedError:
            is_stop = isinstance(request, EndRequest | VoidRequest)
            if is_stop and self.active_run is self.get_run(request.run):
                self._halted_code = request.run
            raise

    def interrupt_run(self, cause: Literal["robot_error", "shutdown"]) -> None:
        """End the active run, if any, for a `cause` that the server detects itself."""
        if run := self.active_run:
            self._halted_code = run.code
            with suppress(WriteFailedError):  # `refresh_state` reports it at the deadline
                self._end_run(run, cause)

    def record_restart(self) -> None:
        """Record that a server has started: as a new session, unless a run was in progress."""
        with self.log.open_transaction():
            if (run := self.open_run) is None or run.end:
                self._session_start = len(self.history.runs)
            else:
                self.log.append_entry(self.get_time(), entries.Resume(run.code))

    def record_unblinding(self, reason: str) -> None:
        """Log the unblinding, unless the study is already unblinded."""
        with self.log.open_transaction():
            if self.history.is_blind:
                self.log.append_entry(self.get_time(), entries.Unblind(reason))

    def _is_expired(self, run: Run) -> bool:
        return self.get_elapsed(run) >= compute_deadline(self.plan, run)

    def _classify_expiry(self, run: Run) -> entries.EndCause:
        """Return "outage" if the timer expired while the server was down or suspended."""
        delay_s = (self.get_elapsed(run) - compute_deadline(self.plan, run)) / self.speed
        return "timer" if self._has_refreshed and delay_s <= _MAX_TIMER_DELAY_S else "outage"

    def _end_run(self, run: Run, cause: entries.EndCause) -> None:
        with self.log.open_transaction():
            time_s = min(round(self.get_elapsed(run), 3), compute_deadline(self.plan, run))
            if run.is_open and not run.end:
                self.log.append_entry(self.get_time(), entries.End(run.code, cause, time_s))

    def _build_entry(self, request: Request, is_robot_ready: bool) -> entries.AnyEntry | None:
        if isinstance(request, StartRequest):
            return self._build_start_entry(request, is_robot_ready)
        run = self.get_run(request.run)
        time_s = round(self.get_elapsed(run) - self._compute_age(request) * self.speed, 3)
        if isinstance(request, TapRequest) and request.time_s is not None:
            time_s = min(request.time_s, time_s)
        return build_entry(request, self.plan, run, time_s)

    def _compute_age(self, request: Request) -> float:
        if request.at is None:
            return request.age_s
        return max(request.age_s, self.get_time() - request.at)

    def _build_start_entry(self, request: StartRequest, is_robot_ready: bool) -> entries.Start:
        is_new = request.run not in self.history.runs
        require_state(is_new, "run_already_started", "That run has already started.")
        next_run = self.next_run
        is_next = next_run is not None and next_run.code == request.run
        require_state(is_next, "not_next_run", "That is not the next run.")
        assert next_run is not None
        is_recent = self._compute_age(request) <= _MAX_START_AGE_S
        require_state(is_recent, "start_expired", "Start did not arrive in time. Press it again.")
        require_state(is_robot_ready, "robot_not_ready", "The robot is not ready.")
        return entries.Start(*next_run, new_session=len(self.history.runs) == self._session_start)

    def _schedule_run(self) -> ScheduledRun | None:
        if (slot := self.decision.find_next_slot()) is None:
            return None
        return ScheduledRun(derive_run_code(self.plan, len(self.history.runs) + 1, *slot), *slot)
