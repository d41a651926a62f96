"""A robot that is controlled by a start command and a stop command for each policy.

The commands' output can name the policy, so it goes to a sealed file and never to the terminal
or the page.
"""

import re
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

import psutil

from robotally.core.errors import InputError
from robotally.station.processes import ProcessTree, identify_process, is_process_alive
from robotally.station.robots import Robot, RobotStatus
from robotally.station.study import Study
from robotally.storage.station.entries import Plan, Policy
from robotally.storage.station.history import Run
from robotally.storage.station.sealed import (
    ProcessRecord,
    delete_process_record,
    open_command_log,
    read_process_record,
    write_process_record,
)

_STOP_TIMEOUT_S = 30.0
_TERMINATE_TIMEOUT_S = 5.0  # from SIGTERM to SIGKILL
_KILL_TIMEOUT_S = 5.0  # from SIGKILL to the alarm
_STOP_FAILED = "The stop command failed. Stop the robot yourself. No run starts until it succeeds."
_KILL_FAILED = (
    "A process of the start command cannot be ended. Stop the robot yourself, and end it on the "
    "station's computer."
)


def check_executables(plan: Plan) -> None:
    """Reject a missing executable at start-up: during a study its name would unblind a run."""
    for policy in plan.policies:
        for command in filter(None, (policy.start, policy.stop)):
            executable = command[0].replace("{policy}", policy.name)
            if shutil.which(executable) is None:
                raise InputError(
                    f"The executable {executable!r} of policy {policy.name} is not found.",
                    "Give its full path. Commands run without a shell.",
                    code="executable_not_found",
                )


@dataclass
class _Shutdown:
    """The progress of stopping one run: the stop command, then the start command's processes."""

    stop_tree: ProcessTree
    started_at: float
    is_stop_successful: bool | None  # None while the stop command runs
    terminated_at: float | None = None
    has_survivors: bool = True
    is_kill_overdue: bool = False


class CommandRobot(Robot):
    """Runs the start command when a run begins, and stops the robot however the run ends.

    It is ready again only when the stop command has succeeded and no process of the start command
    is left. Until then a record in the sealed directory lets the next server take over.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._server = identify_process(psutil.Process())
        self._shutdown: _Shutdown | None = None
        self._start_tree = ProcessTree()
        self._saved_process_count = 0
        # After a crash the robot may still be executing a run: stop it, never restart it.
        self._run = study.open_run
        self._started_run_count = len(study.history.runs)
        record = read_process_record(study.directory)
        # If the record's server is alive, this directory is a copy of that server's station.
        if record and (record.server == self._server or not is_process_alive(record.server)):
            self._run = self._run or study.history.runs.get(record.run)
            self._start_tree = ProcessTree(record.marker, record.processes)

    def sync_state(self) -> None:
        study = self._study
        if self._run is None:
            if (run := study.active_run) and run.number > self._started_run_count:
                self._start_run(run)
            return
        if study.active_run is self._run and self._start_tree.poll_exit_status():
            study.interrupt_run("robot_error")
        if self._shutdown or study.active_run is not self._run:
            self._advance_shutdown(self._run)
        if self._run and len(self._start_tree.identities) > self._saved_process_count:
            with suppress(InputError):  # the marker, which is saved, covers most processes
                self._save_record(self._run)

    def get_status(self) -> RobotStatus:
        if self._run is None:
            return RobotStatus(True, "Robot ready")
        if self._shutdown and self._shutdown.is_kill_overdue:
            return RobotStatus(False, _KILL_FAILED, alarm=True)
        if self._shutdown and self._shutdown.is_stop_successful is False:
            can_retry = not self._shutdown.has_survivors
            return RobotStatus(False, _STOP_FAILED, alarm=True, can_retry_stop=can_retry)
        is_running = self._study.active_run is self._run
        return RobotStatus(False, "Robot running" if is_running else "Stopping the robot")

    def retry_stop(self) -> None:
        if self.get_status().can_retry_stop:
            self._shutdown = None
            self.sync_state()

    def close(self) -> None:
        """Block until the robot has stopped, or until stopping it has failed."""
        while self._run is not None:
            shutdown = self._advance_shutdown(self._run)
            if shutdown.is_kill_overdue or not shutdown.has_survivors:
                return
            time.sleep(0.02)

    def _start_run(self, run: Run) -> None:
        self._run, self._started_run_count, self._start_tree = run, run.number, ProcessTree()
        try:
            self._save_record(run)  # first, so that a crash at any later point leaves the marker
        except InputError:
            is_launched = False
        else:
            is_launched = self._launch_command(self._start_tree, self._get_policy(run).start, run)
        if not is_launched:
            self._study.interrupt_run("robot_error")

    def _save_record(self, run: Run) -> None:
        tree = self._start_tree
        self._saved_process_count = len(tree.identities)
        record = ProcessRecord(run.code, self._server, tree.marker, tree.identities)
        write_process_record(self._study.directory, record)

    def _advance_shutdown(self, run: Run) -> _Shutdown:
        now = self._study.get_time()
        if self._shutdown is None:
            stop_tree = ProcessTree()
            is_launched = self._launch_command(stop_tree, self._get_policy(run).stop, run)
            self._shutdown = _Shutdown(stop_tree, now, None if is_launched else False)
            # Record the descendants before the stop command can orphan them.
            self._start_tree.find_live_members()
        shutdown = self._shutdown
        exit_status = shutdown.stop_tree.poll_exit_status()
        if shutdown.is_stop_successful is None:
            if exit_status is None and now - shutdown.started_at <= _STOP_TIMEOUT_S:
                return shutdown
            if exit_status is None:
                shutdown.stop_tree.signal_members(kill=True)
            shutdown.is_stop_successful = exit_status == 0
        if shutdown.has_survivors:
            shutdown.terminated_at = shutdown.terminated_at or now
            overdue_s = now - shutdown.terminated_at - _TERMINATE_TIMEOUT_S
            shutdown.has_survivors = self._start_tree.signal_members(kill=overdue_s > 0)
            shutdown.is_kill_overdue = shutdown.has_survivors and overdue_s > _KILL_TIMEOUT_S
        if shutdown.is_stop_successful and not shutdown.has_survivors:
            with suppress(OSError):  # a stale record only repeats the stop command
                delete_process_record(self._study.directory)
            self._run = self._shutdown = None
        return shutdown

    def _get_policy(self, run: Run) -> Policy:
        return next(policy for policy in self._study.plan.policies if policy.name == run.policy)

    def _launch_command(self, tree: ProcessTree, command: Sequence[str], run: Run) -> bool:
        """Return whether `command` was launched."""
        with ExitStack() as stack, suppress(OSError, ValueError):
            output = None
            with suppress(OSError):  # a full disk must not prevent the stop command
                output = stack.enter_context(open_command_log(self._study.directory))
            tree.launch_command(_fill_placeholders(command, run), output)
            return True
        return False


def _fill_placeholders(command: Sequence[str], run: Run) -> list[str]:
    values = {"policy": run.policy, "run": run.code, "task": run.task.name, "items": run.task.items}
    placeholder = re.compile(rf"\{{({'|'.join(values)})\}}")
    return [placeholder.sub(lambda match: str(values[match[1]]), part) for part in command]
