"""Remove the rows of a text table that are not data: blanks, repeated headers, totals, remarks."""

import polars as pl

from robotally.core.errors import InputError
from robotally.episodes.fields import BLANKS, LABELS, ROW
from robotally.readers.options import SourceOptions
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import select_distinct_cells
from robotally.readers.parsing.outcome_columns import is_crash_header
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.parsing.values import FRACTION
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.table import TableLog, build_ambiguity_error
from robotally.readers.tabular.totals import MAX_CHECKED_ROW_COUNT, find_footer_rows

_SPACED_STATISTIC = names.STATISTIC.replace("_?", "_").replace("_", r"\W*")
# A superset of the labels of statistics, which limits the cells that are examined in Python.
_STATISTIC_PREFILTER = rf"(?i)total|mean|average|avg|^\W*(?:{_SPACED_STATISTIC})\W*(?:[(\[].*)?$"


def read_data_rows(layout: Layout, options: SourceOptions, log: TableLog) -> pl.DataFrame:
    """Return the table's data rows under their field names, and log the other rows."""
    table, rows = layout.table, layout.table.read_rows()
    log.add_unused("row", table.title_rows, "title_row", "above the header", is_reported=False)
    if not table.is_text or rows.is_empty():
        return layout.select_columns(rows)
    _check_header_is_not_data(layout)
    headers = [header for header in table.headers if rows[header].count()] or [*table.headers]
    labelled = [layout.fields[name] for name in ("episode", *LABELS) if name in layout.fields]
    label_headers = list(dict.fromkeys([headers[0], *labelled]))
    statistics = {
        header: _list_statistic_labels(rows[header])
        for header in label_headers
        if header not in (layout.fields.get("note"), layout.fields.get("outcome"))
    }
    if (id_header := layout.fields.get("episode")) and rows.height <= MAX_CHECKED_ROW_COUNT:
        statistics[id_header] += _list_words_among_numbers(rows[id_header])
    footer = [] if {"successes", "trials"} & {*layout.fields} else find_footer_rows(rows)
    if footer:
        log.add_unused("row", footer, "total_row", "a total or a statistic of other rows")
        rows = rows.filter(~pl.col(ROW).is_in(footer))
    # Only rows with a gap or a suspect label are examined further, which keeps large files fast.
    suspects = rows.filter(
        pl.any_horizontal(
            *(_select_blank(rows[header]) for header in headers[:2]),
            pl.col(headers[0]) == headers[0],
            *(pl.col(header).is_in(labels) for header, labels in statistics.items() if labels),
        )
    )
    if suspects.is_empty():
        return layout.select_columns(rows)

    cells = [pl.col(header).str.strip_chars().replace("", None) for header in headers]
    suspects = suspects.with_columns(
        _cell_count=pl.sum_horizontal(cell.is_not_null() for cell in cells),
        _first_cell=pl.coalesce(cells),
    )
    is_header = pl.all_horizontal(pl.col(h).str.strip_chars() == h for h in label_headers)
    repeated = suspects.filter(is_header)[ROW]
    log.add_unused("row", repeated, "repeated_header", "a repeated header", is_reported=False)
    blank = suspects.filter(_cell_count=0)[ROW]
    totals = _find_statistic_rows(suspects, statistics, rows, layout, options)
    log.add_unused("row", totals, "total_row", "a total or a statistic of other rows")
    is_removed = pl.col(ROW).is_in([*repeated, *blank, *totals])
    rows = rows.filter(~is_removed)
    if len(headers) > 1:
        single_cells = suspects.filter(~is_removed, _cell_count=1)
        rows = _drop_single_cell_rows(rows, single_cells, layout, options, log)
    return layout.select_columns(rows)


def _check_header_is_not_data(layout: Layout) -> None:
    if len(layout.fields) > 1:
        return
    recurs = layout.sample.select(pl.col(header) == header for header in layout.table.headers)
    if sum(recurs.filter(~pl.all_horizontal(pl.all())).select(pl.all().any()).row(0)) > 1:
        raise InputError(
            "The first row looks like data, not like a header.",
            "Add a first row that names the columns: policy, task, outcome.",
            layout.table.path,
            code="missing_header",
        )


def _select_text_cells(column: pl.Series) -> pl.Series:
    """Return the cells that may be blank or a label, without the many that end in a digit."""
    cells = select_distinct_cells(column)
    return (
        cells.filter(~cells.str.contains(r"[0-9]$"))
        if len(cells) > MAX_CHECKED_ROW_COUNT
        else cells
    )


def _select_blank(column: pl.Series) -> pl.Expr:
    cells = _select_text_cells(column)
    spaces = cells.filter(cells.str.strip_chars() == "").unique()
    return pl.col(column.name).is_null() | pl.col(column.name).is_in(spaces.implode())


def _list_statistic_labels(column: pl.Series) -> list[str]:
    cells = _select_text_cells(column)
    labels = cells.filter(cells.str.contains(_STATISTIC_PREFILTER)).unique()
    pattern = f"{names.STATISTIC}|{names.TOTAL}|{names.AVERAGE}"
    return [label for label in labels if names.matches_name(pattern, label)]


def _list_words_among_numbers(ids: pl.Series) -> list[str]:
    """Return the ids without a digit, such as "Fastest", if most of `ids` are numbers."""
    if 2 * ids.str.contains(r"^\s*\d+\s*$").sum() <= ids.count():
        return []
    words = ids.filter(ids.str.contains(r"^\D*\pL\D*$") & (ids != ids.name))
    return words.unique().to_list()


