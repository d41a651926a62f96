"""Keep a local copy of one URL up to date.

The cache has a directory for each URL. It contains `files/<host or bucket>/<path>`, a manifest
with the version of each downloaded file, and a lock. A file that no reader opens is an empty
placeholder, because some formats take outcomes or video links from file names.
"""

import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import msgspec
from filelock import FileLock

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError, import_extra
from robotally.core.progress import track_progress
from robotally.core.text import format_list
from robotally.readers.discovery import MAX_FILE_COUNT
from robotally.readers.remote.errors import RETRY_REMEDY, wrap_remote_errors
from robotally.readers.remote.filesystems import FileStatus, open_storage
from robotally.readers.remote.location import Location
from robotally.readers.remote.requirements import list_companion_paths, select_required_paths

CACHE_VARIABLE = "ROBOTALLY_CACHE_DIR"
_CONNECTION_COUNT = 8
_CACHE_REMEDY = f"Set {CACHE_VARIABLE} to a writable directory with enough space."


@dataclass(frozen=True)
class LocalCopy:
    """The cached copy `path` of a URL, and the URL of each of its placeholders by local path."""

    path: Path
    placeholder_urls: Mapping[str, str]
    diagnostics: list[Diagnostic]


def update_mirror(location: Location, include_videos: bool = False) -> LocalCopy:
    """Download the new and changed files of `location`, and delete those that it no longer has."""
    directory = _get_cache_directory() / _compute_cache_key(location)
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(directory / "lock"):
            return _Mirror(location, directory).update_files(include_videos)
    except OSError as error:
        cause = f"Cannot write the local copy in {directory}: {error.strerror}."
        raise InputError(cause, _CACHE_REMEDY, location.url, code="unwritable_cache") from None


def _get_cache_directory() -> Path:
    default = import_extra("platformdirs", "remote").user_cache_dir("robotally")
    return Path(os.environ.get(CACHE_VARIABLE) or default).absolute() / "remote"


def _compute_cache_key(location: Location) -> str:
    """The query is included because it can select the file, as in "download?id=7"."""
    address = f"{location.scheme}://{location.path}?{location.query}"
    return hashlib.sha256(address.encode(errors="replace")).hexdigest()[:16]


