"""The server's interface to a robot, and its implementation for a robot that runs a client."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from robotally.station.study import Study
from robotally.station.validation import compute_deadline
from robotally.storage.station.schedule import derive_block
from robotally_client.station_protocol import Assignment, Orders

_HEARTBEAT_TIMEOUT_S = 2.0


class RobotStatus(NamedTuple):
    """The status that the page shows. It never depends on the policy."""

    ready: bool
    message: str
    alarm: bool = False
    can_retry_stop: bool = False


class Robot(ABC):
    """The hooks do nothing by default, for a robot that the server does not control itself."""

    @abstractmethod
    def get_status(self) -> RobotStatus:
        """Return the current status. A run can start only if it is `ready`."""

    def sync_state(self) -> None:  # noqa: B027
        """Start or stop to match `Study.active_run`. Called after each request and on a timer."""

    def retry_stop(self) -> None:  # noqa: B027
        """Repeat a stop command that has failed."""

    def close(self) -> None:  # noqa: B027
        """Stop the robot before the server exits."""


class RemoteRobot(Robot):
    """A robot that polls for its orders, as `robotally_client.station` does."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._last_poll_at = -_HEARTBEAT_TIMEOUT_S
        self._held_ticket = ""
        self._has_client_exited = False

    def handle_poll(self, held_ticket: str) -> Orders:
        """Return the orders. `held_ticket` names the run that the robot has prepared or started."""
        study = self._study
        self._last_poll_at, self._held_ticket = study.get_time(), held_ticket
        self._has_client_exited = study.phase == "done"  # a client returns on this phase
        if run := study.active_run:
            remaining_s = compute_deadline(study.plan, run) - study.get_elapsed(run)
            return Orders("run", self._build_assignment(), remaining_s)
        return Orders("review" if study.open_run else study.phase, self._build_assignment())

    def get_status(self) -> RobotStatus:
        assignment = self._build_assignment()
        is_connected = self._study.get_time() - self._last_poll_at < _HEARTBEAT_TIMEOUT_S
        has_ticket = assignment is not None and self._held_ticket == assignment.ticket
        is_synced = is_connected and has_ticket
        if self._has_client_exited:
            message = "The robot's client exited when the study was complete. Start it again."
            return RobotStatus(False, message)
        if not self._study.active_run and self._last_poll_at < 0:
            return RobotStatus(False, "Waiting for the robot. Start its client.")
        if not self._study.active_run:
            return RobotStatus(is_synced, "Robot ready" if is_synced else "Waiting for the robot")
        if is_synced:
            return RobotStatus(False, "Robot running")
        return RobotStatus(False, "The robot is not responding. Check that it is safe.", alarm=True)

    def _build_assignment(self) -> Assignment | None:
        run = self._study.active_run or self._study.next_run
        if run is None:
            return None
        block = derive_block(self._study.plan, run.block)
        return Assignment(
            ticket=f"{run.code}.{run.block}.{run.position}",
            code=run.code,
            policy=block.policies[run.position].name,
            task=block.task.name,
            items=block.task.items,
            setup=block.setup,
        )