def _find_statistic_rows(
    suspects: pl.DataFrame,
    statistics: dict[str, list[str]],
    rows: pl.DataFrame,
    layout: Layout,
    options: SourceOptions,
) -> list[int]:
    """Return the numbers of the rows that are labelled Total, Mean, Max or similar.

    A policy may be called "mean" and a task "sum": such a row has an outcome and every label.
    """
    fields = layout.fields
    outcome_header = fields.get("outcome") or fields.get("success")
    label_headers = [fields[name] for name in ("episode", *LABELS) if name in fields]
    is_suspect = pl.any_horizontal(False, *(pl.col(h).is_in(v) for h, v in statistics.items() if v))
    certain, doubtful = [], {}
    # A label that most rows have is not a statistic of the others.
    common = {
        h: [v for v in labels if 2 * (rows[h] == v).sum() > rows.height]
        for h, labels in statistics.items()
    }
    is_common = pl.any_horizontal(False, *(pl.col(h).is_in(v) for h, v in common.items() if v))
    for row in suspects.filter(is_suspect, ~is_common.fill_null(False)).iter_rows(named=True):
        header = next(h for h, labels in statistics.items() if row[h] in labels)
        label, word = row[header], row.get(outcome_header or "")
        is_complete = all((row[h] or "").strip() for h in label_headers)
        has_outcome = parse_outcome(word, options.success_means) not in (None, "unlabelled")
        has_own_id = fields.get("episode", header) != header and is_complete
        is_exact = names.matches_name(names.STATISTIC, label)
        if has_own_id and (has_outcome or outcome_header is None):
            continue
        if header == fields.get("episode") or names.matches_name(names.TOTAL, label):
            if is_exact or (not has_outcome and row["_cell_count"] > 1):
                certain.append(row[ROW])
            elif header == fields.get("episode") and has_outcome:
                doubtful[row[ROW]] = label
        elif not is_complete or (is_exact and word and not has_outcome and not _is_fraction(word)):
            certain.append(row[ROW])
        elif (
            is_exact
            and has_outcome
            and "trials" not in fields
            and (rows[header] == label).sum() == 1
        ):
            doubtful[row[ROW]] = label
    while adjacent := [number for number in doubtful if {number - 1, number + 1} & {*certain}]:
        certain += adjacent
        doubtful = {number: label for number, label in doubtful.items() if number not in adjacent}
    if doubtful and options.rows != "episodes":
        number, label = next(iter(doubtful.items()))
        raise build_ambiguity_error(
            f"The row labelled {label!r} may be a statistic of other rows; if so, delete it.",
            [("an episode with that label", {"rows": "episodes"})],
            "ambiguous_total",
            layout.table.path,
            number,
        )
    return sorted(certain)


def _is_fraction(word: str) -> bool:
    return bool(pl.Series([word]).str.contains(FRACTION).item())


def _drop_single_cell_rows(
    rows: pl.DataFrame,
    single_cells: pl.DataFrame,
    layout: Layout,
    options: SourceOptions,
    log: TableLog,
) -> pl.DataFrame:
    """Drop remarks and unused ids. A lone outcome, or a label that other rows have, is a run."""
    if single_cells.is_empty():
        return rows
    fields = layout.fields
    others = rows.filter(~pl.col(ROW).is_in(single_cells[ROW].implode()))
    labels = {v for name in LABELS if name in fields for v in others[fields[name]].unique()}
    outcome_headers = [fields[name] for name in ("outcome", "success") if name in fields]
    crash_headers = [h for h in layout.table.headers if is_crash_header(h)]
    last_data_row = others[ROW].max() if others.height else 0
    remarks, planned, headings = [], [], []
    for row in single_cells.iter_rows(named=True):
        text = row["_first_cell"]
        is_prose = " " in text or text.startswith("#")
        if any(row[header] for header in crash_headers):
            continue
        is_outcome = any(row[header] for header in outcome_headers)
        is_id = (
            bool(row.get(fields.get("episode", "")))
            and text[-1].isdigit()
            and (
                text.isdigit()
                or others[fields["episode"]].str.starts_with(text.rstrip("0123456789")).any()
            )
        )
        if text.casefold() in BLANKS or (is_id and "policy" in fields):
            planned.append(row[ROW])
        elif is_id or text in labels or parse_outcome(text) or (is_outcome and not is_prose):
            continue
        elif len(fields) > 1 or is_prose:
            remarks.append(row[ROW])
            if (
                row[ROW] < last_data_row
                and not text.startswith("#")
                and not row.get(fields.get("note", ""))
            ):
                headings.append((row[ROW], text))
    is_about_runs = layout.has_result or bool({"episode", *LABELS} & {*fields})
    if headings and is_about_runs and "policy" not in {*fields, *options.set}:
        number, text = headings[0]
        raise InputError(
            f"{text[:60]!r} is alone in its row, like a heading for the rows below it.",
            "Put it in a column of its own on each of those rows, or remove it.",
            layout.table.path,
            number,
            code="heading_row",
        )
    log.add_unused("row", remarks, "remark_row", "a remark")
    log.add_unused("row", planned, "empty_run_row", "an id with nothing recorded")
    return rows.filter(~pl.col(ROW).is_in([*remarks, *planned]))
