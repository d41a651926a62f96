"""fieldtrial's export of trials, in any container that a table can be saved in."""

from dataclasses import replace

import polars as pl

from robotally.core.diagnostics import ExclusionReason
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.cells import convert_to_text
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.tabular.columns import build_layout
from robotally.readers.tabular.non_data_rows import read_data_rows
from robotally.readers.tabular.table import Table, TableLog

VOIDED = ExclusionReason("voided_in_fieldtrial", "voided in fieldtrial")

# Its "condition" is an initial state, not a perturbation, and its "arm" is a policy.
_COLUMN_BY_FIELD = {
    "episode": "trial_id",
    "policy": "arm",
    "start": "condition",
    "block": "block",
    "order": "seq",
    "success": "success",
    "duration_s": "duration_s",
}
_OPTIONAL_COLUMN_BY_FIELD = {"session": "session_id", "note": "notes"}
_OUTCOME_BY_TERMINATION = {
    "timeout": "timeout",
    "safety_stop": "safety_stop",
    "robot_fault": "error",
}


def is_fieldtrial_export(table: Table) -> bool:
    """Return whether `table` has the columns of that export."""
    required = {*_COLUMN_BY_FIELD.values(), "status", "termination"}
    return required <= set(map(normalize_column_name, table.headers))


def read_fieldtrial_export(table: Table) -> Source:
    """Return the trials in `table`. Voided trials are excluded, as they are in fieldtrial."""
    headers = {normalize_column_name(header): header for header in table.headers}
    columns = _COLUMN_BY_FIELD | _OPTIONAL_COLUMN_BY_FIELD
    fields = {name: headers[column] for name, column in columns.items() if column in headers}
    layout, log = replace(build_layout(table, SourceOptions()), fields=fields), TableLog(table)
    rows = read_data_rows(layout, SourceOptions(), log)
    valid = rows.filter(
        convert_to_text(rows[headers["status"]]).str.to_lowercase().ne_missing("invalid")
    )
    flags = convert_to_text(valid["success"])
    failure_words = [w for w in flags.drop_nulls().unique() if parse_outcome(w) == "failure"]
    terminations = convert_to_text(valid[headers["termination"]]).str.to_lowercase()
    kinds = terminations.replace_strict(
        _OUTCOME_BY_TERMINATION, default=None, return_dtype=pl.String
    )
    outcomes = pl.coalesce(pl.when(flags.is_in(failure_words)).then(kinds), flags)
    return Source(
        path=table.path,
        format="fieldtrial export",
        episodes=valid.drop("success").with_columns(outcome=outcomes, outcome_word=terminations),
        columns=fields,
        excluded={VOIDED: rows.height - valid.height},
        diagnostics=log.diagnostics,
        is_spreadsheet=True,
        decimal_comma=table.decimal_comma,
        row_kind="episodes",
        row_count=rows.height,
        unused=log.unused,
    )
