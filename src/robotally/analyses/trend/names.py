"""Numbers inside labels, such as the step in "pi0-step-20k"."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e-\d+)?(?:[kKM](?![a-zA-Z]))?)")
_MULTIPLIERS = {"k": 1e3, "K": 1e3, "M": 1e6}


class NumberedName(NamedTuple):
    """A label with its varying number taken out."""

    family: str  # the label with "*" in place of the number
    number: float


def parse_numbered_names(labels: Iterable[str]) -> dict[str, NumberedName]:
    """Split the labels that differ from some other label only in their numbers.

    If several numbers vary, the one with the most distinct values is taken, and then the last.
    """
    parts_by_text: dict[tuple[str, ...], list[list[str]]] = defaultdict(list)
    for label in labels:
        parts = _NUMBER.split(label)
        parts_by_text[tuple(parts[::2])].append(parts)
    names = {}
    for members in parts_by_text.values():
        if len(members) < 2:
            continue
        positions = range(1, len(members[0]), 2)
        position = max(positions, key=lambda i: (len({parts[i] for parts in members}), i))
        for parts in members:
            family = "".join([*parts[:position], "*", *parts[position + 1 :]])
            names["".join(parts)] = NumberedName(family, _parse_number(parts[position]))
    return names


def _parse_number(text: str) -> float:
    multiplier = _MULTIPLIERS.get(text[-1])
    return float(text[:-1]) * multiplier if multiplier else float(text)
