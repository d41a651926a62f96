"""Identify the values of `observation.state`. LeRobot defines neither their order nor units."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import msgspec

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.readers.formats._datasets.joint_names import infer_signals_from_names
from robotally.readers.formats._datasets.selection import (
    InferredSignals,
    build_ambiguity_error,
    find_prefixed_signals,
    slice_column,
)
from robotally.readers.formats.lerobot.meta import Dataset
from robotally.readers.formats.lerobot.steps import StepData
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import load_json
from robotally.readers.parsing.signals import Coordinate, SignalColumns

_STATE_COLUMNS = ("observation.state", "state")
_FIVE_JOINT_ROBOT = re.compile(r"(so_?10[01]|so|koch)(_follower)?")


class _StateSlice(msgspec.Struct):
    start: int = 0
    end: int = 0
    original_key: str | None = None


class _Modality(msgspec.Struct):
    state: dict[str, _StateSlice] = {}


class StateLayout:
    """Exposes each named element of the state vector as a column, for the `map` option.

    Attributes:
        widths: The stored columns and the named elements.
        is_robosuite: Whether the state is that of robosuite's Panda, as in LIBERO: position,
            axis-angle and two mirrored fingers.
    """

    def __init__(self, dataset: Dataset, steps: StepData) -> None:
        self._dataset, self._stored_widths = dataset, steps.widths
        self._column = next((name for name in _STATE_COLUMNS if steps.widths.get(name)), "")
        self._width = steps.widths.get(self._column) or 0
        self._elements = {
            name: Coordinate(self._column, index)
            for name, index in self._read_element_names().items()
            if name not in steps.widths
        }
        self.widths = {**steps.widths, **dict.fromkeys(self._elements)}
        self.is_robosuite = self._width == 8 and _are_mirrored_fingers(
            *steps.first_row[self._column][0][6:]
        )

    def infer_signals(self, options: SourceOptions) -> InferredSignals:
        """Identify the signals in the state vector and in separate `observation.*` columns."""
        column, root = self._column, self._dataset.root
        if self.is_robosuite:
            return InferredSignals(
                {"ee": slice_column(column, 0, 3), "fingers": slice_column(column, 6, 8)}
            )
        prefix = r"observation\.(states?\.)?"
        separate = find_prefixed_signals(self._stored_widths, prefix, options, root)
        if not column or "joints" in separate:
            return InferredSignals(separate)
        if self._elements:
            inferred = infer_signals_from_names(list(self._elements), options.arm, root)
        else:
            example = {"joints": f"{column}[0:6]", "gripper": f"{column}[6]"}
            ambiguity = build_ambiguity_error(
                f"The {self._width} values of {column} have no names.",
                f"Map them, as in {format_options(map=example)} or "
                f"{format_options(map={'ee': f'{column}[0:3]'})}.",
            )
            inferred = InferredSignals(ambiguity=ambiguity)
        robot = self._dataset.info.robot_type or ""
        if inferred.ambiguity and self._width == 6 and _FIVE_JOINT_ROBOT.fullmatch(robot):
            message = f"The state of {robot} is read as five joints followed by the gripper."
            inferred = InferredSignals(
                {"joints": slice_column(column, 0, 5), "gripper": slice_column(column, 5, 6)},
                diagnostics={"joints": Diagnostic("joints_from_robot_type", message)},
            )
        return replace(inferred, signals={**inferred.signals, **separate})

    def resolve_names(self, signals: SignalColumns) -> SignalColumns:
        """Replace each named element in `signals` with its coordinate in the stored column."""
        return {
            name: [self._elements.get(coordinate.column, coordinate) for coordinate in coordinates]
            for name, coordinates in signals.items()
        }

    def _read_element_names(self) -> dict[str, int]:
        modality_path = self._dataset.root / "meta" / "modality.json"  # GR00T's named slices
        if modality_path.exists():
            return {
                name if part.end - part.start == 1 else f"{name}_{index - part.start}": index
                for name, part in load_json(modality_path, _Modality).state.items()
                if part.original_key in (None, self._column)
                for index in range(self._width)[part.start : part.end]
            }
        feature = self._dataset.info.features.get(self._column)
        names = _flatten_names(feature.names if feature else None)
        if len(names) != self._width:
            return {}
        occurrences: Counter[str] = Counter()
        indices = {}
        for index, name in enumerate(names):
            occurrences[name] += 1
            indices[name if occurrences[name] == 1 else f"{name}_{occurrences[name]}"] = index
        return indices


def _flatten_names(names: Any) -> list[str]:
    """Accept a flat or nested list, lists under keys such as "motors", or a name-to-index map."""
    if isinstance(names, dict):
        is_index_map = all(isinstance(value, int) for value in names.values())
        names = sorted(names, key=names.__getitem__) if is_index_map else list(names.values())
    if isinstance(names, list):
        return [name for part in names for name in _flatten_names(part)]
    return [names] if isinstance(names, str) else []


def _are_mirrored_fingers(first: float | None, second: float | None) -> bool:
    """The Panda's fingers span [0, 0.04] m and [-0.04, 0] m."""
    if first is None or second is None:
        return False
    return 0.005 < first < 0.045 and abs(first + second) < 0.004
