"""Shorten long labels by the words that they share."""

import re
from collections.abc import Iterable
from itertools import takewhile

_MIN_LABEL_LENGTH = 25  # shorter labels are never shortened
_MIN_SHARED_LENGTH = 8
_WORD_OR_SEPARATOR = re.compile(r"[^ _/-]+|.", re.DOTALL)


def shorten_labels(labels: Iterable[str]) -> dict[str, str]:
    """Map each long label to a form in which "…" replaces the shared prefix and suffix.

    The forms are distinct. Labels that cannot be shortened are absent from the result.
    """
    long_labels = [label for label in dict.fromkeys(labels) if len(label) >= _MIN_LABEL_LENGTH]
    if len(long_labels) < 2:
        return {}
    tokens = [_WORD_OR_SEPARATOR.findall(label) for label in long_labels]
    prefix_length = _measure_shared_prefix(tokens)
    suffixes = [_WORD_OR_SEPARATOR.findall(label[prefix_length:])[::-1] for label in long_labels]
    suffix_length = _measure_shared_prefix(suffixes)
    prefix, suffix = "…" if prefix_length else "", "…" if suffix_length else ""
    return {
        label: prefix + label[prefix_length : len(label) - suffix_length] + suffix
        for label in long_labels
    }


def _measure_shared_prefix(token_lists: list[list[str]]) -> int:
    """Return the length in characters of the shared tokens, leaving at least one in each list."""
    positions = zip(*(tokens[:-1] for tokens in token_lists), strict=False)
    length = sum(len(tokens[0]) for tokens in takewhile(lambda t: len({*t}) == 1, positions))
    return length if length >= _MIN_SHARED_LENGTH else 0
