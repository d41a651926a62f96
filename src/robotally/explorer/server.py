"""Start-up and shutdown of the explorer's server."""

import secrets
import socket
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from contextvars import copy_context

import uvicorn

from robotally.core.text import escape_control_characters, format_count
from robotally.explorer.app import create_app
from robotally.explorer.catalog import Catalog
from robotally.web.access import AccessRules
from robotally.web.server import build_server_config

# A signal that another thread receives does not wake a main thread that waits without a timeout.
_SIGNAL_POLL_INTERVAL_S = 0.2


def serve_explorer(catalog: Catalog, host: str, listener: socket.socket) -> None:
    """Serve `catalog` on `listener`, which is bound to `host`, until a `KeyboardInterrupt`."""
    access = AccessRules(host.lower(), secrets.token_urlsafe(24))
    server = uvicorn.Server(build_server_config(create_app(catalog, access)))
    # In a thread of its own, because a notebook already runs an event loop in this one.
    with ThreadPoolExecutor(1) as executor, suppress(KeyboardInterrupt):
        try:
            future = executor.submit(copy_context().run, server.run, [listener])
            print(_format_startup_message(catalog, access, listener.getsockname()[1]), flush=True)
            while not wait([future], _SIGNAL_POLL_INTERVAL_S).done:
                pass
            future.result()
        finally:
            server.should_exit = True


def _format_startup_message(catalog: Catalog, access: AccessRules, port: int) -> str:
    url = access.format_url(port, "" if access.is_loopback else access.operator_token)
    count = format_count(catalog.table.height, "episode")
    lines = [
        f"Explorer: {url}",
        *([] if access.is_loopback else ["Anyone with this link can see and label the episodes."]),
        f"Read {count}. Labels are saved in {catalog.label_file.path}.",
        *(str(item) for item in catalog.diagnostics if item.severity == "warning"),
        "Ctrl-C ends the server.",
    ]
    return "\n".join(map(escape_control_characters, lines))
