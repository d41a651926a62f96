"""Create, calibrate and finalize the `SourceReducer`s of a measurement."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from robotally.episodes.batch import Batch, Ints, Signal
from robotally.episodes.source import Source
from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.signals import (
    convert_signals,
    get_converted_name,
    list_recorded_forms,
    select_signals,
)
from robotally.kinematics.spec import MetricSpec, ReducerOutput, SourceReducer


class ReducerGroup:
    """The reducers that `specs` name, for one source."""

    def __init__(self, source: Source, specs: Sequence[MetricSpec]) -> None:
        self._source = source
        recorded = set(map(get_converted_name, source.signals))
        signals_by_class: dict[type[SourceReducer[Any]], list[set[Signal]]] = {}
        for spec in specs:
            if isinstance(spec.compute, type) and recorded >= {*spec.signals}:
                signals_by_class.setdefault(spec.compute, []).append({*spec.signals})
        self._signal_sets = {cls(source): signals for cls, signals in signals_by_class.items()}
        self._states: dict[SourceReducer[Any], list[tuple[Ints, object]]] = {}
        self._streaming = [r for r in self._signal_sets if not r.needs_calibration_pass]
        self._is_calibrated = np.zeros(source.episodes.height, bool)
        two_pass = [reducer for reducer in self._signal_sets if reducer.needs_calibration_pass]
        self._calibrate_episodes(two_pass, np.arange(source.episodes.height))

    def select_reducers(self, signals: Collection[Signal]) -> list[SourceReducer[Any]]:
        """Return the reducers that can compute a metric from the converted `signals`."""
        return [
            reducer
            for reducer, signal_sets in self._signal_sets.items()
            if any(required.issubset(signals) for required in signal_sets)
        ]

    def observe_batch(self, batch: Batch) -> None:
        """Calibrate the reducers that have no calibration pass on a batch that is measured."""
        if self._calibrate_batch(self._streaming, batch):
            self._is_calibrated[batch.index] = True

    def add_state(self, reducer: SourceReducer[Any], table_rows: Ints, state: object) -> None:
        """Store the state that `reducer` gave for a block."""
        self._states.setdefault(reducer, []).append((table_rows, state))

    def finalize(self) -> Iterator[ReducerOutput]:
        """Calibrate on the episodes that were not measured, and yield each reducer's output."""
        self._calibrate_episodes(self._streaming, np.flatnonzero(~self._is_calibrated))
        for reducer, states in self._states.items():
            yield reducer.finalize(states)

    def _calibrate_episodes(self, reducers: Sequence[SourceReducer[Any]], indices: Ints) -> None:
        if reducers and len(indices) and self._source.trajectories is not None:
            signals = {name for reducer in reducers for name in reducer.calibration_signals}
            for batch in self._source.trajectories(indices, list_recorded_forms(signals)):
                self._calibrate_batch(reducers, batch)

    def _calibrate_batch(self, reducers: Sequence[SourceReducer[Any]], batch: Batch) -> bool:
        """Return whether `batch` has a calibration signal of every reducer."""
        is_complete = True
        for reducer in reducers:
            names = list_recorded_forms(reducer.calibration_signals)
            if signals := select_signals(batch.signals, names):
                segments = Segments(batch.offsets)
                reducer.calibrate_thresholds(
                    convert_signals(signals, segments, self._source.units), segments
                )
            else:
                is_complete = False
        return is_complete
