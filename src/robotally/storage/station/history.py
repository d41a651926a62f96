"""The state that results from replaying a log. The console and the reader both use it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from robotally.storage.station.entries import (
    TIMER_CAUSES,
    AnyEntry,
    Confirm,
    Correct,
    End,
    Latency,
    Plan,
    Resume,
    RunEntry,
    RunResult,
    Start,
    Tap,
    Task,
    Unblind,
    Undo,
    Void,
)
from robotally.storage.station.schedule import derive_block, derive_run_code

_SESSION_GAP_S = 30 * 60  # a longer pause between two runs starts a new session


@dataclass(slots=True)
class Run:
    """One attempt at one slot of the schedule."""

    code: str
    number: int  # 1-based, in order of starting
    block: int  # 0-based
    position: int  # 0-based, within the block
    task: Task
    setup: dict[str, str]
    policy: str
    started_at: float  # Unix time
    is_blind: bool
    session: int  # 1-based
    max_count: int  # the items loaded, or the top of the rubric's scale
    taps: dict[str, Tap] = field(default_factory=dict)  # by request id
    end: End | None = None
    result: RunResult | None = None  # the latest
    note: str = ""
    void: Void | None = None
    latency_ms: float | None = None
    was_resumed: bool = False
    timer_expiry_s: float | None = None  # when the server's timer first ended the run
    was_fully_tapped: bool = False  # whether each item of the confirmed count had a tap

    @property
    def is_open(self) -> bool:
        """Whether the run is in progress or awaits confirmation."""
        return self.result is None and self.void is None

    @property
    def is_scored(self) -> bool:
        """Whether the run is confirmed and not voided."""
        return self.result is not None and self.void is None

    @property
    def score(self) -> float | None:
        """The rubric's score, from 0 to 1."""
        if self.result is None or self.result.points is None:
            return None
        return self.result.points / self.max_count

    @property
    def was_stopped_early(self) -> bool:
        """Whether the timer ended the run before a delayed placement tap extended it."""
        if self.end is None or self.timer_expiry_s is None:
            return False
        return self.timer_expiry_s < self.end.time_s

    @property
    def duration_s(self) -> float | None:
        """The end time, or the last tap's time for a success whose Finish was not pressed."""
        if self.end and self.end.cause in TIMER_CAUSES and self.result:
            is_fully_tapped = len(self.progress_times) == self.max_count
            if is_fully_tapped and self.result.outcome == "success":
                return self.valid_taps[-1].time_s or self.end.time_s
        return self.end.time_s if self.end else None

    @property
    def valid_taps(self) -> list[Tap]:
        """The taps up to the end of the run, sorted by time."""
        taps = (t for t in self.taps.values() if self.end is None or t.time_s <= self.end.time_s)
        return sorted(taps, key=lambda tap: tap.time_s)

    @property
    def progress_times(self) -> list[float]:
        """The sorted times of the valid placement or stage taps, in seconds."""
        return [tap.time_s for tap in self.valid_taps if tap.kind in ("place", "stage")]


class Amendment(NamedTuple):
    """A correction or a void, and the result that it replaced."""

    entry: Correct | Void
    previous_result: RunResult | None
    is_blind: bool


class Unblinding(NamedTuple):
    at: float  # Unix time
    reason: str


@dataclass
class History:
    """The state of a study after the entries that have been applied."""

    plan: Plan
    runs: dict[str, Run] = field(default_factory=dict)  # by code, in order of starting
    scored_slots: set[tuple[int, int]] = field(default_factory=set)  # (block, position)
    unblinding: Unblinding | None = None
    command_changes: list[int] = field(default_factory=list)  # the run count at each change
    amendments: list[Amendment] = field(default_factory=list)

    @property
    def last_run(self) -> Run | None:
        return next(reversed(self.runs.values()), None)

    @property
    def is_blind(self) -> bool:
        return self.unblinding is None

    def apply_entry(self, at: float, entry: AnyEntry) -> None:
        """Apply `entry`, written at Unix time `at`. Raise `LookupError` if it is inconsistent."""
        if isinstance(entry, Plan):
            self.plan = entry
            if self.runs:
                self.command_changes.append(len(self.runs))
        elif isinstance(entry, Start):
            self._add_run(at, entry)
        elif isinstance(entry, Unblind):
            self.unblinding = Unblinding(at, entry.reason)
            if self.last_run and self.last_run.is_open:
                self.last_run.is_blind = False
        else:
            self._update_run(self.runs[entry.run], entry)

    def _add_run(self, at: float, entry: Start) -> None:
        run_number = len(self.runs) + 1
        # A corrupt seed or slot would otherwise silently assign the run to another policy.
        if entry.run != derive_run_code(self.plan, run_number, entry.block, entry.position):
            raise LookupError(f"{entry.run} is not in the plan's schedule")
        block = derive_block(self.plan, entry.block)
        self.runs[entry.run] = Run(
            code=entry.run,
            number=run_number,
            block=entry.block,
            position=entry.position,
            task=block.task,
            setup=block.setup,
            policy=block.policies[entry.position].name,
            started_at=at,
            is_blind=self.is_blind,
            session=self._assign_session(at, entry),
            max_count=self.plan.get_max_count(block.task),
        )

    def _assign_session(self, at: float, entry: Start) -> int:
        if (previous := self.last_run) is None:
            return 1
        gap_s = at - previous.started_at - (previous.end.time_s if previous.end else 0)
        return previous.session + (entry.new_session or gap_s > _SESSION_GAP_S)

    def _update_run(self, run: Run, entry: RunEntry) -> None:
        if isinstance(entry, Correct | Void):
            self.amendments.append(Amendment(entry, run.result, self.is_blind))
        match entry:
            case Tap():
                run.taps[entry.id] = entry
            case Undo():
                del run.taps[entry.tap]
            case End():
                if run.end is None and entry.cause == "timer":
                    run.timer_expiry_s = entry.time_s
                run.end = entry
            case Confirm() | Correct():
                if run.end is None:
                    raise LookupError(f"{run.code} has a result and no end")
                count = entry.points if self.plan.max_points else entry.items_moved
                if count is None or count > run.max_count:
                    raise LookupError(f"{run.code} has the invalid count {count}")
                run.result = entry
                self.scored_slots.add((run.block, run.position))
                if isinstance(entry, Confirm):
                    run.note = entry.note
                    run.was_fully_tapped = len(run.progress_times) >= entry.count
                else:
                    self._correct_taps(run, entry)
            case Void():
                run.void = entry
                self.scored_slots.discard((run.block, run.position))
            case Latency():
                run.latency_ms = entry.latency_ms
            case Resume():
                run.was_resumed = True

    def _correct_taps(self, run: Run, entry: Correct) -> None:
        for tap_id in entry.removed_taps:
            del run.taps[tap_id]
        for index, tap in enumerate(entry.added_taps):
            tap_id = f"amendment {len(self.amendments)}.{index}"  # no request id has a space
            run.taps[tap_id] = Tap(run.code, tap_id, tap.kind, tap.time_s)
