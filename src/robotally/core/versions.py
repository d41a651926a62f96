"""The version check of all stored formats. The client defines it, for its episode log."""

from robotally_client.versions import check_format_version

__all__ = ["check_format_version"]
