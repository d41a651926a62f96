"""Lists and counts inside sentences."""

from collections.abc import Iterable


def format_list(items: Iterable[object], max_count: int = 6) -> str:
    """Join at most `max_count` entries: "a, b and c", or "a, b and 7 more"."""
    entries = [str(item) for item in items]
    if len(entries) > max_count:
        entries = [*entries[: max_count - 1], f"{len(entries) - max_count + 1:,} more"]
    return " and ".join(filter(None, [", ".join(entries[:-1]), *entries[-1:]]))


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Format `count` with its noun: "1 run", "1,200 runs". `plural` defaults to `noun` + "s"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
