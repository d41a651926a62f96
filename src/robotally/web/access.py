"""Authentication, and validation of the Host and Origin headers."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

_LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
_WILDCARD_HOSTS = ("0.0.0.0", "::")


@dataclass(frozen=True)
class AccessRules:
    """The access rules of a server that listens on the lower-case `host`."""

    host: str
    operator_token: str
    # Required on loopback too, because a robot receives the policy's name. None accepts no robot.
    robot_token: str | None = None

    @property
    def is_loopback(self) -> bool:
        return self.host in _LOOPBACK_HOSTS

    @property
    def public_host(self) -> str:
        """The host name to use in a URL."""
        if self.host in _WILDCARD_HOSTS:
            return f"{socket.gethostname().lower().partition('.')[0]}.local"
        return self.host

    def format_url(self, port: int, token: str = "") -> str:
        """Return the URL of the server, with `token` as a query parameter if it is given."""
        host = f"[{self.public_host}]" if ":" in self.public_host else self.public_host
        return f"http://{host}:{port}/" + (f"?token={token}" if token else "")

    def is_same_origin(self, host_header: str, origin_header: str | None) -> bool:
        """Return whether both headers name this server."""
        try:
            hostname = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        if self.is_loopback:
            is_allowed = hostname in _LOOPBACK_HOSTS
        elif self.host in _WILDCARD_HOSTS:
            # DNS rebinding needs a domain name, so any IP literal is safe.
            own_names = (self.public_host, socket.gethostname().lower(), "localhost")
            is_allowed = hostname in own_names or _is_ip_address(hostname)
        else:
            is_allowed = hostname == self.host
        return is_allowed and origin_header in (None, f"http://{host_header}")

    def is_operator(self, token: str) -> bool:
        return self.is_loopback or _compare_tokens(token, self.operator_token)

    def is_robot(self, token: str) -> bool:
        return self.robot_token is not None and _compare_tokens(token, self.robot_token)


def _compare_tokens(actual: str, expected: str) -> bool:
    return secrets.compare_digest(actual.encode(errors="replace"), expected.encode())


def _is_ip_address(hostname: str) -> bool:
    try:
        ipaddress.ip_address(hostname)
    except ValueError:
        return False
    return True
