"""Parse a URL, and validate the remote names that become local paths."""

import os
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from robotally.core.errors import InputError
from robotally.core.urls import redact_url

HTTP_SCHEMES = ("https", "http")
MAX_PATH_DEPTH = 40
_SCHEMES = ("hf", "s3", "gs", *HTTP_SCHEMES)
# The address of a dataset's page on the Hub, as a browser shows it.
_HUB_PAGE = re.compile(
    r"https://huggingface\.co/(datasets/[\w.-]+/[\w.-]+)(?:/(?:tree|blob)/([^/?#]+)(/[^?#]*)?)?/?"
)


@dataclass(frozen=True)
class Location:
    """A remote file or directory.

    Attributes:
        url: The URL without credentials. Only this form may appear in a message or a result.
        path: The host or bucket, followed by the decoded path.
        query: The query of an HTTP URL, which can contain a signature.
        basic_auth: The user name and password of an HTTP URL.
    """

    url: str
    scheme: str
    path: PurePosixPath
    query: str = field(default="", repr=False)
    basic_auth: tuple[str, str] | None = field(default=None, repr=False)


def parse_location(url: str) -> Location:
    """Split `url`. Raise an `InputError` if it is malformed or its scheme is unsupported."""
    if page := _HUB_PAGE.fullmatch(url):
        revision = "" if page[2] in (None, "main") else f"@{page[2]}"
        url = f"hf://{page[1]}{revision}{unquote(page[3] or '')}"
    public_url = redact_url(url)
    scheme, _, path = public_url.rstrip("/").partition("://")
    scheme = scheme.lower()
    if scheme not in _SCHEMES:
        cause = "The URL's scheme is not supported, or its host is missing."
        remedy = "Use hf://, s3://, gs:// or https://, or download the files."
        raise InputError(cause, remedy, public_url, code="invalid_url")
    if scheme not in HTTP_SCHEMES:
        if public_url != url:
            cause = f"A {scheme}:// URL cannot contain credentials or a query."
            remedy = "Configure credentials as for the provider's own command."
            raise InputError(cause, remedy, public_url, code="invalid_url")
        return Location(public_url, scheme, parse_remote_path(path, public_url))
    try:
        parts = urlsplit(url)
        is_valid = parts.port != 0 and parts.path == urlsplit(public_url).path
    except ValueError:
        is_valid = False
    if not is_valid:
        remedy = "Percent-encode the special characters of its user name and password."
        raise InputError("The URL is malformed.", remedy, public_url, code="invalid_url")
    auth = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    host, _, encoded_path = path.partition("/")
    path = f"{host}/{unquote(encoded_path)}".removesuffix("/")
    return Location(public_url, scheme, parse_remote_path(path, public_url), parts.query, auth)


def parse_remote_path(name: str, url: str) -> PurePosixPath:
    """Return `name`, from `url`, as a relative path that cannot leave its parent directory."""
    parts = name.split("/")
    # Windows treats a backslash as a separator, and drops trailing dots and spaces.
    is_unsafe = any(not part.strip(". ") or re.search(r"[\\\x00]", part) for part in parts)
    if is_unsafe or (os.name == "nt" and ":" in "".join(parts[1:])):
        cause = f"The remote name {name!r} is not a valid local path."
        remedy = "Rename the file, or use the URL of a directory that does not contain it."
        raise InputError(cause, remedy, url, code="unsafe_remote_name", values={"name": name})
    if len(parts) > MAX_PATH_DEPTH:
        cause = f"The remote tree exceeds the limit of {MAX_PATH_DEPTH} levels."
        raise InputError(cause, "Check it for a cyclic link.", url, code="remote_tree_too_deep")
    return PurePosixPath(name)
