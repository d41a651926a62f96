"""The robot's client, under its documented import path."""

from robotally_client.station import runs

__all__ = ["runs"]
