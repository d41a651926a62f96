"""The reader of robotally's own formats: the Parquet store and the episode log."""

from collections.abc import Sequence
from pathlib import Path

from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally_client.recording.log_format import LOG_MAGIC, LOG_SUFFIX, STORE_MANIFEST_NAME


def matches_path(path: Path, head: bytes) -> bool:
    """Return whether `path` is an episode log, a store or a store's manifest."""
    if head.startswith(LOG_MAGIC) or path.name == STORE_MANIFEST_NAME:
        return True
    return (path.suffix == LOG_SUFFIX and path.is_file()) or (
        not head and (path / STORE_MANIFEST_NAME).is_file()
    )


def read_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read each store, and the logs of each directory, among `paths`."""
    from robotally.readers.formats.store.sources import read_stores_and_logs

    return read_stores_and_logs(paths, options)
