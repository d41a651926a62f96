from support.station import create_driver, directory, driver
from support.station_browser import open_page, run_page, server

__all__ = ["create_driver", "directory", "driver", "open_page", "run_page", "server"]  # fixtures
