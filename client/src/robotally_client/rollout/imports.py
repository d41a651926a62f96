"""Resolve the import paths of a study file."""

import importlib
from functools import reduce
from typing import Any

from robotally_client.errors import InputError

# Study files use these module names, even where only the client is installed.
_MODULE_ALIASES = {"robotally.runner.experts": "robotally_client.rollout.experts"}


def import_object(import_path: str) -> Any:
    """Return the object at `import_path`, which has the form "module:name"."""
    module_name, _, attribute_path = import_path.partition(":")
    try:
        module = importlib.import_module(_MODULE_ALIASES.get(module_name, module_name))
        return reduce(getattr, attribute_path.split("."), module)
    except Exception as error:
        raise InputError(
            f"Cannot import {import_path}: {format_exception(error)}.",
            "Install the module in the workers' environment, or put it beside the study file.",
            code="import_failed",
            values={"import_path": import_path},
        ) from error


def format_exception(error: BaseException) -> str:
    """Format `error` as "Type: message", without final punctuation."""
    return f"{type(error).__name__}: {error}".rstrip(". :")
