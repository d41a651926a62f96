"""The position of each episode on the axis, and the series that the episodes form."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from robotally.analyses.trend.names import parse_numbered_names
from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, FILE, KEY, ROW, UNNAMED

X = "_x"  # a date is in days since 1970
SWEEP = "_sweep"  # the family of conditions that a sweep varies; null on other axes
SECONDS_PER_DAY = 86_400

_LABEL_BY_FIELD = {"training_step": "policy", "strength": "condition"}
_TIME_FIELDS = ("date", "day", "order", "session")
_CHECKPOINT_NAME = re.compile(r"step|ckpt|checkpoint|epoch|iter|^\*$", re.IGNORECASE)
_MIN_DETECTED_LEVEL_COUNT = 3
_EPOCH_SECONDS_RANGE = (1e9, 4e9)  # an `order` in this range is a timestamp
_DATE_FORMATS = (
    "%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y",
    "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y",
)  # fmt: skip


@dataclass(frozen=True)
class Axis:
    """What a trend runs along."""

    field: str
    kind: Literal["training", "sweep", "time", "other"]
    is_date: bool = False
    from_names: bool = False  # the values are numbers inside labels


def detect_axis(episodes: Episodes) -> str | None:
    """Return the first field that is evidently an axis, or None."""
    table = episodes.table

    def has_levels(name: str) -> bool:
        return name in table and table[name].drop_nulls().n_unique() >= _MIN_DETECTED_LEVEL_COUNT

    def list_families(label: str) -> list[str]:
        names = parse_numbered_names(table[label].unique())
        counts = Counter(name.family for name in names.values())
        return [family for family, count in counts.items() if count >= _MIN_DETECTED_LEVEL_COUNT]

    if has_levels("training_step") or any(map(_CHECKPOINT_NAME.search, list_families("policy"))):
        return "training_step"
    if has_levels("strength") or list_families("condition"):
        return "strength"
    return next(filter(has_levels, ("date", "day", "order")), None)


def place_on_axis(episodes: Episodes, over: str | None) -> tuple[Episodes, Axis]:
    """Add the columns `X` and `SWEEP`, and merge the labels that only stand for a value of `X`."""
    if (name := over or detect_axis(episodes)) is None:
        raise InputError(
            "No training step, strength, date or run order was found.",
            f"Name the axis with {format_options(over=Placeholder('FIELD'))}.",
            code="no_axis",
        )
    is_absent = name in _LABEL_BY_FIELD and name not in episodes.table
    column = _LABEL_BY_FIELD[name] if is_absent else episodes.resolve_column(name)
    positions, axis = _parse_positions(episodes, column)
    table = episodes.table.with_columns(positions.alias(X), pl.lit(None, pl.String).alias(SWEEP))
    if axis.kind == "sweep":
        is_baseline = pl.col("condition") == BASELINE
        table = table.with_columns(pl.coalesce(X, pl.when(is_baseline).then(0.0)))
    if table[X].drop_nulls().n_unique() < 2:
        raise InputError(
            f"The axis {name!r} has fewer than two numeric values.",
            "A trend needs two or more; name another field, or add the other results.",
            code="single_axis_value",
            values={"field": name},
        )
    reason = ExclusionReason("no_axis_value", f"with no {name}")
    episodes = replace(episodes, table=table).filter_rows(pl.col(X).is_not_null(), reason)
    table, axis = _merge_labels(episodes.table, replace(axis, field=name if is_absent else column))
    events = episodes.events
    if table.height > len(episodes):
        # A baseline episode is repeated for each sweep, and each copy needs its own key and events.
        table = table.with_row_index("_new_key")
        events = events.join(table.select(KEY, "_new_key"), KEY, maintain_order="left")
        table, events = (
            frame.with_columns(pl.col("_new_key").alias(KEY)).drop("_new_key")
            for frame in (table, events)
        )
        events = events.sort(KEY, maintain_order=True)
    return replace(episodes, table=table, events=events), axis


def _parse_positions(episodes: Episodes, column: str) -> tuple[pl.Series, Axis]:
    values = episodes.table[column]
    axis = Axis(column, "other")
    if column in _TIME_FIELDS:
        axis = Axis(column, "time")
    elif column in ("training_step", "policy"):
        axis = Axis(column, "training")
    elif column in ("strength", "condition"):
        axis = Axis(column, "sweep")
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.count() == values.count():
        numbers = episodes.get_numeric_column(column)
        if column == "order" and numbers.is_between(*_EPOCH_SECONDS_RANGE).all():
            return numbers / SECONDS_PER_DAY, replace(axis, is_date=True)
        return numbers, axis
    if (days := _parse_dates(episodes, values)) is not None:
        return days, Axis(column, "time", is_date=True)
    names = parse_numbered_names(values.drop_nulls().unique())
    number_by_name = {label: name.number for label, name in names.items()}
    if column not in _LABEL_BY_FIELD.values() and len({n.family for n in names.values()}) != 1:
        episodes.get_numeric_column(column)  # raises an error that names the first invalid value
    numbers = values.replace_strict(number_by_name, default=None, return_dtype=pl.Float64)
    return numbers, replace(axis, from_names=True)


def _parse_dates(episodes: Episodes, values: pl.Series) -> pl.Series | None:
    """Return days since 1970 if one format fits every value; None if the values are no dates."""
    text = values.cast(pl.String).str.replace(r"[ T]\d{1,2}:\d{2}.*$", "")
    parsed = [text.str.to_date(pattern, strict=False) for pattern in _DATE_FORMATS]
    complete = [dates for dates in parsed if dates.count() == text.count()]
    if complete and all(dates.equals(complete[0]) for dates in complete):
        return complete[0].cast(pl.Int32).cast(pl.Float64)
    best = max(parsed, key=pl.Series.count)
    if not best.count():
        return None
    is_invalid = complete[0] != complete[-1] if complete else best.is_null() & text.is_not_null()
    index = is_invalid.arg_true()[0]
    problem = "could be day-first or month-first" if complete else "is not a date like the others"
    raise InputError(
        f"The {values.name} {values[index]!r} {problem}.",
        "Write dates as YYYY-MM-DD.",
        *episodes.table.select(FILE, ROW).row(index),
        code="ambiguous_date" if complete else "invalid_date",
    )


def _merge_labels(table: pl.DataFrame, axis: Axis) -> tuple[pl.DataFrame, Axis]:
    """Turn checkpoints into one policy, and the strengths of a perturbation into one sweep."""

    def find_families(frame: pl.DataFrame, label: str) -> dict[str, str]:
        """Return the family of each label that has one value of X, if those values differ."""
        levels = frame.group_by(label).agg(pl.col(X).n_unique(), value=pl.first(X))
        levels = levels.filter(pl.col(X) == 1).drop_nulls(label)
        if levels["value"].n_unique() < 2:
            return {}
        names = parse_numbered_names(levels[label])
        if (
            not names
            and _LABEL_BY_FIELD.get(axis.field) == label
            and levels["value"].is_unique().all()
        ):
            return dict.fromkeys(levels[label], UNNAMED)
        return {text: name.family for text, name in names.items()}

    table = table.with_columns(pl.col("policy").replace(find_families(table, "policy")))
    if axis.kind in ("training", "time"):
        return table, axis
    perturbed = table.filter(pl.col("condition") != BASELINE)
    families = find_families(perturbed, "condition")
    if not families and axis.kind != "sweep":
        return table, axis
    # A sweep of latency also names a serving arrangement for each strength.
    if table.n_unique(["policy", "condition", "serving"]) == table.n_unique(
        ["policy", "condition"]
    ):
        table = table.with_columns(serving=pl.lit(None, pl.String))
    table = table.with_columns(pl.col("condition").replace(families).alias(SWEEP))
    sweeps = table.filter(pl.col(SWEEP) != BASELINE).select("policy", SWEEP).unique()
    # The baseline is the first point of each of a policy's sweeps.
    baseline = table.filter(pl.col(SWEEP) == BASELINE).drop(SWEEP)
    baseline = baseline.join(sweeps.sort(SWEEP), "policy", "left", maintain_order="left_right")
    table = pl.concat([baseline.select(table.columns), table.filter(pl.col(SWEEP) != BASELINE)])
    return table.with_columns(condition=pl.lit(BASELINE)), replace(axis, kind="sweep")
