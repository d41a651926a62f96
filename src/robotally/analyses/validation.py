"""Checks of the episode table that several analyses share."""

from collections.abc import Sequence

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, ROW


def require_fields(episodes: Episodes, fields: Sequence[str], purpose: str) -> None:
    """Raise an `InputError` for the first episode in which one of `fields` is null.

    `purpose` names what needs the fields, such as "throughput".
    """
    for name in fields:
        blank_rows = episodes.table.filter(pl.col(name).is_null())
        if blank_rows.is_empty():
            continue
        file, row = blank_rows.sort(FILE, ROW).select(FILE, ROW).row(0)
        file_rows = episodes.table.filter(pl.col(FILE) == file)
        if file_rows[name].count():
            raise InputError(
                f"{name} is blank, and {purpose} needs it.",
                f"Fill it in, or exclude the episode with {format_option_name('where')}.",
                file,
                row,
                code="blank_field",
                values={"field": name},
            )
        raise InputError(
            f"There is no {name} column, and {purpose} needs one. The fields are "
            f"{format_list(list_recorded_fields(file_rows), 20)}.",
            f"Name it with {format_options(map={name: Placeholder('COLUMN')})}, or give one value "
            f"with {format_options(set={name: Placeholder('VALUE')})}.",
            file,
            code="missing_field",
            values={"field": name},
        )


def list_recorded_fields(table: pl.DataFrame) -> list[str]:
    """Return the user-visible columns of the episode table `table` that have any value."""
    return [c.name for c in table if c.count() and not c.name.startswith(("_", "by:"))]


def find_mixed_step_limits(
    table: pl.DataFrame, within: Sequence[str] = ("suite", "task")
) -> list[int]:
    """Return the sorted step limits of the groups `within` that have more than one."""
    limits = table.drop_nulls("step_limit").select(*within, "step_limit").unique()
    return limits.filter(pl.len().over(within) > 1)["step_limit"].unique().sort().to_list()
