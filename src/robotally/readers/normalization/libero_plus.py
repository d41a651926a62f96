"""Split LIBERO-Plus's variants into a base task, a condition and a variant label.

A base task is spelled as LIBERO's instruction, so it equals the task of a plain LIBERO run.
"""

import os
import re
from pathlib import Path

import polars as pl

from robotally.suites.libero import LIBERO_90_HOMONYMS, TASKS
from robotally.suites.libero_plus import SUFFIX_PATTERNS, IdRange, iter_id_ranges

_INSTRUCTIONS = [task for tasks in TASKS.values() for task in tasks]
_NAME_PATTERN = rf"^(?<task>.+?)(?: (?<suffix>{'|'.join(SUFFIX_PATTERNS.values())}))?$"
_LABEL_COLUMNS = ("task", "condition", "variant")
_SUITE_DIRECTORY = re.compile(
    r"(?i)libero([-_]?(plus|pro))?"
    r"([-_](spatial|object|goal|10|90|long)([-_](swap|object|lan|task|env|temp))?)?"
)


def parse_variant_names(names: pl.Series) -> pl.DataFrame:
    """Return the columns `task`, `condition` and `variant`, with one row for each of `names`.

    A name may have underscores or spaces, and a scene prefix. One of LIBERO's 40 tasks gives only
    `task`. Any other name gives nulls, regardless of its suffix ("wipe table 2").
    """
    with_spaces = pl.col("name").str.strip_chars().str.replace_all("_", " ", literal=True)
    normalized = with_spaces.str.replace_all(r"^[A-Z ]+SCENE\d+ |\.bddl$", "")
    suffix = pl.col("suffix")
    categories = [
        pl.when(suffix.str.contains(f"^(?:{pattern})$")).then(pl.lit(category))
        for category, pattern in SUFFIX_PATTERNS.items()
    ]
    name_table = names.cast(pl.String).to_frame("name")
    candidates = name_table.unique().filter(
        normalized.str.contains_any(_INSTRUCTIONS), ~with_spaces.is_in(LIBERO_90_HOMONYMS)
    )
    if candidates.is_empty():
        return pl.DataFrame(schema=dict.fromkeys(_LABEL_COLUMNS, pl.String)).clear(len(names))
    labels = (
        candidates.with_columns(normalized.str.extract_groups(_NAME_PATTERN).struct.unnest())
        .filter(pl.col("task").is_in(_INSTRUCTIONS))
        .with_columns(condition=pl.coalesce(categories), variant=suffix.str.replace_all(" ", "_"))
    )
    joined = name_table.join(labels, on="name", how="left", maintain_order="left")
    return joined.select(_LABEL_COLUMNS)


def resolve_variant_ids(suites: pl.Series, task_ids: pl.Series) -> pl.DataFrame:
    """Return the columns `task`, `condition` and `variant` for LIBERO-Plus's 0-based `task_ids`.

    `suites` and `task_ids` have equal lengths. An unknown suite or id gives nulls.
    """
    variants = (
        pl.DataFrame(list(iter_id_ranges()), schema=IdRange._fields, orient="row")
        .select(pl.exclude("variant_count").repeat_by("variant_count").explode())
        .with_columns(id=pl.int_range(pl.len()).over("suite"))
        .with_columns(condition="category", variant=pl.format("task_id_{}", "id"))
    )
    requested = pl.DataFrame({"suite": suites, "id": task_ids.cast(pl.Int64, strict=False)})
    joined = requested.join(variants, on=["suite", "id"], how="left", maintain_order="left")
    return joined.select(_LABEL_COLUMNS)


def strip_suite_directories(directory: Path) -> Path:
    """Return the absolute `directory` without the components that name LIBERO or a suite.

    The result names the policy: `pi0/libero` and `libero_plus/pi0` both give `pi0`.
    """
    parts = Path(os.path.abspath(directory)).parts  # noqa: PTH100 (Path.absolute keeps "..")
    stripped = Path(*(part for part in parts if not _SUITE_DIRECTORY.fullmatch(part)))
    return stripped if stripped.name else Path(*parts)
