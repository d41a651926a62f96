from support.station import create_driver, directory, driver

__all__ = ["create_driver", "directory", "driver"]  # fixtures
