"""Convert the exceptions of the storage clients to errors that contain no credentials."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from robotally.core.errors import InputError
from robotally.readers.remote.location import Location

TIMEOUT_VARIABLE = "ROBOTALLY_REMOTE_TIMEOUT"
RETRY_REMEDY = "Run the command again; completed files are kept."

_CREDENTIAL_REMEDIES = {
    "hf": "For a private or gated dataset, run `hf auth login` or set HF_TOKEN.",
    "s3": "Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.",
    "gs": "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
}
_HTTP_CREDENTIAL_REMEDY = "Check the URL's password or signature, or add the host to ~/.netrc."


@contextmanager
def wrap_remote_errors(location: Location, name: str = "") -> Iterator[None]:
    """Raise an `InputError` for any failure in the block, which accesses the file `name`.

    The clients' own messages are dropped, because they can quote a signed URL.
    """
    try:
        yield
    except InputError:
        raise
    # Each client has its own exception hierarchy, none of which is imported unless it is used.
    except Exception as error:
        code, cause, remedy = _describe_error(error, location.scheme)
        cause = f"Cannot download {name}. {cause}" if name else cause
        raise InputError(cause, remedy, location.url, code=code, values={"name": name}) from None


def _describe_error(error: BaseException, scheme: str) -> tuple[str, str, str]:
    """Return a code, a cause and a remedy. Clients wrap errors, so the whole chain is examined."""
    chain = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)
    type_names = " ".join(base.__name__ for item in chain for base in type(item).__mro__)
    status = next(filter(None, map(_get_http_status, chain)), None)
    credential_remedy = _CREDENTIAL_REMEDIES.get(scheme, _HTTP_CREDENTIAL_REMEDY)

    def has_type(*fragments: str) -> bool:
        return any(fragment in type_names for fragment in fragments)

    if any(getattr(item, "errno", None) in (errno.ENOSPC, errno.EDQUOT) for item in chain):
        return "cache_full", "The disk is full.", "Free space, or set ROBOTALLY_CACHE_DIR."
    if has_type("Timeout"):
        remedy = f"{RETRY_REMEDY} To wait longer, set {TIMEOUT_VARIABLE} in seconds."
        return "remote_timeout", "The server did not respond in time.", remedy
    if status in (401, 403) or has_type("PermissionError", "Credential", "RefreshError", "Profile"):
        cause = "Access is denied: the credentials are missing, expired or insufficient."
        return "remote_access_denied", cause, credential_remedy
    if has_type("Payload", "IncompleteRead", "RemoteProtocol", "ResponseStreaming"):
        return "incomplete_download", "The connection closed during the download.", RETRY_REMEDY
    if has_type("Connect", "SSL"):
        cause = f"Cannot connect to the server ({type(chain[-1]).__name__})."
        return "remote_unreachable", cause, "Check the URL and the network."
    if status == 404 or (status is None and has_type("NotFound")):
        return "remote_not_found", "There is no such remote file or directory.", "Check the URL."
    detail = f"HTTP status {status}" if status else type(error).__name__
    return "remote_failure", f"The request failed ({detail}).", RETRY_REMEDY


def _get_http_status(error: BaseException) -> int | None:
    """aiohttp stores the status as `status`, gcsfs as `code`, and httpx in `response`."""
    response_status = getattr(getattr(error, "response", None), "status_code", None)
    status = response_status or getattr(error, "status", None) or getattr(error, "code", None)
    return status if isinstance(status, int) else None
