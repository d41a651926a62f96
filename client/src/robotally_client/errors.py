"""The exception for invalid input, and the import of optional dependencies."""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

# The newest Python version for which the libraries of an extra have a build.
_MAX_PYTHON_BY_EXTRA = {"hdf5": (3, 14), "ray": (3, 14), "ros": (3, 14)}


class InputError(ValueError):
    """Input that cannot be used. The command prints it and exits with status 2.

    Attributes:
        cause: A sentence that states what is invalid.
        remedy: A sentence that states how to correct it.
        file: The file that contains the invalid input, if any.
        row: The 1-based row in `file`, as an editor numbers it.
        code: A stable snake_case identifier of the kind of error.
        values: The values that `cause` mentions, by name.
    """

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        file: str | Path | None = None,
        row: int | None = None,
        *,
        code: str = "invalid_input",
        values: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(cause, remedy, file, row)
        self.cause, self.remedy, self.file, self.row = cause, remedy, file, row
        self.code, self.values = code, dict(values or {})

    def __str__(self) -> str:
        row = f", row {self.row}" if self.row is not None else ""
        location = f"{self.file}{row}: " if self.file is not None else ""
        return f"{location}{self.cause} {self.remedy}".rstrip()


def import_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or raise an `InputError` that says how to install `extra`."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        python_version = sys.version_info[:2]
        max_version = _MAX_PYTHON_BY_EXTRA.get(extra, python_version)
        if python_version > max_version:
            raise InputError(
                f"This feature needs {module}, which has no build for Python "
                f"{python_version[0]}.{python_version[1]}.",
                f"Install robotally[{extra}] under Python {max_version[0]}.{max_version[1]}.",
                code="unsupported_python",
                values={"module": module},
            ) from error
        is_client_only = importlib.util.find_spec("robotally") is None
        distribution, path = (
            ("robotally-client", "./client") if is_client_only else ("robotally", ".")
        )
        raise InputError(
            f"This feature needs {module}, which cannot be imported ({error}).",
            f"Install it with: pip install '{distribution}[{extra}]' "
            f"(in a clone: pip install '{path}[{extra}]').",
            code="missing_dependency",
            values={"module": module, "requirement": f"{distribution}[{extra}]"},
        ) from error
