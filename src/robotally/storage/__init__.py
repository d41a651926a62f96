"""The schema, reader and writer of each stored format."""
