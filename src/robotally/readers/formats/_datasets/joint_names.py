"""Classify named state values as arm joints, gripper, end-effector position or other."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.batch import Signal
from robotally.episodes.columns import normalize_column_name
from robotally.readers.formats._datasets.selection import InferredSignals, build_ambiguity_error
from robotally.readers.parsing.signals import Coordinate, SignalColumns, check_arm

_MIN_ARM_JOINT_COUNT, _MAX_ARM_JOINT_COUNT = 5, 7
_SIDE = re.compile(r"(?:^|_)(left|right)(?=_|$)|^([lr])(?=_)")
_TOOL = r"(?:(?:ee|eef|tcp|end_effector|tool|cartesian)_)"
_POSITION = rf"^(?:{_TOOL}?(?:pos_|position_)?([xyz])(?:_pos)?|{_TOOL}pos(?:ition)?_([012]))$"
# The first match takes precedence, so "wheel_left_joint" is not an arm joint.
_KIND_PATTERNS = {
    "other": r"(?:^|_)(?:vel|velocity|speed|effort|torque|current|force|load|pad|leg|hip)(?:_|$)"
    r"|wheel|caster|steer|head|neck|torso|knee|ankle",
    "position": _POSITION,
    "gripper": r"grip|finger|jaw|claw|thumb|knuckle|hand",
    "rotation": rf"^{_TOOL}?(?:roll|pitch|yaw|theta|[rqw][xyzw]"
    r"|(?:quat|rot|axis_angle|euler|ori).*)$",
    "numbered": r"^(?:motor|[jq])_?\d+(?:_pos)?$",
    "arm": r"joint_?\d|\d_?joint|shoulder|elbow|wrist|arm|waist|base|(?:^|_)(?:axis|[aj])_?\d",
    "joint": r"joint",
}


def infer_signals_from_names(names: Sequence[str], arm: str | None, file: Path) -> InferredSignals:
    """Identify signals among the scalar columns `names`. An unknown name is an ambiguity.

    Raises:
        TwoArmsError: If the names have a left and a right side, and `arm` is neither.
    """
    sides = {name: _parse_side(name) for name in names}
    stems = {name: _SIDE.sub("", normalize_column_name(name), count=1).strip("_") for name in names}
    kinds = {name: _classify_name(stems[name]) for name in names}
    # The actuated joint of xArm's gripper. Its other joints mimic this one.
    drive_joints = [
        name
        for name in names
        if name.endswith("drive_joint") and name.replace("drive_joint", "joint1") in kinds
    ]
    kinds |= dict.fromkeys(drive_joints, "drive")
    arm_kinds = ("position", "numbered", "arm", "joint")
    arms = sorted({sides[name] for name in names if kinds[name] in arm_kinds} - {""})
    check_arm(arms, arm, file)
    candidates = [name for name in names if len(arms) < 2 or sides[name] == arm]

    def filter_by_kind(*selected_kinds: str) -> list[str]:
        return [name for name in candidates if kinds[name] in selected_kinds]

    signals: SignalColumns = {}
    diagnostics: dict[Signal, Diagnostic] = {}
    if len(position := filter_by_kind("position")) == 3:
        axes = sorted(position, key=lambda name: re.sub(_POSITION, r"\1\2", stems[name]))
        signals["ee"] = [Coordinate(name) for name in axes]
    if len(gripper := filter_by_kind("drive") or filter_by_kind("gripper")) > 2:
        diagnostics["gripper"] = _report_ambiguous_gripper(gripper)
    elif gripper:
        signals["fingers" if len(gripper) == 2 else "gripper"] = list(map(Coordinate, gripper))

    # Without a position, "pitch" names a joint and not an orientation.
    joints = filter_by_kind("numbered", "arm", "joint", *([] if "ee" in signals else ["rotation"]))
    if len(arms) == 1:
        joints = [name for name in joints if sides[name]]
    may_include_gripper = filter_by_kind("numbered") and not gripper
    # Beside a complete arm, a name such as "rail_joint" is probably an accessory.
    joint_kinds = Counter(kinds[name] for name in joints)
    may_include_accessory = joint_kinds["joint"] and joint_kinds["arm"] >= _MIN_ARM_JOINT_COUNT
    is_doubtful = filter_by_kind("unknown") or may_include_gripper or may_include_accessory
    if is_doubtful or len(joints) > _MAX_ARM_JOINT_COUNT:
        ambiguity = build_ambiguity_error(
            f"The names {format_list(candidates, 14)} do not identify the joints of one arm.",
            f"Name them, without the gripper: {format_options(map={'joints': 'NAME,NAME'})} "
            f"or {format_options(map={'joints': 'PREFIX*'})}.",
            names=candidates,
        )
        return InferredSignals(signals, ambiguity, diagnostics)
    signals["joints"] = [Coordinate(name) for name in joints]
    if joints:
        excluded = [name for name in candidates if name not in {*joints, *gripper, *position}]
        diagnostics["joints"] = _report_selected_joints(joints, excluded)
    return InferredSignals(signals, diagnostics=diagnostics)


def _report_ambiguous_gripper(names: list[str]) -> Diagnostic:
    message = (
        f"The gripper was not read: it could be any of {format_list(names)}. Name it with "
        f"{format_options(map={'gripper': 'NAME'})} or "
        f"{format_options(map={'fingers': 'NAME,NAME'})}."
    )
    return Diagnostic("ambiguous_gripper", message, values={"names": names})


def _report_selected_joints(joints: list[str], excluded: list[str]) -> Diagnostic:
    message = (
        f"By their names, the arm's joints are {format_list(joints, _MAX_ARM_JOINT_COUNT)}"
        f"{f', and not {format_list(excluded)}' if excluded else ''}. "
        f"Select others with {format_option_name('map')}."
    )
    return Diagnostic("joints_from_names", message, values={"joints": joints, "excluded": excluded})


def _parse_side(name: str) -> str:
    match = _SIDE.search(normalize_column_name(name))
    return "" if match is None else match[1] or {"l": "left", "r": "right"}[match[2]]


def _classify_name(name: str) -> str:
    kinds = (kind for kind, pattern in _KIND_PATTERNS.items() if re.search(pattern, name))
    return next(kinds, "unknown")
