"""The version, which both distributions share."""

from robotally_client import __version__

__all__ = ["__version__"]
