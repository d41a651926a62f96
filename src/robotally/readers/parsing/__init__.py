"""Parsers for headers, cells, paths and JSON that all readers share."""
