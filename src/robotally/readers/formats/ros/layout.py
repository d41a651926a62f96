"""The files in a bag's directory."""

from pathlib import Path

METADATA = "metadata.yaml"
STORAGE_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def list_storage_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that store messages."""
    paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted(path for path in paths if path.name.endswith(STORAGE_SUFFIXES))
