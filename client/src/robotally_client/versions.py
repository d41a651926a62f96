"""The version check of all stored formats."""

from pathlib import Path

from robotally_client.errors import InputError


def check_format_version(format_name: str, version: object, max_version: int, path: Path) -> None:
    """Raise an `InputError` if the file `path` declares a `version` above `max_version`.

    A `version` that is not an integer is left to the schema of the format.
    """
    if isinstance(version, int) and version > max_version:
        raise InputError(
            f"Unsupported {format_name} version {version}; the maximum is {max_version}.",
            "Upgrade robotally.",
            path,
            code="unsupported_version",
            values={"version": version, "max_version": max_version},
        )
