"""Connect to a running Ray cluster, and never start one."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from robotally.core.errors import InputError, import_extra

_CONNECT_TIMEOUT_S = 10
_REMEDY = "Give a running cluster's HOST:PORT, ray://HOST:PORT or auto."


@contextmanager
def connect_to_ray(address: str) -> Iterator[Any]:
    """Yield the `ray` module, connected to `address`. An existing connection is reused and kept."""
    ray = import_extra("ray", "ray")
    if ray.is_initialized():
        yield ray
        return
    address = _resolve_address(address)
    try:
        # Fail early: Ray retries an unreachable address for many minutes.
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port is not None:
            socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_S).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError, RuntimeError, ImportError) as error:
        cause = f"Cannot connect to Ray at {address}: {str(error).rstrip('.')}."
        raise InputError(
            cause, _REMEDY, code="ray_unreachable", values={"address": address}
        ) from error
    try:
        yield ray
    finally:
        ray.shutdown()


def _resolve_address(address: str) -> str:
    """Apply RAY_ADDRESS as `ray.init` does, and reject any value that would start a cluster."""
    origin = "The Ray address"
    if address == "auto" and os.environ.get("RAY_ADDRESS"):
        origin, address = "RAY_ADDRESS, which overrides auto,", os.environ["RAY_ADDRESS"]
    if address.strip() in ("", "local"):
        cause = f"{origin} is {address!r}, which does not identify a running cluster."
        raise InputError(cause, _REMEDY, code="invalid_ray_address", values={"address": address})
    return address
