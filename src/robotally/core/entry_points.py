"""Load the readers and metrics that other packages register as entry points."""

from functools import cache
from typing import Any

from robotally.core.errors import InputError

READER_GROUP = "robotally.readers"
METRIC_GROUP = "robotally.metrics"


@cache
def load_entry_points(group: str) -> dict[str, Any]:
    """Import the entry points of `group`, and return their objects in order of name.

    Raises:
        InputError: If one cannot be imported, or if two have the same name. Skipping it could
            hand its files to another reader, which would give different numbers.
    """
    from importlib.metadata import entry_points

    objects: dict[str, Any] = {}
    for entry_point in sorted(entry_points(group=group), key=lambda entry_point: entry_point.name):
        name, package = entry_point.name, entry_point.dist.name if entry_point.dist else "a package"
        remedy, values = f"Repair or uninstall {package}.", {"name": name, "package": package}
        if name in objects:
            cause = f"Two packages register the name {name!r} in {group}."
            raise InputError(cause, remedy, code="duplicate_entry_point", values=values)
        try:
            objects[name] = entry_point.load()
        except Exception as error:
            cause = f"Cannot import the entry point {name!r} of {group}: {error!r}."
            raise InputError(cause, remedy, code="broken_entry_point", values=values) from error
    return objects
