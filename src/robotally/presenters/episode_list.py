"""The list of all episodes, to which a page leads from any number."""

from collections.abc import Iterable, Sequence

import polars as pl

from robotally.analyses.estimate import replace_non_finite
from robotally.analyses.grouping import get_field_name, sort_by_labels
from robotally.analyses.validation import list_recorded_fields
from robotally.document.tables import Column, TableView
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FIELDS, FILE, IDENTITY, LABELS, ROW
from robotally.presenters.labels import build_label_columns, format_heading
from robotally.presenters.spec import Presentation

MAX_EPISODE_COUNT = 100_000
_MAX_EXTRA_COLUMN_COUNT = 8

_FIELD_COLUMNS = (
    Column("outcome", "Outcome"),
    Column("score", "Score", "number", 2),
    Column("items_moved", "Items moved", "count"),
    Column("items_total", "Items loaded", "count"),
    Column("duration_s", "Duration (s)", "number", None),
    *(
        Column(name, format_heading(name), missing="")
        for name in ("failure_mode", "note", "video", "variant", "start", "session", "serving")
    ),
)


def build_episode_view(
    episodes: Episodes, presentations: Sequence[Presentation], by_keys: Iterable[str]
) -> TableView | None:
    """List `episodes` with their recorded fields and the columns that `presentations` add.

    `by_keys` are the further key columns by which a selection may filter them. Returns None for
    no episodes, or for more than `MAX_EPISODE_COUNT`.
    """
    if not 0 < len(episodes) <= MAX_EPISODE_COUNT:
        return None
    table = episodes.table
    recorded = list_recorded_fields(table)
    extras = [name for name in recorded if name not in FIELDS][:_MAX_EXTRA_COLUMN_COUNT]
    columns = {c.name: c for c in _FIELD_COLUMNS if c.name in recorded}
    copies = [table[get_field_name(key)].alias(key) for key in by_keys]
    # The user's columns are renamed, since their names may equal those of metrics.
    frame = table.select(
        *dict.fromkeys([*IDENTITY, "serving", "video", *columns]), FILE, ROW, *copies,
        *(table[name].alias(f"extra:{name}") for name in extras),
    )  # fmt: skip
    metric_columns: dict[str, Column] = {}
    for presentation in presentations:
        if view := presentation.build_episode_columns():
            added = {c.name: c for c in view.columns if c.name not in metric_columns}
            values = view.frame.select(*IDENTITY, *added).unique(IDENTITY)
            frame = frame.drop(added, strict=False).join(values, IDENTITY, "left")
            metric_columns |= added
    # Rounding first leaves few distinct values to format. Large values keep their integer digits.
    floats = pl.col(pl.Float64)
    rounded = pl.when(floats.abs() < 1000).then(floats.round_sig_figs(4)).otherwise(floats)
    frame = sort_by_labels(replace_non_finite(frame.with_columns(rounded)), IDENTITY)
    numeric_first = sorted((columns | metric_columns).values(), key=lambda c: c.missing == "")
    return TableView(
        "Episodes",
        frame,
        [
            Column("episode", "Episode"),
            *build_label_columns(frame, LABELS, "policy"),
            *numeric_first,
            *(Column(f"extra:{name}", format_heading(name), missing="") for name in extras),
            Column(FILE, "File"),
            *([Column(ROW, "Row", "count")] if frame[ROW].count() else []),
        ],
        selection_keys=[*LABELS, "serving", "outcome", *(column.name for column in copies)],
    )
