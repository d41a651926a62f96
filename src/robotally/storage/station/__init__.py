"""The schema, reader and writer of a station directory. See docs/formats/station.md."""
