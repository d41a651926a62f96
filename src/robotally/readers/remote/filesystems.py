"""List and download remote files through fsspec."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from html.parser import HTMLParser
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin

from robotally.core.errors import InputError, import_extra
from robotally.readers.remote.errors import TIMEOUT_VARIABLE
from robotally.readers.remote.location import HTTP_SCHEMES, Location, parse_remote_path

_DEFAULT_TIMEOUT_S = 30.0
_VERSION_KEYS = ("ETag", "Last-Modified", "etag", "generation", "blob_id")


class FileStatus(NamedTuple):
    """A remote file's size in bytes, and a value that changes with its content, where known."""

    size: int | None
    version: str | None


class ObjectStorage:
    """A bucket or a Hub repository. Paths start with the bucket, as `Location.path` does."""

    def __init__(self, location: Location, filesystem: Any) -> None:
        self._location, self._filesystem = location, filesystem

    def is_directory(self) -> bool:
        """Return whether the location is a directory. Raise an error if it does not exist."""
        return bool(self._filesystem.info(self._get_address(self._location.path))["type"] != "file")

    def iter_files(self) -> Iterator[tuple[PurePosixPath, FileStatus | None]]:
        """Yield the files below the location, with their status if the listing includes it."""
        root = self._location.path
        for name, info in self._filesystem.find(self._get_address(root), detail=True).items():
            if info["type"] == "file" and not name.endswith("/"):  # some tools store directories
                yield parse_remote_path(name, self._location.url), _parse_status(info)

    def fetch_status(self, path: PurePosixPath) -> FileStatus:
        """Return the current status of the file `path`."""
        return _parse_status(self._filesystem.info(self._get_address(path)))

    def download_file(
        self, path: PurePosixPath, target: Path, advance: Callable[[float], None]
    ) -> None:
        """Copy the file `path` to `target`, and pass the number of new bytes to `advance`."""
        callback = import_extra("fsspec.callbacks", "remote").Callback()
        callback.relative_update = advance
        self._filesystem.get_file(self._get_address(path), str(target), callback=callback)

    def _get_address(self, path: PurePosixPath) -> str:
        return str(path)


class HttpStorage(ObjectStorage):
    """A web server. A directory is an HTML index with a link to each entry."""

    def is_directory(self) -> bool:
        if self._location.url.endswith("/"):
            return True
        info = self._filesystem.info(self._get_address(self._location.path))
        return bool(info.get("mimetype") == "text/html")

    def iter_files(self) -> Iterator[tuple[PurePosixPath, FileStatus | None]]:
        directories, is_empty = [self._location.path], True
        while directories:
            directory = directories.pop()
            for name in self._list_index(directory):
                path = parse_remote_path(f"{directory}/{name.rstrip('/')}", self._location.url)
                if name.endswith("/"):
                    directories.append(path)
                else:
                    is_empty = False
                    yield path, None
        if is_empty:
            cause = "The URL is a web page, and not a data file or a directory index."
            remedy = "Use the address of the raw file. If the page is a login form, download it."
            raise InputError(cause, remedy, self._location.url, code="remote_web_page")

    def _list_index(self, directory: PurePosixPath) -> list[str]:
        """Return the links to direct children. Links to any other address are never followed."""
        parser, address = _LinkParser(), self._get_address(directory, "/")
        parser.feed(self._filesystem.cat_file(address).decode(errors="replace"))
        base = address.partition("?")[0]
        names = set()
        for link in (link for link in parser.links if not {"?", "#"} & set(link)):
            parent, _, name = urljoin(base, link).rstrip("/").rpartition("/")
            if unquote(f"{parent}/") == unquote(base):
                names.add(unquote(name) + "/" * link.endswith("/"))
        return sorted(names)

    def _get_address(self, path: PurePosixPath, suffix: str = "") -> str:
        location = self._location
        if path == location.path:  # keep the encoding that a signature covers
            url = quote(location.url.rstrip("/"), safe="/:%[]@!$&'()*+,;=")
        else:
            url = "/".join([f"{location.scheme}://{path.parts[0]}", *map(quote, path.parts[1:])])
        return url + suffix + (f"?{location.query}" if location.query else "")


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.links.append(link)


def open_storage(location: Location) -> ObjectStorage:
    """Return a client for `location`. Each provider's library finds its usual credentials."""
    timeout_s = _get_timeout()
    aiohttp = import_extra("aiohttp", "remote")
    # A limit on the total time would fail large files, so only inactivity is limited.
    timeout = aiohttp.ClientTimeout(sock_connect=timeout_s, sock_read=timeout_s)
    if location.scheme in HTTP_SCHEMES:
        session: dict[str, Any] = {"timeout": timeout, "trust_env": True}
        # aiohttp drops a request's own header on a redirect to another origin.
        auth = location.basic_auth
        headers = {"Authorization": aiohttp.encode_basic_auth(*auth)} if auth else {}
        filesystem = import_extra("fsspec.implementations.http", "remote").HTTPFileSystem(
            encoded=True, client_kwargs=session, headers=headers, skip_instance_cache=True
        )
        return HttpStorage(location, filesystem)
    if location.scheme == "s3":
        return ObjectStorage(location, _open_s3(timeout_s))
    if location.scheme == "gs":
        filesystem = import_extra("gcsfs.core", "remote").GCSFileSystem(
            access="read_only", requests_timeout=timeout, skip_instance_cache=True
        )
    else:
        filesystem = import_extra("huggingface_hub", "remote").HfFileSystem(
            endpoint=os.environ.get("HF_ENDPOINT"), skip_instance_cache=True
        )
    return ObjectStorage(location, filesystem)


def _open_s3(timeout_s: float) -> Any:
    """Without credentials, use unsigned requests, which a public bucket accepts."""
    s3fs = import_extra("s3fs", "remote")
    credentials = import_extra("botocore.session", "remote").get_session().get_credentials()
    config = {"connect_timeout": timeout_s, "read_timeout": timeout_s}
    return s3fs.S3FileSystem(
        anon=credentials is None,
        config_kwargs=config | {"retries": {"total_max_attempts": 1}},  # s3fs retries already
        skip_instance_cache=True,
    )


def _get_timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE) or _DEFAULT_TIMEOUT_S
    try:
        timeout_s = float(text)
    except ValueError:
        timeout_s = math.nan
    if not 0 < timeout_s < math.inf:
        cause = f"{TIMEOUT_VARIABLE} must be a positive number of seconds, got {text!r}."
        raise InputError(cause, code="invalid_timeout")
    return timeout_s


def _parse_status(info: Mapping[str, Any]) -> FileStatus:
    versions = [str(info[key]) for key in _VERSION_KEYS if info.get(key)]
    return FileStatus(info["size"], " ".join([*versions, str(info["size"])]) if versions else None)
