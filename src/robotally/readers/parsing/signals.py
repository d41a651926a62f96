"""Find the per-step columns of each signal, from the `map` option or from common names."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple, Protocol

from robotally.core.errors import InputError
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.batch import SIGNALS, Signal
from robotally.episodes.columns import find_column, normalize_column_name
from robotally_client.fields import STATE_SIGNALS


class Coordinate(NamedTuple):
    """One coordinate of a signal: a scalar column, or one element of a vector column."""

    column: str
    element: int | None = None


class TwoArmsError(InputError):
    """Prevents only the motion metrics: a reader catches it and raises it from `trajectories`."""


type SignalColumns = dict[Signal, list[Coordinate]]
type ColumnWidths = Mapping[str, int | None]  # each column's vector length; None for a scalar

_SIGNAL_WIDTHS: dict[Signal, int] = {"ee": 3, "fingers": 2, "gripper": 1, "chunk_start": 1}
_SLICE = re.compile(r"(.+)\[\s*(-?\d{0,6})\s*(:\s*(-?\d{0,6})\s*)?\]")
_EE = r"(?:robot0_)?(?:ee|eef|tcp|end_effector|tool)"
_VECTOR_PATTERNS: dict[Signal, str] = {
    "ee": rf"{_EE}(?:_pos|_position|_xyz|_pose)?",
    "joints": r"(?:robot0_)?(?:joints|joint_pos|joint_positions?|joint_angles|q)",
    "fingers": r"(?:robot0_)?(?:fingers|finger_pos|finger_positions|gripper_qpos)",
    "action": r"actions?",
}
# The capture group orders the coordinates.
_SCALAR_PATTERNS: dict[Signal, Sequence[str]] = {
    "ee": [rf"{_EE}(?:_pos|_position)?_?([xyz012])", r"pos(?:ition)?_?([xyz])", r"([xyz])"],
    "joints": [r"(?:joints?|joint_pos|joint_position)_?(\d+)(?:_pos)?", r"[qj]_?(\d+)"],
    "fingers": [r"(?:fingers?|gripper_qpos)_?(\d|l|r|left|right)", r"(left|right)_finger"],
    "gripper": [r"gripper(?:_pos|_position|_width|_opening)?()", r"gripper_state()", r"grip()"],
    "action": [r"actions?_?(\d+)"],
    "chunk_start": [r"chunk_start()"],
}
_UNIT_SUFFIX = re.compile(r"_(?:mm|cm|m|deg|rad)$")
_COMMAND = re.compile(r"(?i)action|target|cmd|command|goal|leader")
_ARM = re.compile(r"(?:^|_)(left|right|robot\d)(?=_|$)")


class SignalOptions(Protocol):
    """The reading options that select signals."""

    @property
    def map(self) -> Mapping[str, str]: ...

    @property
    def arm(self) -> str | None: ...


def find_signals(
    widths: ColumnWidths,
    options: SignalOptions,
    file: Path,
    known: SignalColumns | None = None,
    *,
    find_actions: bool = False,
) -> SignalColumns:
    """Return the coordinates of each signal among the columns `widths`.

    `options.map` takes precedence, then `known`, which the format defines, then common names.
    Actions are found by name only with `find_actions`, since they may have other rows than states.
    """
    mapped: SignalColumns = {
        name: _validate_width(name, parse_columns(options.map[name], widths, file), file)
        for name in SIGNALS
        if name in options.map
    }
    signals = dict(known or {})
    names = {}
    if not {"ee", "joints"} & {*mapped, *signals} or options.arm:
        widths = _select_arm(widths, options.arm, file)
        names = {_remove_arm(column): column for column in widths}
    names |= {_UNIT_SUFFIX.sub("", normalize_column_name(column)): column for column in widths}
    searched = SIGNALS if find_actions else STATE_SIGNALS
    signals = {name: _find_by_name(name, names, widths) for name in searched} | signals
    if "gripper" in mapped:
        signals["fingers"] = []
    signals |= mapped
    if signals["fingers"]:
        signals["gripper"] = []
    if "joints" not in mapped:
        joint_names = [normalize_column_name(joint.column) for joint in signals["joints"]]
        is_quaternion = joint_names == ["q0", "q1", "q2", "q3"] and signals["ee"]
        hand = signals["fingers"] + signals["gripper"]
        signals["joints"] = [] if is_quaternion else [j for j in signals["joints"] if j not in hand]
    if not any(signals[name] for name in STATE_SIGNALS):
        signals = mapped  # actions alone are no trajectory
    return {name: coordinates for name, coordinates in signals.items() if coordinates}


def parse_columns(text: str, widths: ColumnWidths, file: Path) -> list[Coordinate]:
    """Resolve `text`, such as "a,b", "state[0:3]", "state[7]" or "joint_*", against `widths`."""
    parts = [text] if text in widths else [part.strip() for part in text.split(",")]
    return [coordinate for part in parts if part for coordinate in _parse_part(part, widths, file)]


def format_coordinates(coordinates: Sequence[Coordinate]) -> str:
    """Return `coordinates` in the syntax of the `map` option."""
    column, start = coordinates[0]
    if start is not None and len(coordinates) > 1:
        stop = start + len(coordinates)
        if list(coordinates) == [Coordinate(column, element) for element in range(start, stop)]:
            return f"{column}[{start}:{stop}]"
    return ",".join(c if element is None else f"{c}[{element}]" for c, element in coordinates)


def check_arm(arms: Sequence[str], selected_arm: str | None, file: Path) -> None:
    """Raise a `TwoArmsError` if there are several `arms` and `selected_arm` is none of them."""
    if len(arms) > 1 and selected_arm not in arms:
        raise TwoArmsError(
            f"The recording has the arms {format_list(arms)}.",
            f"Choose one, for example with {format_options(arm=arms[0])}.",
            file,
            code="arm_not_selected",
            values={"arms": list(arms), "options": [{"arm": arm} for arm in arms]},
        )


def _parse_part(part: str, widths: ColumnWidths, file: Path) -> list[Coordinate]:
    match = None if part in widths else _SLICE.fullmatch(part)
    name = match[1] if match else part
    if "*" in name and name not in widths:
        columns = [column for column in widths if fnmatchcase(column, name)]
    else:
        columns = [column for column in [find_column(name, widths)] if column is not None]
    if not columns:
        raise InputError(
            f"{format_option_name('map')} names {name!r}, which is not a column of this source.",
            f"Its columns are {format_list(widths, 40)}.",
            file,
            code="unknown_column",
            values={"column": name},
        )
    coordinates = [item for column in columns for item in _list_coordinates(column, widths)]
    if not match:
        return coordinates
    start = int(match[2]) if match[2].strip("-") else 0
    stop = int(match[4]) if (match[4] or "").strip("-") else len(coordinates)
    selected = coordinates[start:stop] if match[3] else coordinates[start:][:1]
    if not selected or max(abs(start), stop) > len(coordinates):
        raise InputError(
            f"{format_option_name('map')} names {part}, but {name} has {len(coordinates)} values"
            " per step.",
            "Indices start at 0, and a range excludes its end.",
            file,
            code="index_out_of_range",
            values={"column": name, "width": len(coordinates)},
        )
    return selected


def _list_coordinates(column: str, widths: ColumnWidths) -> list[Coordinate]:
    width = widths[column]
    return [Coordinate(column)] if width is None else [Coordinate(column, i) for i in range(width)]


def _validate_width(name: Signal, coordinates: list[Coordinate], file: Path) -> list[Coordinate]:
    if coordinates and len(coordinates) != _SIGNAL_WIDTHS.get(name, len(coordinates)):
        raise InputError(
            f"{name} takes {_SIGNAL_WIDTHS[name]} values per step, but {format_option_name('map')}"
            f" gives {len(coordinates)}.",
            f"For example: {format_options(map={'ee': 'state[0:3]', 'fingers': 'f0,f1'})}.",
            file,
            code="invalid_signal_width",
            values={"signal": name, "width": len(coordinates)},
        )
    return coordinates


def _find_by_name(name: Signal, names: Mapping[str, str], widths: ColumnWidths) -> list[Coordinate]:
    """Find the signal `name` among `names`, which maps normalized names to columns."""
    scalars = {key: column for key, column in names.items() if widths[column] in (None, 1)}
    vector_pattern = _VECTOR_PATTERNS.get(name)
    for key, column in names.items():
        if key not in scalars and vector_pattern and re.fullmatch(vector_pattern, key):
            coordinates = _list_coordinates(column, widths)
            if name == "ee" and len(coordinates) in (6, 7):  # a pose starts with the position
                coordinates = coordinates[:3]
            if len(coordinates) == _SIGNAL_WIDTHS.get(name, len(coordinates)):
                return coordinates
    for pattern in _SCALAR_PATTERNS.get(name, ()):
        columns = {m[1]: c for key, c in scalars.items() if (m := re.fullmatch(pattern, key))}
        if columns and len(columns) == _SIGNAL_WIDTHS.get(name, len(columns)):
            suffixes = sorted(columns, key=lambda suffix: (len(suffix), suffix))
            return [_list_coordinates(columns[suffix], widths)[0] for suffix in suffixes]
    if name == "joints":
        # LeRobot's robots name each motor's position "<motor>.pos".
        motors = [c for c in scalars.values() if c.endswith(".pos") and "gripper" not in c.lower()]
        return [_list_coordinates(c, widths)[0] for c in motors if not _COMMAND.search(c)]
    return []


def _remove_arm(column: str) -> str:
    return _ARM.sub("", normalize_column_name(column)).strip("_")


def _select_arm(widths: ColumnWidths, arm: str | None, file: Path) -> ColumnWidths:
    """Return `widths` without the columns of the arms other than `arm`."""
    sides = {c: m[1] if (m := _ARM.search(normalize_column_name(c))) else None for c in widths}
    arms = []
    for side in sorted(set(filter(None, sides.values()))):
        names = {_remove_arm(column): column for column in widths if sides[column] == side}
        if _find_by_name("ee", names, widths) or _find_by_name("joints", names, widths):
            arms.append(side)
    check_arm(arms, arm, file)
    selected = arm if len(arms) > 1 else next(iter(arms), None)
    return {c: width for c, width in widths.items() if sides[c] not in arms or sides[c] == selected}
