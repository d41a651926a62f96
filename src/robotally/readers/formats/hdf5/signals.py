"""The arrays in which each dialect stores the end effector, the joints and the gripper."""

from pathlib import Path

from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.readers.formats._datasets.selection import (
    InferredSignals,
    build_ambiguity_error,
    find_prefixed_signals,
    slice_column,
)
from robotally.readers.formats.hdf5.dialects import ISAAC_LAB, LIBERO, ROBOSUITE, Dialect
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.signals import ColumnWidths, SignalColumns

_ISAAC_LAB_JOINTS = "states/articulation/robot/joint_position"


def infer_signals(dialect: Dialect, options: SourceOptions, file: Path) -> InferredSignals:
    """Return the signals that files of `dialect` identify."""
    widths = dict(dialect.widths)
    if dialect.name == ROBOSUITE:
        return _infer_from_mujoco_state(dialect)
    if dialect.name == ISAAC_LAB:
        return _infer_isaac_lab_signals(widths, options, file)
    signals = find_prefixed_signals(widths, "obs/", options, file)
    if dialect.name == LIBERO:
        if widths.get("obs/joint_states") == 7:
            signals["joints"] = slice_column("obs/joint_states", 0, 7)
        if widths.get("obs/gripper_states") == 2:
            signals["fingers"] = slice_column("obs/gripper_states", 0, 2)
    if signals:
        return InferredSignals(signals)
    ambiguity = build_ambiguity_error(
        f"None of {format_list(widths, 20)} is a known signal.",
        f"Name the signals with {format_options(map={'ee': 'NAME', 'joints': 'NAME'})}.",
    )
    return InferredSignals(ambiguity=ambiguity)


def find_initial_arrays(widths: ColumnWidths) -> dict[str, str]:
    """Map each of Isaac Lab's `states`, sampled after a step, to its `initial_state` array."""
    candidates = {
        name: f"initial_state/{name.removeprefix('states/')}"
        for name in widths
        if name.startswith("states/")
    }
    return {name: initial for name, initial in candidates.items() if initial in widths}


def _infer_from_mujoco_state(dialect: Dialect) -> InferredSignals:
    """MuJoCo's flat state is the time followed by `qpos`, which starts with the robot's joints."""
    if dialect.robots != ("Panda",):
        ambiguity = build_ambiguity_error(
            f"The file has only the simulator's state, of {format_list(dialect.robots)}.",
            f"Name one arm's joints in it, as in {format_options(map={'joints': 'states[1:8]'})}.",
        )
        return InferredSignals(ambiguity=ambiguity)
    fingers = slice_column("states", 8, 10) if dialect.has_panda_gripper else []
    return InferredSignals({"joints": slice_column("states", 1, 8), "fingers": fingers})


def _infer_isaac_lab_signals(
    widths: ColumnWidths, options: SourceOptions, file: Path
) -> InferredSignals:
    # `obs/joint_pos` is not used: it is an offset from a default pose, and includes the fingers.
    signals: SignalColumns = {**find_prefixed_signals(widths, "obs/", options, file), "joints": []}
    if widths.get("obs/gripper_pos") == 2:
        signals["fingers"] = slice_column("obs/gripper_pos", 0, 2)
        if widths.get(_ISAAC_LAB_JOINTS) == 9:
            return InferredSignals({**signals, "joints": slice_column(_ISAAC_LAB_JOINTS, 0, 7)})
    ambiguity = build_ambiguity_error(
        "Isaac Lab does not record which of the robot's joints belong to the arm.",
        f"Name them, as in {format_options(map={'joints': f'{_ISAAC_LAB_JOINTS}[0:7]'})}.",
    )
    return InferredSignals(signals, ambiguity)
