"""Find and signal every process that a command has started, and no other process."""

import os
import secrets
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import BinaryIO

import psutil

from robotally.storage.station.sealed import ProcessIdentity

MARKER_VARIABLE = "ROBOTALLY_PROCESS_MARKER"


def identify_process(process: psutil.Process) -> ProcessIdentity:
    """Return an identity that a later process with the same pid does not share."""
    return process.pid, process.create_time()


def is_process_alive(identity: ProcessIdentity) -> bool:
    """Return whether the process with `identity` exists and is not a zombie."""
    try:
        process = psutil.Process(identity[0])
        return identify_process(process) == identity and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class ProcessTree:
    """A command and its descendants, including orphans and daemons.

    A process is a member if it has a recorded identity, if its environment has the tree's random
    marker, or if it is a child of a member or shares a member's session. The command starts a new
    session, so that no session with a member can contain a process from outside the tree.

    Attributes:
        marker: The value of `MARKER_VARIABLE` that the command inherits.
        identities: The members that have been seen.
    """

    def __init__(self, marker: str = "", identities: Iterable[ProcessIdentity] = ()) -> None:
        self.marker = marker or secrets.token_hex(16)
        self.identities = set(identities)
        self._root: tuple[subprocess.Popen[bytes], ProcessIdentity] | None = None
        self._terminated: set[ProcessIdentity] = set()

    def launch_command(self, arguments: Sequence[str], output: BinaryIO | None) -> None:
        """Start the root process, with stdout and stderr in `output`."""
        process = subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=output or subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            env={**os.environ, MARKER_VARIABLE: self.marker},
            start_new_session=True,  # also keeps Ctrl-C from reaching the command
        )
        identity = (process.pid, 0.0)
        with suppress(psutil.NoSuchProcess):  # Windows has no zombies
            identity = identify_process(psutil.Process(process.pid))
        self._root = process, identity
        self.identities.add(identity)

    def poll_exit_status(self) -> int | None:
        """Return the root's exit status; None while it runs, or if another server launched it."""
        if self._root is None:
            return None
        process, identity = self._root
        if process.returncode is None and not is_process_alive(identity):
            # Until it is reaped, the root reserves its session id, which identifies its orphans.
            self.find_live_members()
            process.poll()
        return process.returncode

    def find_live_members(self) -> list[psutil.Process]:
        """Scan all processes, record the members in `identities`, and return those that run."""
        members: list[psutil.Process] = []
        groups: dict[tuple[str, int], list[psutil.Process]] = {}
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                groups.setdefault(("parent", process.ppid()), []).append(process)
                groups.setdefault(("session", _get_session_id(pid)), []).append(process)
                if identify_process(process) in self.identities or self._has_marker(process):
                    members.append(process)
        groups.pop(("session", _get_session_id(os.getpid())), None)
        groups.pop(("session", 0), None)
        for member in members:  # grows until it is closed under both relations
            members += groups.pop(("session", _get_session_id(member.pid)), [])
            # On Windows an orphan keeps its parent's pid, which a member may have reused.
            children = groups.pop(("parent", member.pid), [])
            members += [child for child in children if child.create_time() >= member.create_time()]
        by_identity = {identify_process(member): member for member in members}
        self.identities.update(by_identity)
        return [member for identity, member in by_identity.items() if is_process_alive(identity)]

    def signal_members(self, *, kill: bool) -> bool:
        """Send SIGKILL, or SIGTERM once per process. Return whether any member was running."""
        # A process that forks and exits during one scan can hide its child from that scan.
        members = self.find_live_members() or self.find_live_members()
        for member in members:
            with suppress(psutil.Error):  # psutil checks that the pid has not been reused
                if kill:
                    member.kill()
                elif identify_process(member) not in self._terminated:
                    self._terminated.add(identify_process(member))
                    member.terminate()
        self.poll_exit_status()
        return bool(members)

    def _has_marker(self, process: psutil.Process) -> bool:
        return process.environ().get(MARKER_VARIABLE) == self.marker


def _get_session_id(pid: int) -> int:
    """Return 0 if the process has exited or the platform has no sessions."""
    try:
        return os.getsid(pid) if hasattr(os, "getsid") else 0
    except OSError:
        return 0
