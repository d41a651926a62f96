"""Join a sheet of runs to the step tables, or the other sheet, that describe the same episodes."""

from collections.abc import Sequence

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.episodes.fields import (
    FILE,
    GENERATED_ID_PREFIX,
    IMPLIED_POLICY,
    KEY,
    LABELS,
    ROW,
)
from robotally.episodes.labels import normalize_label_column
from robotally.readers.normalization.episode_matching import (
    check_id_ranges,
    match_episodes,
    merge_values,
)
from robotally.readers.normalization.tables import TABLE, AssemblyLog, Origin
from robotally.readers.parsing import names

_MEASUREMENTS = ("duration_s", "items_total", "items_moved", "assists")


def join_run_sheets(
    table: pl.DataFrame, origins: Sequence[Origin], log: AssemblyLog
) -> pl.DataFrame:
    """Merge each sheet's rows into the episodes of its policy that have the same ids.

    A sheet with outcomes joins step tables. One without outcomes also joins other sheets.
    """
    sheets = [
        o for o in origins if o.source.row_kind == "episodes" and "episode" in o.source.columns
    ]
    steps = [origin for origin in origins if origin.source.row_kind == "steps"]
    scored = [origin for origin in sheets if _has_outcomes(origin)]
    for sheet in sorted(sheets, key=_has_outcomes):
        candidates = steps if _has_outcomes(sheet) else steps or scored
        if not candidates:
            continue
        rows = table.filter(pl.col(TABLE) == sheet.index)
        if (
            rows["episode"].has_nulls()
            or rows["episode"].str.starts_with(GENERATED_ID_PREFIX).any()
        ):
            continue
        is_implied = bool(rows[IMPLIED_POLICY].count())
        targets = _select_targets(table, rows, sheet, candidates)
        if targets.is_empty():
            continue
        keys = match_episodes(rows, targets, is_unique=True, requires_policy=False)
        if not keys.count():
            continue
        is_scored = "outcome" in targets.columns and targets["outcome"].count() > 0
        if not is_scored or not _has_outcomes(sheet):
            check_id_ranges(rows, keys, targets)
        matched = rows.with_columns(keys).drop_nulls(KEY)
        _check_agreement(matched, targets)
        matched = matched.drop("policy") if is_implied else matched
        table = merge_values(
            table.filter(~pl.col(KEY).is_in(rows[KEY].filter(keys.is_not_null()).implode())),
            matched,
            overrides=True,
        )
        table = _inherit_labels(table, sheet, targets, is_implied)
        message = f"{sheet} labels {format_count(matched.height, 'episode')}."
        if unmatched_count := rows.height - matched.height:
            message += f" Its {format_count(unmatched_count, 'other run')} count too."
        values = {"episode_count": matched.height, "unmatched_count": unmatched_count}
        log.diagnostics.append(Diagnostic("labels_joined", message, values=values, file=sheet.path))
    return table


def _has_outcomes(origin: Origin) -> bool:
    return bool({"outcome", "success", "items_moved"} & {*origin.source.episodes.columns})


def _select_targets(
    table: pl.DataFrame, rows: pl.DataFrame, sheet: Origin, candidates: Sequence[Origin]
) -> pl.DataFrame:
    """Return the episodes of `candidates` that can be of the same policy as the sheet's `rows`."""
    nearby = [o for o in candidates if o.directory == sheet.directory]
    nearby = nearby or [o for o in candidates if o.directory.is_relative_to(sheet.directory)]
    # Elsewhere, only an equal policy name, or the lack of any outcome, connects two tables.
    unscored = (
        []
        if nearby
        else [
            o for o in candidates if not _has_outcomes(o) and not _are_policy_directories(o, sheet)
        ]
    )
    policy = normalize_label_column(pl.col("policy"))
    is_same_policy = policy.is_in(rows.select(policy.unique()).to_series().implode())
    is_implied = pl.col(IMPLIED_POLICY).is_not_null() | bool(rows[IMPLIED_POLICY].count())
    is_connected = pl.col(TABLE).is_in([origin.index for origin in nearby or unscored])
    targets = table.filter(pl.col(TABLE).is_in([origin.index for origin in nearby or candidates]))
    targets = targets.filter(is_same_policy | (is_connected & is_implied))
    for name in ("task", "condition", "session", "day", "date", "seed"):
        if name in rows.columns and rows[name].count() and targets[name].count():
            key = normalize_label_column(pl.col(name))
            is_shared = key.is_in(rows.select(key.unique()).to_series().implode())
            has_outcome = (
                pl.col("outcome").is_not_null() if "outcome" in table.columns else pl.lit(False)
            )
            if _has_outcomes(sheet) or name not in LABELS:
                targets = targets.filter(
                    is_shared.fill_null(True) | (~has_outcome & (name in LABELS))
                )
    return targets


def _are_policy_directories(first: Origin, second: Origin) -> bool:
    """Return whether two directories were found side by side, and neither is named for its role."""
    are_generic = (names.matches_name(names.FILE_ROLE, o.directory.name) for o in (first, second))
    return not any(are_generic) and not (first.source.is_named and second.source.is_named)


def _check_agreement(rows: pl.DataFrame, targets: pl.DataFrame) -> None:
    """Reject a row that contradicts its episode. A flag does not contradict a kind of failure."""
    pairs = rows.join(targets, on=KEY, suffix=" other").sort(ROW)
    for name in (name for name in ("outcome", *_MEASUREMENTS) if name in rows.columns):
        own, other = pl.col(name), pl.col(f"{name} other")
        differs = (
            (own == "success") != (other == "success")
            if name == "outcome"
            else (own - other).abs() > 0.5
        )
        if (conflicts := pairs.filter(differs)).height:
            row = conflicts.row(0, named=True)
            raise InputError(
                f"Episode {row['episode']!r} has {name} {row[name]!r} here, but "
                f"{row[f'{name} other']!r} in {row[f'{FILE} other']}.",
                "Correct one of them, or move one to a directory of its own if they are "
                "different runs.",
                row[FILE],
                row[ROW],
                code="conflicting_episodes",
                values={"field": name, "episode": row["episode"]},
            )


def _inherit_labels(
    table: pl.DataFrame, sheet: Origin, targets: pl.DataFrame, is_implied: bool
) -> pl.DataFrame:
    """Give the sheet's remaining rows the labels that all of `targets` share."""
    is_remaining = pl.col(TABLE) == sheet.index
    for name in LABELS:
        if name in targets.columns and targets[name].n_unique() == 1:
            is_missing = pl.lit(is_implied) if name == "policy" else pl.col(name).is_null()
            value = pl.lit(targets[name][0], pl.String)
            table = table.with_columns(
                pl.when(is_remaining & is_missing).then(value).otherwise(name).alias(name)
            )
    return table
