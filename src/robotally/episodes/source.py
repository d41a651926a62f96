"""The output of every reader: episodes, item events and trajectories."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from robotally.core.diagnostics import (
    Diagnostic,
    ExclusionReason,
)
from robotally.core.errors import InputError
from robotally.episodes.account import Unused
from robotally.episodes.batch import Batch, Ints, Signal

if TYPE_CHECKING:  # the processes that read HDF5 start sooner without Polars
    import polars as pl

# Takes sorted rows of `Source.episodes` and the requested signals. It may be called many times,
# and may yield more episodes or signals than were asked for, in any order.
type Trajectories = Callable[[Ints, Collection[Signal]], Iterator[Batch]]


@dataclass(frozen=True)
class Source:
    """One file, dataset or set of files with one schema, as its reader decoded it.

    `episodes` has one row per episode, with whichever of `fields.FIELDS` the source knows and
    any extra columns. `outcome` may hold any word that `parsing.outcomes`
    knows; null means unlabelled. Optional `fields.FILE` and `fields.ROW` columns locate each
    episode. `read` does the rest for all formats alike: it applies the options, converts
    types and units, validates, names the policy after the directory, and removes duplicates.
    """

    path: Path
    format: str  # as users know it: "vla-eval recording"
    episodes: pl.DataFrame
    # Columns: fields.INDEX (row of `episodes`), time_s (from the episode's start), kind.
    events: pl.DataFrame | None = None
    trajectories: Trajectories | None = None
    signals: Collection[Signal] = ()  # what `trajectories` can give
    has_clock: bool = False  # whether its batches have a measured clock
    # Where the format fixes them: "m" or "mm" for ee, fingers and gripper; "rad" or "deg".
    units: Mapping[Signal, str] = field(default_factory=dict)
    # Field or signal to where it was read from: {"ee": "state[0:3]"}.
    columns: Mapping[str, str] = field(default_factory=dict)
    # Per-step columns that were not used, with their widths, so that `check` can offer them.
    unused_columns: Mapping[str, int] = field(default_factory=dict)
    # Episodes that the file holds and `episodes` leaves out, by reason.
    excluded: Mapping[ExclusionReason, int] = field(default_factory=dict)
    diagnostics: Sequence[Diagnostic] = ()
    files: Sequence[Path] = ()  # every file read or accounted for; `path` alone if empty
    # The directory that names the policy if nothing else does; by default the dataset's
    # directory, or that of each episode's file.
    policy_directory: Path | None = None
    is_spreadsheet: bool = False  # `columns` are a person's headers, and may carry units
    decimal_comma: bool = False
    from_counts: bool = False  # its episodes were expanded from counts, which may be a summary
    # Above 0 for a log or a document, which a source of a lower rank can displace.
    rank: int = 0
    deferred_error: InputError | None = None  # raised unless a source of a lower rank displaces it
    # For a plain table: what one row is, and how many data rows it has.
    row_kind: Literal["episodes", "steps", "counts", "events"] | None = None
    row_count: int = 0
    is_named: bool = False  # the caller passed its file or frame, not a directory
    is_result_table: bool = False  # it holds computed results, and yields to any runs beside it
    # Item events with `episode` and labels in place of INDEX; `read` finds their episodes.
    detached_events: pl.DataFrame | None = None
    # The files, worksheets, columns and rows that the reader did not use.
    unused: Sequence[Unused] = ()
