"""The keyword arguments of `read`, which every analysis accepts too. Importing this is cheap."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypedDict

if TYPE_CHECKING:
    import polars as pl


class PandasFrame(Protocol):
    """A pandas DataFrame, without importing pandas."""

    def reset_index(self) -> Any: ...


type Readable = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame
type RowKind = Literal["episodes", "steps", "counts", "events", "stages"]


class ReadOptions(TypedDict, total=False):
    """How to interpret the inputs, and which episodes to keep.

    Attributes:
        map: The columns of a field or signal: `{"policy": "model", "ee": "state[0:3]"}`. An
            empty string means that no column holds it.
        set: A value for every episode: `{"policy": "pi05"}`.
        from_path: A template that takes labels from the path: `"{policy}/{condition}"`.
        where: The values to keep: `{"policy": ["groot", "act"]}`. A key that ends in "!" excludes
            its values.
        success_means: The outcome words that mean success; any other word is a failure.
        rate: The control rate in Hz, for sources without a reliable clock.
        units: The unit of a field or signal: `{"joints": "deg", "duration_s": "min"}`.
        arm: Which of two arms to measure.
        labels: A sheet of outcomes and labels to join to the episodes.
        max_steps: A shared step limit; a later success becomes a timeout.
        events: A table of item events, with the columns episode, time_s and kind.
        rows: What one row of a table is.
        encoding: The text encoding of tables that are not UTF-8, UTF-16 or Windows-1252.
    """

    map: Mapping[str, str | Sequence[str]] | None
    set: Mapping[str, object] | None
    from_path: str | None
    where: Mapping[str, object] | None
    success_means: str | Sequence[str] | None
    rate: float | None
    units: Mapping[str, str] | None
    arm: str | None
    labels: str | os.PathLike[str] | None
    max_steps: int | None
    events: Readable | None
    rows: RowKind | None
    encoding: str | None
