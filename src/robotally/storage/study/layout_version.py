"""Detect stored episodes of version 1 of MetaWorld's `object_layout`, which is biased.

Version 1 moved the goal outside the bounds to which MetaWorld clips observations, so policies
observed a wrong goal. It also allowed collisions and unreachable targets. Its episodes are those
without the field `layout_version`.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.text import format_list
from robotally.storage.study.manifest import format_table_name, read_manifest
from robotally.storage.study.schema import Study
from robotally_client.recording.log_format import LOG_SUFFIX
from robotally_client.recording.log_scanner import scan_log
from robotally_client.rollout.specs import ConditionSpec

LAYOUT_VERSION_FIELD = "layout_version"
LAYOUT_VERSION = "2"

_CODE = "clipped_goal"
_DEFECT = (
    "an earlier object_layout, which on most MetaWorld tasks showed the policy a clipped goal "
    "in place of the true one"
)


def uses_metaworld_layout(environment_kind: str, strengths: Mapping[str, float]) -> bool:
    """Return whether a condition with `strengths` displaces a MetaWorld layout."""
    return environment_kind == "metaworld" and bool(strengths.get("object_layout"))


def diagnose_outdated_layouts(episodes: pl.DataFrame, directory: Path) -> list[Diagnostic]:
    """Return a warning if the stored table `episodes` from `directory` has version 1 episodes."""
    # The runner writes the field `start`; a user's own recording does not.
    if not {"condition", "start"} <= set(episodes.columns):
        return []
    if LAYOUT_VERSION_FIELD in episodes.columns:
        episodes = episodes.filter(pl.col(LAYOUT_VERSION_FIELD).is_null())
    conditions = _find_layout_conditions(episodes, directory)
    if not conditions:
        return []
    message = (
        f"The episodes of {format_list(map(repr, conditions))} were run with {_DEFECT}. Their "
        "failures and motion may be caused by that, not by the policy. Run them again under a "
        "new condition name."
    )
    values = {"conditions": conditions}
    return [Diagnostic(_CODE, message, severity="warning", values=values)]


def check_resumed_layouts(directory: Path, study: Study, conditions: Collection[str]) -> None:
    """Raise an `InputError` if one of `conditions` has version 1 episodes in `directory`."""
    layout_conditions = {
        name
        for name in conditions
        if uses_metaworld_layout(study.environment.kind, study.conditions[name].strengths)
    }
    if not layout_conditions:
        return
    outdated_conditions = {
        record.entry.fields.get("condition")
        for file in directory.glob(f"[!.]*{LOG_SUFFIX}")
        for record in scan_log(file)
        if record.entry.finished and LAYOUT_VERSION_FIELD not in record.entry.fields
    }
    if conflicts := sorted(layout_conditions & outdated_conditions):
        raise InputError(
            f"Cannot add episodes to {format_list(map(repr, conflicts))}: those in this directory "
            f"were run with {_DEFECT}.",
            f"Rename the condition, or set {format_option_name('output')} to a new directory.",
            directory,
            code=_CODE,
            values={"conditions": conflicts},
        )


def _find_layout_conditions(episodes: pl.DataFrame, directory: Path) -> list[str]:
    """Return the conditions of `episodes` that displace a MetaWorld layout."""
    # The logs are complete without the manifest, so an invalid one must not prevent reading.
    with suppress(InputError, OSError, KeyError, TypeError, msgspec.ValidationError):
        tables = read_manifest(directory)
        kind = tables["environment"]["kind"]
        return [
            name
            for name in episodes["condition"].drop_nulls().unique().sort()
            if (table := tables.get(format_table_name("condition", name)))
            and uses_metaworld_layout(kind, msgspec.convert(table, ConditionSpec).strengths)
        ]
    # Without a manifest, only a condition with a single perturbation is identifiable.
    if not {"suite", "task", "perturbation", "strength"} <= set(episodes.columns):
        return []
    matches = episodes.filter(
        (pl.col("suite") == "metaworld") | pl.col("task").cast(pl.String).str.ends_with("-v3"),
        pl.col("perturbation") == "object_layout",
        pl.col("strength").cast(pl.Float64, strict=False) > 0,
    )
    return matches["condition"].drop_nulls().unique().sort().to_list()
