"""The robot's client of a station.

    for run in runs("study", prepare=load_policy):
        with run:
            while run.going:
                ...  # one step of run.policy
                run.step(ee=position, joints=angles)

This process knows each run's policy, so hide its output from the operator.
"""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlencode, urlsplit

import msgspec

from robotally_client.errors import InputError
from robotally_client.recording.episode import Episode
from robotally_client.recording.log_format import LogEntry
from robotally_client.station_protocol import (
    MAX_TRAJECTORY_BYTES,
    ROBOT_LINK_FILE,
    SEALED_DIRECTORY,
    Assignment,
    Orders,
    TrajectoryUpload,
)

_POLL_INTERVAL_S = 0.05
_RETRY_DELAY_S = 0.25
_REQUEST_TIMEOUT_S = 2.0
_UPLOAD_TIMEOUT_S = 60.0
_JSON = "application/json"
_MSGPACK = "application/msgpack"
_logger = logging.getLogger("robotally.station.client")


def runs(station: str | Path, *, prepare: Callable[[str], object] | None = None) -> Iterator[Run]:
    """Yield each run when the operator starts it, until the study is complete.

    Args:
        station: The station directory or, on another computer, the URL in its
            `sealed/robot-link`.
        prepare: Called with the policy's name while the operator loads the items, before the
            timer starts. The operator cannot start the run until it returns.
    """
    with closing(_Connection(station)) as connection:
        prepared = None
        while True:
            orders = connection.fetch_orders(prepared)
            if orders is None:
                continue
            if orders.phase == "done":
                return
            if orders.phase == "load" and orders.run and orders.run != prepared:
                if prepare is not None:
                    prepare(orders.run.policy)
                prepared = orders.run
            elif orders.phase == "run" and prepared and orders.run == prepared:
                run = Run(connection, prepared, orders.remaining_s)
                try:
                    yield run
                    if not run.finished:
                        run.finish()
                finally:
                    run.stop_polling()
                prepared = None
            else:
                time.sleep(_POLL_INTERVAL_S)


class Run(Episode):
    """An `Episode` that reports to the station. Only `finish` blocks on the network.

    Positions are in metres and joints in radians. The operator decides the count and the
    outcome; `finish`, or the end of a `with` block, reports only that the policy has stopped.
    """

    def __init__(self, connection: _Connection, assignment: Assignment, remaining_s: float) -> None:
        super().__init__({"episode": assignment.code}, self._upload_entry, clock=time.monotonic)
        self.code, self.policy = assignment.code, assignment.policy
        self.task, self.items, self.setup = assignment.task, assignment.items, assignment.setup
        self._connection, self._assignment = connection, assignment
        self._deadline = time.monotonic() + remaining_s
        self._pending_requests: deque[tuple[float, dict[str, Any]]] = deque()
        self._first_sample_s: float | None = None
        self._stop_event = threading.Event()
        self._polling_thread = threading.Thread(target=self._poll_orders, daemon=True)
        self._polling_thread.start()

    @property
    def going(self) -> bool:
        """False once the run has ended, or, without a connection, once its timer has expired."""
        return time.monotonic() < self._deadline and not self._stop_event.is_set()

    def step(self, **signals: Any) -> None:
        """Copy the robot's state. The arguments are those of `Episode.step`."""
        super().step(**signals)
        if self._first_sample_s is None:
            self._first_sample_s = self.elapsed

    def event(self, kind: str, time_s: float | None = None) -> None:
        """Record a "place", "drop" or "assist" tap, which the operator sees on the page."""
        super().event(kind, time_s)
        self._queue_request(self._start_time + self._events[-1][0], action="tap", kind=kind)

    def stop_polling(self) -> None:
        """End the background thread. `going` is False afterwards."""
        self._stop_event.set()
        self._polling_thread.join()

    def _queue_request(self, created_at: float, **fields: object) -> None:
        request = {**fields, "run": self.code, "id": secrets.token_hex(12)}
        self._pending_requests.append((created_at, request))

    def _poll_orders(self) -> None:
        while not self._stop_event.wait(_POLL_INTERVAL_S):
            orders = self._connection.fetch_orders(self._assignment)
            if orders is not None:
                is_current = orders.phase == "run" and orders.run == self._assignment
                if not (is_current and self.going):
                    self._deadline = 0.0
                    return
                self._deadline = time.monotonic() + orders.remaining_s
                self._flush_requests()

    def _flush_requests(self) -> None:
        while self._pending_requests:
            created_at, request = self._pending_requests[0]
            body = msgspec.json.encode({**request, "age_s": max(0, time.monotonic() - created_at)})
            if self._connection.send_request("/robot/requests", body) is None:
                return
            self._pending_requests.popleft()

    def _upload_entry(self, entry: LogEntry, samples: bytes) -> None:
        now = time.monotonic()
        if self.going:
            cause = "robot_error" if entry.fields["outcome"] == "error" else "finish"
            self._queue_request(now, action="end", cause=cause)
        if "latency_ms" in entry.fields:
            self._queue_request(now, action="latency", latency_ms=entry.fields["latency_ms"])
        self.stop_polling()
        while self._pending_requests:
            self._flush_requests()
        upload = TrajectoryUpload(
            self.code,
            entry.tracks,
            samples,
            entry.fields["initial_row"],
            self._first_sample_s or 0.0,
        )
        body = msgspec.msgpack.encode(upload)
        if len(body) > MAX_TRAJECTORY_BYTES:
            message = "The trajectory of %s exceeds %d bytes, and is not uploaded."
            _logger.warning(message, self.code, MAX_TRAJECTORY_BYTES)
        elif entry.tracks:
            while self._connection.send_request("/robot/trajectory", body, _MSGPACK) is None:
                pass


