"""The listening socket and the settings of a server."""

import socket

import uvicorn
from starlette.types import ASGIApp

from robotally.core.errors import InputError
from robotally.core.options import format_option_name


def open_listener(host: str, port: int) -> socket.socket:
    """Listen on `host`; `port` 0 selects a free port."""
    host_option, port_option = format_option_name("host"), format_option_name("port")
    if not host.strip():
        remedy = "Give an address of this computer."
        raise InputError(f"{host_option} is blank.", remedy, code="blank_host")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port}: {error}.",
            f"Choose another {port_option}, or a {host_option} that belongs to this computer.",
            code="cannot_listen",
        ) from error
    # Nagle's algorithm and delayed acknowledgements would add 40 ms to each response.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def build_server_config(app: ASGIApp) -> uvicorn.Config:
    """Return settings under which Uvicorn logs only errors and trusts no proxy."""
    return uvicorn.Config(
        app,
        ws="none",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        timeout_graceful_shutdown=2,
    )
