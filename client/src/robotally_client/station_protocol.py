"""The paths and messages that a station's server and its client share.

The field names are on the wire: see docs/formats/station.md.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from robotally_client.fields import SIGNALS
from robotally_client.recording.log_format import Track

SEALED_DIRECTORY = "sealed"  # in a station directory; neither for the operator nor for sharing
ROBOT_LINK_FILE = "robot-link"  # in SEALED_DIRECTORY
MAX_TRAJECTORY_BYTES = 256 * 1024 * 1024


class Assignment(Struct, frozen=True):
    """One run. It names the policy, so only the robot receives it."""

    ticket: str  # the robot returns it to confirm that it is ready for exactly this run
    code: str
    policy: str
    task: str
    items: int
    setup: dict[str, str]


class Orders(Struct, frozen=True):
    """The robot may move only in the phase "run", and for at most `remaining_s` seconds."""

    phase: Literal["load", "run", "review", "done"]
    run: Assignment | None = None
    remaining_s: float = 0.0


class TrajectoryUpload(Struct, forbid_unknown_fields=True):
    """The samples of the run whose code is `run`, in the episode log's encoding."""

    run: str
    tracks: Annotated[list[Track], Meta(min_length=1, max_length=len(SIGNALS))]
    samples: bytes
    initial_row: bool = False
    first_sample_s: Annotated[float, Meta(ge=0, le=1e9)] = 0.0  # from the start of the run
