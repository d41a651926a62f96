"""The arrays in which ManiSkill stores the end effector, the joints and the gripper."""

import re
from pathlib import Path

from robotally.core.options import format_options
from robotally.episodes.batch import Signal
from robotally.readers.formats._datasets.selection import (
    InferredSignals,
    build_ambiguity_error,
    slice_column,
)
from robotally.readers.parsing.signals import ColumnWidths, SignalColumns, check_arm

# The number of arm joints, which come first, and of gripper joints.
_JOINT_COUNTS = {
    "panda": (7, 2),
    "panda_wristcam": (7, 2),
    "panda_stick": (7, 0),
    "so100": (5, 1),
    "so101": (5, 1),
}
# An articulation's state is the root's pose and velocity, joint positions, and joint velocities.
_ROOT_VALUE_COUNT = 13
_ARTICULATION = re.compile(r"env_states/articulations/(.+?)(?:-(agent-\d+))?")


def infer_signals(widths: ColumnWidths, robot: str, arm: str | None, file: Path) -> InferredSignals:
    """Identify the signals among the arrays `widths`. `robot` is the recording's `robot_uids`."""
    articulations = {name: match for name in widths if (match := _ARTICULATION.fullmatch(name))}
    arms = sorted({match[2] for match in articulations.values() if match[2]})
    check_arm(arms, arm, file)
    signals: SignalColumns = {}
    if widths.get("obs/extra/tcp_pose") == 7 and len(arms) < 2:
        signals["ee"] = slice_column("obs/extra/tcp_pose", 0, 3)
    candidates = [
        (name, match[1], _ROOT_VALUE_COUNT, 2)
        for name, match in articulations.items()
        if len(arms) < 2 or match[2] == arm
    ]
    for name, model, start, values_per_joint in [*candidates, ("obs/agent/qpos", robot, 0, 1)]:
        arm_count, gripper_count = _JOINT_COUNTS.get(model, (0, 0))
        if arm_count and widths.get(name) == start + values_per_joint * (arm_count + gripper_count):
            stop = start + arm_count
            gripper: Signal = "fingers" if gripper_count == 2 else "gripper"
            signals["joints"] = slice_column(name, start, stop)
            signals[gripper] = slice_column(name, stop, stop + gripper_count)
            return InferredSignals(signals)
    example = next((f"{name}[13:20]" for name in articulations), "obs/agent/qpos[0:7]")
    ambiguity = build_ambiguity_error(
        "The joint layout of the robot is unknown.",
        f"Name the arm's joints, as in {format_options(map={'joints': example})}.",
        example=example,
    )
    return InferredSignals(signals, ambiguity)
