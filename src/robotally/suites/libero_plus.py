"""LIBERO-Plus's perturbation categories, variant names and task id ranges."""

from collections.abc import Iterator
from typing import NamedTuple

from robotally.suites.libero import TASKS

# Spelled as in the benchmark's task classification, in the order of its published table.
CATEGORIES = (
    "Camera Viewpoints",
    "Robot Initial States",
    "Language Instructions",
    "Light Conditions",
    "Background Textures",
    "Sensor Noise",
    "Objects Layout",
)
CAMERA, ROBOT, LANGUAGE, LIGHT, BACKGROUND, NOISE, LAYOUT = CATEGORIES

_VIEW_PATTERN = r"view(?: \d+){5} initstate"
# The suffix after the base task in a variant's name, with spaces for underscores.
SUFFIX_PATTERNS = {
    LANGUAGE: rf"language \d+(?: {_VIEW_PATTERN} \d+)?",
    NOISE: rf"{_VIEW_PATTERN} \d+ noise \d+",
    ROBOT: rf"{_VIEW_PATTERN} [1-9]\d*",
    CAMERA: rf"{_VIEW_PATTERN} 0",
    BACKGROUND: r"(?:table|tb) \d+",
    LIGHT: r"light \d+",
    LAYOUT: r"add \d+|(?:moved )?level\d+ sample\d+",
}

# Within a suite, task ids are ordered by category and then by base task.
_CATEGORY_ORDER = (BACKGROUND, ROBOT, CAMERA, LANGUAGE, NOISE, LAYOUT, LIGHT)
# For each category in that order: the base task ids, one digit each, and their variant counts.
_VARIANT_COUNTS = {
    "libero_spatial": (
        ("0246813579", (29, 46, 26, 20, 6, 10, 31, 35, 41, 14)),
        ("0123456789", (32, 38, 35, 24, 40, 32, 27, 43, 37, 42)),
        ("0123456789", (6, 37, 35, 49, 48, 46, 42, 43, 33, 37)),
        ("0123456789", (46, 32, 28, 42, 37, 32, 46, 35, 45, 47)),
        ("0123456789", (32, 34, 35, 31, 40, 37, 34, 41, 28, 39)),
        ("0246813579", (44, 38, 45, 32, 27, 37, 45, 40, 34, 43)),
        ("0246813579", (42, 50, 44, 31, 4, 10, 24, 34, 32, 21)),
    ),
    "libero_object": (
        ("0368147925", (32, 47, 21, 22, 5, 11, 32, 40, 25, 13)),
        ("0123456789", (42, 39, 40, 38, 38, 38, 42, 40, 34, 47)),
        ("0123456789", (21, 20, 47, 47, 47, 50, 49, 48, 41, 26)),
        ("0123456789", (23, 34, 36, 26, 37, 36, 28, 42, 49, 43)),
        ("0123456789", (42, 44, 42, 41, 43, 44, 44, 39, 42, 41)),
        ("0368147925", (41, 44, 44, 38, 27, 25, 45, 49, 42, 48)),
        ("0368147925", (41, 49, 45, 31, 4, 13, 26, 34, 32, 22)),
    ),
    "libero_goal": (
        ("0358146927", (30, 45, 27, 30, 6, 13, 32, 46, 41, 11)),
        ("0123456789", (43, 38, 40, 45, 43, 40, 47, 37, 37, 39)),
        ("0123456789", (21, 32, 40, 48, 50, 49, 49, 46, 31, 42)),
        ("0123456789", (46, 19, 39, 50, 44, 39, 48, 40, 35, 50)),
        ("0123456789", (42, 29, 38, 41, 46, 33, 47, 29, 32, 42)),
        ("0358146927", (44, 45, 46, 44, 28, 34, 43, 49, 44, 48)),
        ("0358146927", (42, 50, 36, 26, 4, 13, 25, 34, 28, 21)),
    ),
    "libero_10": (
        ("2398701465", (33, 45, 28, 31, 8, 13, 35, 44, 39, 13)),
        ("0123456789", (41, 35, 44, 44, 38, 34, 42, 39, 34, 42)),
        ("0123456789", (20, 32, 47, 48, 47, 46, 46, 50, 43, 40)),
        ("0123456789", (45, 21, 41, 47, 42, 28, 46, 41, 30, 42)),
        ("0123456789", (46, 35, 48, 48, 48, 46, 44, 39, 46, 49)),
        ("2398701465", (26, 23, 39, 25, 13, 34, 34, 35, 35, 48)),
        ("2398701465", (42, 49, 38, 24, 4, 13, 18, 33, 31, 22)),
    ),
}


class IdRange(NamedTuple):
    """Consecutive task ids that share a base task and a category."""

    suite: str
    task: str
    category: str
    variant_count: int


def iter_id_ranges() -> Iterator[IdRange]:
    """Yield the ranges of each suite in task id order; ids start at 0 in each suite."""
    for suite, rows in _VARIANT_COUNTS.items():
        for category, (base_task_ids, counts) in zip(_CATEGORY_ORDER, rows, strict=True):
            for base_task_id, count in zip(base_task_ids, counts, strict=True):
                yield IdRange(suite, TASKS[suite][int(base_task_id)], category, count)
