"""The schema of the log's entries. No entry names the policy of a run."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

MAX_ITEM_COUNT = 1000
MAX_POINTS = 10  # each value and each failure mode has its own key
MAX_FAILURE_MODE_COUNT = 9

type Name = Annotated[str, Meta(min_length=1, max_length=200)]
type Text = Annotated[str, Meta(max_length=1000)]
type Count = Annotated[int, Meta(ge=0, le=MAX_ITEM_COUNT)]
type Seconds = Annotated[float, Meta(ge=0, le=1e9)]
type TapKind = Literal["place", "stage", "drop", "assist"]
type Outcome = Literal["success", "failure", "timeout", "safety_stop", "error"]
type EndCause = Literal["finish", "timer", "safety_stop", "robot_error", "shutdown", "outage"]
# "outage": the timer expired while no server was running.
TIMER_CAUSES = ("timer", "outage")
type DecidingScore = Literal[
    "completion", "success", "uph", "time_to_success", "score", "uph_wins", "time_to_success_wins"
]
type TimerProtocol = Literal["v1.0", "per-item"]


class Policy(Struct, frozen=True):
    name: Name
    serving: Text = ""
    start: tuple[str, ...] = ()  # argument lists; both empty where a client drives the robot
    stop: tuple[str, ...] = ()


class Task(Struct, frozen=True):
    name: Name
    items: Annotated[int, Meta(ge=1, le=MAX_ITEM_COUNT)]


class Factor(Struct, frozen=True):
    name: Name
    levels: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=20)]


class Entry(Struct, frozen=True, tag_field="entry", tag=str.lower, omit_defaults=True):
    """One row of the log. The lower-case name of each subclass is stored as its tag."""


class Plan(Entry, frozen=True):
    policies: Annotated[tuple[Policy, ...], Meta(min_length=1, max_length=20)]
    tasks: Annotated[tuple[Task, ...], Meta(min_length=1, max_length=200)]
    factors: Annotated[tuple[Factor, ...], Meta(max_length=8)]
    protocol: TimerProtocol
    seconds_per_item: Annotated[float, Meta(ge=1, le=3600)]
    score: DecidingScore
    budget: Annotated[int, Meta(ge=1, le=100_000)]  # the maximum number of blocks
    alpha: Annotated[float, Meta(gt=0, lt=0.5)]
    seed: Name
    rehearsal: bool = False
    rule_version: Literal[1, 2] = 1  # of `SequentialComparison`
    eliminate: bool = False  # False tests every pair to its end
    stages: Annotated[tuple[Name, ...], Meta(max_length=MAX_POINTS)] = ()
    max_score: Annotated[int, Meta(ge=0, le=MAX_POINTS)] = 0
    failure_modes: Annotated[tuple[Name, ...], Meta(max_length=MAX_FAILURE_MODE_COUNT)] = ()

    @property
    def max_points(self) -> int:
        """The top of the rubric's scale, or 0 if the study counts items."""
        return len(self.stages) or self.max_score

    @property
    def progress_kind(self) -> TapKind | None:
        """The kind of tap that advances a run, if there is one."""
        if self.max_score:
            return None
        return "stage" if self.stages else "place"

    def get_max_count(self, task: Task) -> int:
        """Return the `count` of a perfect run of `task`."""
        return self.max_points or task.items

    def compute_time_limit(self, task: Task) -> float:
        """Return the longest duration of a run of `task`, in seconds."""
        return self.seconds_per_item * (len(self.stages) or task.items)


class Start(Entry, frozen=True):
    run: Name
    block: Annotated[int, Meta(ge=0)]
    position: Annotated[int, Meta(ge=0)]  # within the block
    new_session: bool = False  # whether it is the first run since the server was started


class Tap(Entry, frozen=True):
    run: Name
    id: Name
    kind: TapKind
    time_s: Seconds


class Undo(Entry, frozen=True):
    run: Name
    tap: Name


class End(Entry, frozen=True):
    run: Name
    cause: EndCause
    time_s: Seconds


class RunResult(Entry, frozen=True, kw_only=True):
    """The base of `Confirm` and `Correct`. It has `points` under a rubric, else `items_moved`."""

    run: Name
    items_moved: Count | None = None
    points: Count | None = None  # the number of stages reached, or the score
    outcome: Outcome
    failure_mode: Name | None = None

    @property
    def count(self) -> int:
        return self.items_moved or self.points or 0


class Confirm(RunResult, frozen=True, kw_only=True):
    note: Text = ""


class AddedTap(Struct, frozen=True, forbid_unknown_fields=True):
    kind: TapKind
    time_s: Seconds


class Correct(RunResult, frozen=True, kw_only=True):
    reason: Text
    removed_taps: tuple[Name, ...] = ()  # ids
    added_taps: tuple[AddedTap, ...] = ()


class Void(Entry, frozen=True):
    run: Name
    reason: Text


class Latency(Entry, frozen=True):
    run: Name
    latency_ms: Seconds


class Resume(Entry, frozen=True):
    """The server restarted during this run."""

    run: Name


class Unblind(Entry, frozen=True):
    reason: Text = ""


type RunEntry = Tap | Undo | End | Confirm | Correct | Void | Latency | Resume
type AnyEntry = Plan | Start | Unblind | RunEntry
