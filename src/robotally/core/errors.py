"""The exception for invalid input. The client defines it, because its recorder raises it too."""

from robotally_client.errors import InputError, import_extra

__all__ = ["InputError", "import_extra"]
