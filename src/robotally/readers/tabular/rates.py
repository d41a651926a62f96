"""Recover counts of successes from a success rate and a number of trials."""

import polars as pl

from robotally.episodes.columns import normalize_column_name
from robotally.readers.parsing.cells import convert_to_text, is_scalar_column
from robotally.readers.parsing.headers import is_rate_header
from robotally.readers.tabular.table import TableLog


def recover_counts(rows: pl.DataFrame, log: TableLog) -> pl.DataFrame | None:
    """Add `successes` if, in every row, exactly one count rounds to the stated success rate."""
    if "trials" not in rows.columns or {"outcome", "success", "successes"} & {*rows.columns}:
        return None
    columns = [c for c in rows if is_rate_header(c.name) and is_scalar_column(c)]
    columns = [c for c in columns if "success" in normalize_column_name(c.name)]
    if len(columns) != 1 or rows.is_empty():
        return None
    header, cells = columns[0].name, convert_to_text(columns[0]).str.replace(",", ".")
    numbers = cells.str.strip_chars("% ")
    rates = numbers.cast(pl.Float64, strict=False)
    trials = convert_to_text(rows["trials"]).cast(pl.Float64, strict=False)
    is_percent = "%" in header or cells.str.contains("%").any() or (rates > 1).any()
    scale = 100 if is_percent else 1
    # A trailing zero may have been dropped, so the column's longest number gives the precision.
    decimals = max(map(len, numbers.str.extract(r"\.(\d+)$").fill_null("")))
    tolerance = trials * 0.501 * 10.0 ** -min(decimals, 6) / scale
    product = rates * trials / scale
    error = (product - product.round()).abs()
    if not ((error < 1e-6) | ((error <= tolerance) & (tolerance < 0.5))).fill_null(False).all():
        return None
    message = f"successes is {header!r} times the number of trials."
    log.add_note("counts_from_rates", message, column=header)
    return rows.drop(header).with_columns(successes=product.round())
