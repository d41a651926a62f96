"""Find the rows whose amounts are the sum or the mean of other rows, whatever their label."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl

from robotally.episodes.batch import Bools, Floats
from robotally.episodes.fields import FILE, LABELS, ROW
from robotally.readers.parsing import names
from robotally.readers.parsing.cells import convert_to_text
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.tabular.table import TableLog, build_ambiguity_error

MAX_CHECKED_ROW_COUNT = 20_000  # programs write larger tables, and add no totals
_MAX_FOOTER_ROW_COUNT = 4
_MAX_WORD_COUNT = 100
_AMOUNT = re.compile(r"(\d{1,9}(?:[.,](\d{1,20}))?)\s?%?")


def find_total_rows(
    rows: pl.DataFrame, amounts: Sequence[pl.Series], is_declared: bool, log: TableLog
) -> pl.Series:
    """Return a mask of the totals and averages among `rows`, and log them.

    Args:
        rows: The table, with FILE and ROW.
        amounts: Its additive columns. The last one measures the size of a row, such as its trials.
        is_declared: Whether the caller stated what a row is, so that an ordinary label is data.
        log: Receives the row numbers.

    Raises:
        InputError: A row with an ordinary label equals the sum of its neighbours.
    """
    is_total = np.zeros(rows.height, np.bool_)
    if not 1 < rows.height <= MAX_CHECKED_ROW_COUNT:
        return pl.Series(is_total)
    values = np.column_stack([a.cast(pl.Float64, strict=False).to_numpy() for a in amounts])
    is_filled = np.isfinite(values).all(axis=1)
    values = np.where(is_filled[:, None], values, 0)
    label_columns = _select_label_columns(rows)
    labels = list(zip(*label_columns, strict=True)) or [()] * rows.height
    is_average = _match_labels(label_columns, names.AVERAGE, rows.height)
    is_marked = _match_labels(label_columns, names.AGGREGATE, rows.height) | is_average
    for column in label_columns:
        is_marked |= column.is_null().to_numpy()
    if not label_columns:
        is_marked[-1] = True

    # Subtotals first, so that a grand total is the sum of the rows that remain.
    indices = range(len(label_columns))
    for grouping in [*combinations(indices, 2), *combinations(indices, 1), ()][-40:]:
        groups = defaultdict(list)
        for index in np.flatnonzero(is_filled & ~is_total):
            groups[tuple(labels[index][column] for column in grouping)].append(index)
        for members in (np.array(group) for group in groups.values() if len(group) > 1):
            is_total[members] = _find_marked_totals(
                values[members], is_marked[members], is_average[members]
            )
    for index in np.flatnonzero(is_marked & is_filled & ~is_total):
        is_total[index] = _equals_adjacent_sum(values * ~is_total[:, None], int(index))
    # A mean of rates, or a minimum, equals no sum. One policy may be called "best", but not two.
    others = [column for column in label_columns if column.name != "policy"]
    is_statistic = _match_labels(label_columns, names.STATISTIC, rows.height)
    if not is_statistic.all():
        is_total |= _match_labels(others, names.STATISTIC, rows.height)
        statistics = {labels[index] for index in np.flatnonzero(is_statistic)}
        is_total |= is_statistic & (len(label_columns) == 1 and len(statistics) > 1)

    if not is_declared:
        data = np.flatnonzero(is_filled & ~is_total)
        total = _find_unmarked_total(values[data], [labels[index] for index in data])
        is_all = (
            _match_labels(label_columns, "all|combined|sum|mean|average|avg|median", rows.height)
            & ~is_total
        )
        if total is not None or 0 < is_all.sum() < len(data):
            first = int(np.argmax(is_all) if total is None else data[total])
            raise build_ambiguity_error(
                "This row may be a total of other rows; if so, label it Total.",
                [("a row of its own", {"rows": "counts" if len(amounts) == 2 else "episodes"})],
                "ambiguous_total",
                rows[FILE][first],
                rows[ROW][first],
            )
    mask = pl.Series(is_total)
    log.add_unused("row", rows[ROW].filter(mask), "total_row", "a total of other rows")
    return mask


def find_footer_rows(rows: pl.DataFrame) -> list[int]:
    """Return the last rows of a text table that hold the sum or the mean of its outcome columns."""
    if not 2 < rows.height <= MAX_CHECKED_ROW_COUNT:
        return []
    verdicts: dict[int, list[bool]] = defaultdict(list)
    for column in rows.drop(ROW, FILE, strict=False):
        last_cells = column.tail(_MAX_FOOTER_ROW_COUNT).to_list()
        amounts = {
            index: match
            for index, cell in enumerate(last_cells, rows.height - len(last_cells))
            if cell and not parse_outcome(cell) and (match := _AMOUNT.fullmatch(cell.strip()))
        }
        cells = column.head(min(amounts, default=0)).drop_nulls()
        outcomes = {word: parse_outcome(word) for word in cells.unique().head(_MAX_WORD_COUNT)}
        if len(cells) < 2 or None in outcomes.values():
            continue
        success_count = int(cells.is_in([w for w, o in outcomes.items() if o == "success"]).sum())
        rate = success_count / len(cells)
        for index, match in amounts.items():
            value, tolerance = float(match[1].replace(",", ".")), 0.501 * 10 ** -len(match[2] or "")
            is_rate = abs(value - 100 * rate) <= tolerance or (
                value < 1 and abs(value - rate) <= tolerance
            )
            # One run may have half a point; a footer lacks a label or has several amounts.
            verdicts[index].append(is_rate or value == success_count)
    return [
        rows[ROW][index]
        for index, matches in sorted(verdicts.items())
        if all(matches) and (len(matches) > 1 or None in rows.row(index))
    ]


def _select_label_columns(rows: pl.DataFrame) -> list[pl.Series]:
    """Return the label fields, and a leading text column, unless they are constant."""
    texts = [column for column in rows if column.dtype == pl.String and column.name[0] != "_"]
    labels = [column for column in texts if column.name in LABELS]
    others = [
        column
        for column in texts
        if column.name not in (*LABELS, "note", "outcome", "success", "failure_mode")
        and column.str.contains(r"^\s*\pL").any()
    ]
    columns = map(convert_to_text, [*labels, *others[:1]])
    return [column for column in columns if column.n_unique() > 1]


def _match_labels(columns: Sequence[pl.Series], pattern: str, row_count: int) -> Bools:
    matches = np.zeros(row_count, np.bool_)
    for column in columns:
        labels = [label for label in column.unique() if names.matches_name(pattern, label)]
        matches |= column.is_in(labels).fill_null(False).to_numpy() if labels else False
    return matches


def _find_marked_totals(values: Floats, is_marked: Bools, is_average: Bools) -> Bools:
    """Return which marked rows of one group are the sum or the mean of the unmarked rows."""
    parts = values[~is_marked]
    if not len(parts):
        return np.zeros(len(values), np.bool_)
    is_sum = np.isclose(
        values, parts.sum(axis=0), rtol=1e-9, atol=0.51 * (values % 1 != 0).any(axis=0)
    ).all(axis=1)
    is_mean = np.isclose(values, parts.mean(axis=0), rtol=0, atol=0.51).all(axis=1)
    # A row may equal a single other row by chance.
    is_possible = len(parts) > 1 or bool(is_average.any())
    return is_marked & is_possible & (is_sum | (is_average & is_mean))  # type: ignore[no-any-return]


def _equals_adjacent_sum(values: Floats, index: int) -> bool:
    """Return whether row `index` is the sum of two or more rows directly above or below it."""
    for neighbours in (values[:index][::-1], values[index + 1 :]):
        sums = np.cumsum(neighbours[neighbours[:, -1] > 0][:1000], axis=0)[1:]
        if np.isclose(sums, values[index], rtol=1e-9, atol=0).all(axis=1).any():
            return True
    return False


def _find_unmarked_total(values: Floats, labels: Sequence[tuple[str | None, ...]]) -> int | None:
    """Return a row that is the sum of its neighbours, or of the rows that share a label."""
    if len(values) < 3:
        return None
    for index in np.flatnonzero(values[:, -1] >= 2 * values[:, -1].min())[:200]:
        groups = [
            np.array([row[c] == label for row in labels]) for c, label in enumerate(labels[index])
        ]
        for group in [*groups, np.ones(len(values), np.bool_)]:
            if group.sum() > 2 and np.allclose(
                2 * values[index], values[group].sum(axis=0), rtol=1e-9
            ):
                return int(index)
        if values.shape[1] == 2 and values[index, 0] and _equals_adjacent_sum(values, index):
            return int(index)
    return None
