"""Format detection from the first bytes of a file."""

_MIN_DETECTABLE_BYTES = 400


def is_damaged_json(head: bytes) -> bool:
    """Return whether `head` is too short, or too unlike JSON, to identify a format by content."""
    is_truncated = len(head) < _MIN_DETECTABLE_BYTES and not head.rstrip().endswith((b"}", b"]"))
    return is_truncated or not head.lstrip(b"\xef\xbb\xbf \r\n").startswith((b"{", b"["))


def is_log_name(name: str) -> bool:
    """Return whether the file `name` may hold captured console output."""
    return name.lower().endswith((".txt", ".log", ".out", ".err"))
