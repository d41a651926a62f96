"""Skip the tests whose library has no build for the running Python version."""

import importlib
import sys

import pytest

NO_BUILD_REASON = "has no build for this Python version"
UNAVAILABLE_LIBRARIES = (
    ("h5py", "lifelines", "ray", "rosbags") if sys.version_info >= (3, 15) else ()
)


def require_library(name):
    """Skip the calling test or module if the library `name` cannot be installed."""
    if name in UNAVAILABLE_LIBRARIES:
        pytest.skip(f"{name} {NO_BUILD_REASON}", allow_module_level=True)


def import_library(module):
    """Import `module`, or skip the calling test or module if it cannot be installed."""
    require_library(module.partition(".")[0])
    return importlib.import_module(module)
