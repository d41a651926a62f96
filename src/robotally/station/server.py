"""Start-up and shutdown of the server."""

import asyncio
import io
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import segno
import uvicorn

from robotally.core.options import format_option_name
from robotally.core.text import escape_control_characters
from robotally.station.app import create_app
from robotally.station.commands import CommandRobot, check_executables
from robotally.station.rehearsal import SimulatedRobot
from robotally.station.robots import RemoteRobot, Robot
from robotally.station.study import Study, open_study
from robotally.storage.station.sealed import acquire_server_lock, load_token, write_sealed_file
from robotally.web.access import AccessRules
from robotally.web.server import build_server_config, open_listener
from robotally_client.station_protocol import ROBOT_LINK_FILE, SEALED_DIRECTORY

_SHUTDOWN_DELAY_S = 0.3  # lets a polling client learn that its run has ended


def serve_station(directory: Path, host: str, port: int, print_text: Callable[[str], None]) -> None:
    """Serve the station in `directory` until a signal arrives, then stop the robot.

    `port` 0 selects a free port. `print_text` receives the messages for the terminal.
    """
    with ExitStack() as stack:
        study = stack.enter_context(open_study(directory))
        stack.enter_context(acquire_server_lock(directory))
        check_executables(study.plan)
        listener = stack.enter_context(open_listener(host, port))
        port = listener.getsockname()[1]
        # The tokens are stored, so that open pages and running clients survive a restart.
        robot_token = load_token(directory, "robot")
        access = AccessRules(host.lower(), load_token(directory, "operator"), robot_token)
        write_sealed_file(directory, ROBOT_LINK_FILE, access.format_url(port, robot_token))
        study.record_restart()
        robot = stack.enter_context(closing(_create_robot(study)))
        server = _Server(build_server_config(create_app(study, robot, access)), study)
        # Uvicorn re-raises a signal after its shutdown; the default handler would skip `close`.
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), server.handle_exit)
        print_text(_format_startup_message(study, robot, access, port))
        server.run([listener])
    if isinstance(robot, CommandRobot) and (status := robot.get_status()).alarm:
        print_text(f"Warning: {status.message}")


def _create_robot(study: Study) -> Robot:
    if study.plan.rehearsal:
        return SimulatedRobot()
    return CommandRobot(study) if study.plan.policies[0].start else RemoteRobot(study)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, study: Study) -> None:
        super().__init__(config)
        self._study = study

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        if self._study.active_run:
            self._study.interrupt_run("shutdown")
            await asyncio.sleep(_SHUTDOWN_DELAY_S)
        await super().shutdown(sockets)


def _format_startup_message(study: Study, robot: Robot, access: AccessRules, port: int) -> str:
    url = access.format_url(port, "" if access.is_loopback else access.operator_token)
    lines = [f"Console: {url}"]
    if access.is_loopback:
        host_option = format_option_name("host")
        lines.append(f"For a phone, serve with {host_option} and this computer's network address.")
    else:
        qr_code = io.StringIO()
        segno.make_qr(url).terminal(qr_code, compact=True)
        lines += [qr_code.getvalue().rstrip("\n"), "Anyone with this link can operate the station."]
    directory = escape_control_characters(str(study.directory))
    if isinstance(robot, SimulatedRobot):
        lines.append(f"This is a rehearsal with a simulated robot, stored in {directory}.")
    elif isinstance(robot, RemoteRobot):
        link_file = Path(directory, SEALED_DIRECTORY, ROBOT_LINK_FILE)
        lines.append(f"Robot: start its client now. Its link is in {link_file}.")
    return "\n".join([*lines, "The console is not an emergency stop. Ctrl-C ends the server."])