class _Connection:
    """A persistent HTTP connection that reconnects after any failure."""

    def __init__(self, station: str | Path) -> None:
        url = str(station).strip()
        if not url.startswith("http://"):
            link_file = Path(station, SEALED_DIRECTORY, ROBOT_LINK_FILE)
            if not link_file.is_file():
                cause = "This station has never been served."
                remedy = "Run `robotally station serve` on it first."
                raise InputError(cause, remedy, station, code="station_not_served")
            url = link_file.read_text(encoding="utf-8").strip()
        parts = urlsplit(url)
        self._token = "".join(parse_qs(parts.query).get("token", []))
        self._http = HTTPConnection(parts.netloc, timeout=_REQUEST_TIMEOUT_S)
        self._last_warning = ""

    def fetch_orders(self, prepared: Assignment | None) -> Orders | None:
        query = urlencode({"holds": prepared.ticket if prepared else ""})
        body = self.send_request(f"/robot/orders?{query}")
        return None if body is None else msgspec.json.decode(body, type=Orders)

    def send_request(
        self, path: str, body: bytes | None = None, media_type: str = _JSON
    ) -> bytes | None:
        """Return the response body, or None, after a delay, if the request should be retried."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": media_type}
        timeout_s = _REQUEST_TIMEOUT_S if media_type == _JSON else _UPLOAD_TIMEOUT_S
        try:
            if self._http.sock is None:
                self._http.connect()
            self._http.sock.settimeout(timeout_s)
            self._http.request("POST" if body else "GET", path, body, headers)
            response = self._http.getresponse()
            response_body = response.read()
        except (OSError, HTTPException) as error:
            self._http.close()
            self._wait_before_retry(f"The station does not respond ({error}).")
            return None
        text = response_body.decode(errors="replace")
        if response.status >= 500:
            self._wait_before_retry(f"The station responded {text}.")
            return None
        self._last_warning = ""
        if response.status == 409 and body:
            _logger.warning("The station rejected a request: %s", text)
        elif response.status != 200:
            raise InputError(
                f"The station responded {text}.",
                f"Use the URL in {SEALED_DIRECTORY}/{ROBOT_LINK_FILE}.",
                code="station_rejected_client",
                values={"status": response.status},
            )
        return response_body

    def close(self) -> None:
        self._http.close()

    def _wait_before_retry(self, warning: str) -> None:
        if warning != self._last_warning:
            _logger.warning("%s Retrying.", warning)
        self._last_warning = warning
        time.sleep(_RETRY_DELAY_S)
