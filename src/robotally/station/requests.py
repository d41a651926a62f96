"""The schema of the requests that the page and the robot send."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from robotally.storage.station.entries import AddedTap, Count, Name, Outcome, Seconds, TapKind, Text

MAX_REQUEST_BYTES = 16 * 1024


class Request(
    Struct,
    frozen=True,
    kw_only=True,
    forbid_unknown_fields=True,
    tag_field="action",
    tag=lambda name: name.removesuffix("Request").lower(),
):
    """The fields of every request. Of the times that `age_s` and `at` give, the earlier counts.

    Attributes:
        id: An idempotency key that the sender generates.
        run: The code of the run.
        age_s: Seconds from the press to this transmission. The server subtracts it from its own
            clock, so a tap keeps its time through an outage, whatever the sender's time of day.
        at: The sender's estimate of the server's clock at the press, which also excludes the
            time in transit.
    """

    id: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{8,64}\Z")]
    run: Name
    age_s: Seconds = 0.0
    at: float | None = None


class StartRequest(Request, frozen=True):
    pass


class TapRequest(Request, frozen=True):
    kind: TapKind
    time_s: Seconds | None = None  # from the start of the run, for an event before the press


class UndoRequest(Request, frozen=True):
    tap: Name


class EndRequest(Request, frozen=True):
    cause: Literal["finish", "safety_stop", "robot_error"]


class ResultRequest(Request, frozen=True, kw_only=True):
    """The base of the requests that give a `RunResult`."""

    items_moved: Count | None = None
    points: Count | None = None
    outcome: Outcome
    failure_mode: Name | None = None


class ConfirmRequest(ResultRequest, frozen=True, kw_only=True):
    note: Text = ""


class CorrectRequest(ResultRequest, frozen=True, kw_only=True):
    reason: Text
    removed_taps: tuple[Name, ...] = ()
    added_taps: tuple[AddedTap, ...] = ()


class VoidRequest(Request, frozen=True):
    reason: Text


class LatencyRequest(Request, frozen=True):
    latency_ms: Seconds


type OperatorRequest = (
    StartRequest
    | TapRequest
    | UndoRequest
    | EndRequest
    | ConfirmRequest
    | CorrectRequest
    | VoidRequest
)
type RobotRequest = TapRequest | EndRequest | LatencyRequest
