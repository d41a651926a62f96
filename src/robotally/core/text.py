"""Plain text for messages: lists, counts and control characters."""

import re
import textwrap

from robotally_client.text import format_count, format_list

__all__ = ["escape_control_characters", "format_count", "format_list", "wrap_paragraph"]

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Replace control characters with escapes, so that a label cannot control a terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def wrap_paragraph(
    text: str, width: int, bullet: str = "", *, break_long_words: bool = False
) -> str:
    """Wrap `text` to `width` columns, at spaces only unless `break_long_words` is set."""
    return textwrap.fill(
        escape_control_characters(text),
        width,
        initial_indent=bullet,
        subsequent_indent=" " * len(bullet),
        break_on_hyphens=False,
        break_long_words=break_long_words,
    )
