"""Filter and sort the episode list by the parameters of a URL (docs/explorer.md)."""

from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

from robotally.core.errors import InputError
from robotally.episodes.label_order import rank_labels
from robotally.explorer.catalog import ID, Catalog

MAX_PARAMETER_COUNT = 500


@dataclass(frozen=True)
class Query:
    """The episodes that satisfy `predicate`, ordered by `sort_column` and then by id."""

    predicate: pl.Expr
    sort_column: str
    descending: bool

    def select_ids(self, table: pl.DataFrame, included_id: int = -1) -> pl.Series:
        """Return the matching ids in order, with `included_id` even if it does not match."""
        is_selected = self.predicate | (pl.col(ID).cast(pl.Int64) == included_id)
        rows = table.lazy().filter(is_selected).select(ID, value=self.sort_column).collect()
        ranks = rank_labels(rows["value"])
        return rows.sort(ranks, descending=self.descending, nulls_last=True, maintain_order=True)[
            ID
        ]


def parse_query(catalog: Catalog, parameters: Iterable[tuple[str, str]]) -> Query:
    """Parse is.COLUMN, min.COLUMN, max.COLUMN, search, sort and order; ignore other names."""
    pairs = list(parameters)
    if len(pairs) > MAX_PARAMETER_COUNT:
        cause = f"The filter exceeds the limit of {MAX_PARAMETER_COUNT} parameters."
        raise InputError(cause, code="invalid_filter")
    values_by_name: dict[str, list[str]] = {}
    for name, value in pairs:
        values_by_name.setdefault(name, []).append(value)
    predicates = [pl.col(ID).is_not_null()]
    for name, values in values_by_name.items():
        operator, _, column = name.partition(".")
        if operator in ("is", "min", "max"):
            predicates.append(_build_predicate(get_column(catalog, column), operator, values))
    settings = dict(pairs)
    if search := settings.get("search", "").strip():
        texts = [name for name in catalog.columns if catalog.table.schema[name] == pl.String]
        pattern = f"(?i){pl.escape_regex(search[:200])}"
        predicates.append(pl.any_horizontal(pl.col(texts).str.contains(pattern)))
    sort_column = get_column(catalog, settings["sort"]).name if "sort" in settings else ID
    return Query(pl.all_horizontal(predicates), sort_column, settings.get("order") == "descending")


def get_column(catalog: Catalog, name: str) -> pl.Series:
    """Return the column `name`. A withheld column gives the same error as an absent one."""
    if name not in catalog.columns:
        raise InputError(f"There is no column {name!r}.", "Clear the filter.", code="unknown_field")
    return catalog.table[name]


def _build_predicate(column: pl.Series, operator: str, values: list[str]) -> pl.Expr:
    expression = pl.col(column.name)
    if operator == "is" and not column.dtype.is_numeric():
        return expression.cast(pl.String).fill_null("").is_in(values)
    numbers = pl.Series(values).cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.has_nulls() or not column.dtype.is_numeric():
        cause = f"{operator}.{column.name} needs a numeric column and a number, got {values[0]!r}."
        raise InputError(cause, "Clear the filter.", code="invalid_filter")
    if operator == "is":
        return expression.cast(pl.Float64).is_in(numbers.implode())
    return expression >= numbers.max() if operator == "min" else expression <= numbers.min()
