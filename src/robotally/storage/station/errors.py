"""The two ways in which a write to a station can fail."""

from pathlib import Path

from robotally.core.errors import InputError


class RequestRejectedError(InputError):
    """An invalid request, which must not be retried. The message never names a policy."""


class WriteFailedError(InputError):
    """A valid request that could not be written to disk. It may be retried."""

    def __init__(self, cause: str, path: Path) -> None:
        remedy = "Check that the station's disk is writable and not full."
        super().__init__(cause, remedy, path, code="station_write_failed")
