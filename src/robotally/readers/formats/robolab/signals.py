"""Attach the trajectories in an environment's HDF5 files."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.episodes.batch import Batch, Ints
from robotally.episodes.source import Source
from robotally.readers.formats._datasets.h5 import open_hdf5
from robotally.readers.formats._datasets.h5_steps import EpisodeGroup, iter_hdf5_batches
from robotally.readers.formats._datasets.selection import (
    InferredSignals,
    SignalSelection,
    build_ambiguity_error,
    select_signals,
    slice_column,
)
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.signals import ColumnWidths, SignalColumns

_JOINTS = "states/articulation/robot/joint_position"
_POSITION = "ee_pose/position"
_PANDA_HAND_WIDTH, _ROBOTIQ_WIDTH = 9, 13  # seven arm joints, followed by the gripper's
_ROBOTIQ_CLOSED_RAD = math.pi / 4


def attach_signals(
    source: Source, groups: Mapping[int, EpisodeGroup], options: SourceOptions
) -> Source:
    """Return `source` with the trajectories in `groups`, which are keyed by episode row."""
    if not groups:
        return source
    first = next(iter(groups.values()))
    try:
        with open_hdf5(first.file) as file:
            widths = file.read_widths(first.name)
    except InputError as error:
        if error.code not in ("missing_dependency", "unsupported_python"):
            raise
        # Outcomes and scores do not need h5py.
        return SignalSelection({}, {}, [], error).attach_to(source, lambda *_: iter(()), {})
    selection = select_signals(widths, options, source.path, lambda: _infer_signals(widths))
    is_robotiq = widths.get(_JOINTS) == _ROBOTIQ_WIDTH and "gripper" not in options.map

    def iter_batches(rows: Ints, signals: SignalColumns) -> Iterator[Batch]:
        for batch in iter_hdf5_batches(groups, widths, np.intersect1d(rows, list(groups)), signals):
            if is_robotiq and "gripper" in batch.signals:
                opening = 1 - np.asarray(batch.signals["gripper"]) / _ROBOTIQ_CLOSED_RAD
                yield replace(batch, signals={**batch.signals, "gripper": opening})
            else:
                yield batch

    return selection.attach_to(source, iter_batches, {"ee": "m", "joints": "rad", "fingers": "m"})


def _infer_signals(widths: ColumnWidths) -> InferredSignals:
    signals: SignalColumns = {"ee": slice_column(_POSITION, 0, 3)} if _POSITION in widths else {}
    joints = slice_column(_JOINTS, 0, 7)
    if widths.get(_JOINTS) == _PANDA_HAND_WIDTH:
        return InferredSignals(
            {**signals, "joints": joints, "fingers": slice_column(_JOINTS, 7, 9)}
        )
    if widths.get(_JOINTS) == _ROBOTIQ_WIDTH:
        return InferredSignals(
            {**signals, "joints": joints, "gripper": slice_column(_JOINTS, 7, 8)}
        )
    ambiguity = build_ambiguity_error(
        "The joint layout of the robot is unknown.",
        f"Name the arm's joints, as in {format_options(map={'joints': f'{_JOINTS}[0:7]'})}.",
    )
    return InferredSignals(signals, ambiguity)
