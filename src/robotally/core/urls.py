"""Recognize URLs among paths and arguments, and remove their credentials."""

import re

_URL_START = re.compile(r"(?i)[a-z][a-z0-9+.:-]+://")
# A password can contain "/" and "@". A colon that is followed by a number and "/" starts a port.
_USER_INFO = re.compile(r"(?<=://)(?:[^/@:\[]*:(?!\d+/)[^?#]*@|[^/?#]*@)")
_URL_ARGUMENT = re.compile(rf"(?i)(?:-[\w-]+=)?{_URL_START.pattern.removeprefix('(?i)')}")


def is_url(value: object) -> bool:
    """Return whether `value` is a string that starts with a scheme, as in "s3://"."""
    return isinstance(value, str) and bool(_URL_START.match(value))


def redact_url(argument: str) -> str:
    """Remove the user information, query and fragment if `argument` is a URL or `--flag=URL`."""
    if not _URL_ARGUMENT.match(argument):
        return argument
    scheme, _, rest = re.split("[?#]", _USER_INFO.sub("", argument, count=1))[0].partition("://")
    # What remains of a password with an unescaped "?" or "#" is not a valid host and port.
    return f"{scheme}://{re.sub(r'^[^/\[:]*:(?!\d+(/|$)).*', '', rest)}"
