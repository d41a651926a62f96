"""One package for each format. Each implements `protocol.Reader` and is listed in `registry`."""