class _Mirror:
    def __init__(self, location: Location, directory: Path) -> None:
        self._location, self._directory = location, directory
        self._manifest_path = directory / "manifest.jsonl"
        self._diagnostics: list[Diagnostic] = []
        with wrap_remote_errors(location):
            self._storage = open_storage(location)

    def update_files(self, include_videos: bool) -> LocalCopy:
        root = self._location.path
        statuses = self._list_files()
        required = select_required_paths(statuses, include_videos) | {root} & statuses.keys()
        unknown = [path for path in required if statuses[path] is None]
        statuses |= zip(unknown, _map_concurrently(self._fetch_status, unknown), strict=True)
        companions = self._find_companions(list_companion_paths(statuses, root))
        statuses |= companions
        required |= companions.keys()

        versions = self._load_manifest()
        current = {
            path: status.version
            for path, status in statuses.items()
            if status and status.version and self._is_current(path, status, versions)
        }
        self._manifest_path.write_bytes(b"".join(map(_encode_entry, current.items())))
        self._remove_files_except({self._get_local_path(path) for path in current})
        placeholders = statuses.keys() - required - current.keys()
        self._get_local_path(root).parent.mkdir(parents=True, exist_ok=True)
        for path in statuses:
            self._get_local_path(path).parent.mkdir(parents=True, exist_ok=True)
        for path in placeholders:
            self._get_local_path(path).touch()
        outdated = sorted(required - current.keys())
        self._download_files({path: status for path in outdated if (status := statuses[path])})
        scheme = self._location.scheme
        urls = {str(self._get_local_path(path)): f"{scheme}://{path}" for path in placeholders}
        return LocalCopy(self._get_local_path(root), urls, self._diagnostics)

    def _list_files(self) -> dict[PurePosixPath, FileStatus | None]:
        root, url = self._location.path, self._location.url
        with wrap_remote_errors(self._location):
            if not self._storage.is_directory():
                return {root: None}
            statuses = dict(islice(self._storage.iter_files(), MAX_FILE_COUNT + 1))
        if len(statuses) > MAX_FILE_COUNT:
            cause = f"The directory exceeds the limit of {MAX_FILE_COUNT:,} files."
            raise InputError(cause, "Use the URL of a subdirectory.", url, code="too_many_files")
        if not statuses:
            cause = "The remote directory has no files."
            raise InputError(cause, "Check the URL.", url, code="remote_not_found")
        # Discovery does not enter hidden directories, such as .git and .cache.
        return {
            path: status
            for path, status in statuses.items()
            if not any(part.startswith(".") for part in path.parts[len(root.parts) : -1])
        }

    def _fetch_status(self, path: PurePosixPath) -> FileStatus:
        with wrap_remote_errors(self._location, path.name if path != self._location.path else ""):
            return self._storage.fetch_status(path)

    def _find_companions(self, paths: set[PurePosixPath]) -> dict[PurePosixPath, FileStatus]:
        statuses, denied = {}, []
        for path in sorted(paths):
            # The root of a Hub repository is "datasets/<owner>/<name>".
            if self._location.scheme == "hf" and len(path.parts) <= 3:
                continue
            try:
                statuses[path] = self._fetch_status(path)
            except InputError as error:
                if error.code == "remote_access_denied":
                    denied.append(str(path))
                elif error.code != "remote_not_found":
                    raise
        if denied:
            message = (
                f"The server denies access to {format_list(denied)}. If such a file exists, it is "
                f"part of {self._location.url}, and the result is incomplete."
            )
            values = {"paths": denied}
            self._diagnostics.append(
                Diagnostic("remote_companion_denied", message, severity="warning", values=values)
            )
        return statuses

    def _get_local_path(self, path: PurePosixPath) -> Path:
        return self._directory.joinpath("files", path.parts[0].replace(":", "_"), *path.parts[1:])

    def _load_manifest(self) -> dict[str, str]:
        """Return the version of each downloaded file. A damaged manifest invalidates them all."""
        try:
            decoder = msgspec.json.Decoder(tuple[str, str])
            return dict(decoder.decode_lines(self._manifest_path.read_bytes()))
        except FileNotFoundError, msgspec.DecodeError:
            return {}

    def _is_current(
        self, path: PurePosixPath, status: FileStatus, versions: dict[str, str]
    ) -> bool:
        local_path = self._get_local_path(path)
        if versions.get(str(path)) != status.version or not local_path.is_file():
            return False
        return status.size in (None, local_path.stat().st_size)

    def _remove_files_except(self, kept_paths: set[Path]) -> None:
        for partial_directory in self._directory.glob("partial-*"):  # left by a killed process
            shutil.rmtree(partial_directory)
        for parent, _, names in (self._directory / "files").walk(top_down=False):
            for path in {parent / name for name in names} - kept_paths:
                path.unlink()
            if not any(parent.iterdir()):
                parent.rmdir()

    def _download_files(self, statuses: Mapping[PurePosixPath, FileStatus]) -> None:
        total_bytes = sum(status.size or 0 for status in statuses.values())
        if total_bytes > (free_bytes := shutil.disk_usage(self._directory).free):
            cause = f"The download needs {total_bytes:,} bytes; the cache has {free_bytes:,} free."
            raise InputError(cause, _CACHE_REMEDY, self._location.url, code="cache_full")
        lock, cancelled = threading.Lock(), threading.Event()
        with (
            track_progress("Downloading", total_bytes) as advance,
            TemporaryDirectory(prefix="partial-", dir=self._directory) as partial_directory,
            self._manifest_path.open("ab", buffering=0) as manifest,
        ):

            def advance_progress(byte_count: float) -> None:
                if cancelled.is_set():
                    raise CancelledError
                with lock:
                    advance(byte_count)

            def download_file(path: PurePosixPath) -> None:
                partial_path = Path(partial_directory, str(threading.get_ident()))
                with wrap_remote_errors(self._location, path.name):
                    self._storage.download_file(path, partial_path, advance_progress)
                size, version = statuses[path]
                if size not in (None, received := partial_path.stat().st_size):
                    cause = f"Received {received:,} bytes of {path.name}; expected {size:,}."
                    url, values = self._location.url, {"name": path.name}
                    raise InputError(
                        cause, RETRY_REMEDY, url, code="incomplete_download", values=values
                    )
                partial_path.replace(self._get_local_path(path))
                if version:
                    manifest.write(_encode_entry((path, version)))

            _map_concurrently(download_file, list(statuses), cancelled.set)


def _encode_entry(entry: tuple[PurePosixPath, str]) -> bytes:
    return msgspec.json.encode([str(entry[0]), entry[1]]) + b"\n"


def _map_concurrently[Item, Output](
    function: Callable[[Item], Output], items: list[Item], cancel: Callable[[], None] = lambda: None
) -> list[Output]:
    """On an error or Ctrl-C, call `cancel` before waiting for the running calls."""
    with ThreadPoolExecutor(_CONNECTION_COUNT) as executor:
        try:
            return list(executor.map(function, items, buffersize=4 * _CONNECTION_COUNT))
        finally:
            cancel()
