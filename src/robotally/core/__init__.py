"""Errors, diagnostics, files, TOML, parallelism and progress."""
