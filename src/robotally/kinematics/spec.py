"""The declaration of a metric, and the interface for metrics that need calibration."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from math import inf
from typing import Any, ClassVar, Literal

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.episodes.batch import Coordinates, Floats, Ints, Signal
from robotally.episodes.collection import Episodes
from robotally.episodes.source import Source
from robotally.episodes.trajectories.iterator import EpisodeTrajectory
from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.block import Block


@dataclass(frozen=True)
class ReducerOutput:
    """The result of a `SourceReducer`.

    Attributes:
        rows: Rows of the episode table. If one is repeated, its last value is used.
        columns: One value for each of `rows`, by metric name; NaN becomes null.
        diagnostics: For example, why a metric is null for this source.
    """

    rows: Ints
    columns: Mapping[str, Floats]
    diagnostics: Sequence[Diagnostic] = ()


class SourceReducer[State](ABC):
    """Computes metrics that depend on a calibration to a whole source, such as a gripper's range.

    The measurement creates one instance for each source, which all metrics that name the class
    share. `calibrate_thresholds` receives every episode of the source once, whether or not it is
    selected, so that a filter cannot change a metric.

    Attributes:
        calibration_signals: The signals that `calibrate_thresholds` needs.
        needs_calibration_pass: If true, calibration is complete before the first `reduce_block`,
            at the cost of reading `calibration_signals` twice. If false, only the block's own
            episodes are certain to be calibrated by then, and the rest are before `finalize`.
    """

    calibration_signals: ClassVar[tuple[Signal, ...]]
    needs_calibration_pass: ClassVar[bool] = True

    def __init__(self, source: Source) -> None:
        self.source = source

    @abstractmethod
    def calibrate_thresholds(
        self, signals: Mapping[Signal, Coordinates], segments: Segments
    ) -> None:
        """Observe a batch, converted like `Block.signals` but not resampled or validated."""

    @abstractmethod
    def reduce_block(self, block: Block) -> State:
        """Reduce a block to a small state. This runs in several threads at once."""

    @abstractmethod
    def finalize(self, states: Sequence[tuple[Ints, State]]) -> ReducerOutput:
        """Compute the metrics from each block's rows in the episode table and its state.

        An episode is repeated if it was measured again at a lower analysis rate.
        """


type BlockFunction = Callable[[Block], Floats]


@dataclass(frozen=True)
class TrajectoryFunction:
    """A function of one episode, as `Episodes.iter_trajectories` yields it."""

    function: Callable[[EpisodeTrajectory], float | None]


@dataclass(frozen=True)
class EpisodesFunction:
    """A function that reads the trajectories itself. It returns values and diagnostics."""

    function: Callable[[Episodes], tuple[Floats, Sequence[Diagnostic]]]


@dataclass(frozen=True, eq=False)
class MetricSpec:
    """A metric: one number for each episode.

    Attributes:
        name: The column name.
        label: The heading in tables and charts.
        unit: The unit, if that of the signal is known.
        signals: The signals that it needs. "gripper" also stands for "fingers".
        compute: A function from a `Block` to an array of shape (episodes,), with NaN for null; a
            `SourceReducer` class; a `TrajectoryFunction`; an `EpisodesFunction`; or an
            expression over the episode table.
        direction: Which values are better; None if neither.
        bounds: The range of possible values.
        scale: "ratio" if changes are relative. "absolute" for counts and shares, which are often 0.
        needs_clock: Whether it needs timestamps or a rate.
    """

    name: str
    label: str
    unit: str
    signals: tuple[Signal, ...]
    compute: (
        BlockFunction | type[SourceReducer[Any]] | TrajectoryFunction | EpisodesFunction | pl.Expr
    )
    _: KW_ONLY
    direction: Literal["lower", "higher"] | None = "lower"
    bounds: tuple[float, float] = (0, inf)
    scale: Literal["ratio", "absolute"] = "ratio"
    needs_clock: bool = True

    @property
    def noun(self) -> str:
        """The label as it is written inside a sentence."""
        is_acronym = self.label[1:2].isupper() or self.label[1:2].isdigit()
        return self.label if is_acronym or self.label == self.name else self.label.lower()

    @property
    def sign(self) -> Literal[-1, 1]:
        """-1 if no value is positive, else 1. Ratios are taken of `sign` times the value."""
        return -1 if self.bounds[1] <= 0 else 1

    @property
    def is_share(self) -> bool:
        """Whether values are fractions from 0 to 1."""
        return self.bounds == (0, 1)
