"""Index the columns that a bag provides: named joints, pose topics and `/tf` chains."""

import re
from dataclasses import replace
from itertools import islice

import numpy as np

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.readers.formats._datasets.joint_names import infer_signals_from_names
from robotally.readers.formats._datasets.selection import (
    InferredSignals,
    build_ambiguity_error,
    slice_column,
)
from robotally.readers.formats.ros.bag import Bag
from robotally.readers.formats.ros.cdr import JOINT_STATE, POSE_STAMPED, TF_MESSAGE, decode_messages
from robotally.readers.options import SourceOptions

TF_CHAIN = re.compile(r"/?tf:([^:]+):([^:]+)")  # the column "tf:base_link:tool0"

_DEFAULT_TOPIC = "/joint_states"
_PROBE_COUNT = 3  # at the start, middle and end, to find publishers that start late
_MESSAGES_PER_PROBE = 300
_DAY_NS = 86_400 * 10**9
_COMMAND_TOPIC = re.compile(
    r"cmd|command|target|goal|desired|setpoint|reference|leader|equilibrium"
)
_TOOL_TOPIC = re.compile(
    r"(?<![a-z])(ee|eef|tcp|tool\d?|end_?effector|current_pose|cartesian_pose)(?![a-z])"
)


class TopicIndex:
    """The decodable topics of a bag.

    Attributes:
        message_types: The type of each decodable topic.
        joints: The topic and joint name of each joint column. A joint is always available as
            "topic:name", and as "name" if that is unambiguous.
        widths: The columns that the `map` option can name.
        uses_sim_time: Whether the stamps are on a different clock than the recorder's.
    """

    def __init__(self, bag: Bag, options: SourceOptions) -> None:
        self.options, self._path = options, bag.path
        self.message_types = {
            topic: message_type
            for topic, message_type in bag.message_types.items()
            if message_type in (JOINT_STATE, POSE_STAMPED, TF_MESSAGE)
        }
        self.uses_sim_time = False
        names = {
            t: self._probe_names(bag, t) for t, k in self.message_types.items() if k != TF_MESSAGE
        }
        joint_topics = [topic for topic in names if self.message_types[topic] == JOINT_STATE]
        state_topics = [topic for topic in joint_topics if not _COMMAND_TOPIC.search(topic)]
        topics_by_joint: dict[str, list[str]] = {}
        for topic in state_topics:
            for joint in names[topic]:
                topics_by_joint.setdefault(joint, []).append(topic)
        self.joints = {f"{t}:{joint}": (t, joint) for t in joint_topics for joint in names[t]}
        self._state_columns = []
        for joint, topics in topics_by_joint.items():
            if _DEFAULT_TOPIC in topics or len(topics) == 1:
                self.joints[joint] = (_DEFAULT_TOPIC if len(topics) > 1 else topics[0], joint)
                self._state_columns.append(joint)
            else:
                self._state_columns += [f"{topic}:{joint}" for topic in topics]
        self._pose_topics = [topic for topic in names if self.message_types[topic] == POSE_STAMPED]
        mapped = ",".join(options.map.values())
        self.widths: dict[str, int | None] = {
            column: None
            for column, (topic, _) in self.joints.items()
            if column in self._state_columns or topic not in state_topics or topic in mapped
        }
        self.widths |= dict.fromkeys(self._pose_topics, 3)
        if TF_CHAIN.fullmatch(chain := options.map.get("ee", "")):
            self.widths[chain] = 3

    def infer_signals(self) -> InferredSignals:
        """Identify the joints by their names, and the end effector by its topic's name."""
        inferred = infer_signals_from_names(self._state_columns, self.options.arm, self._path)
        tools = [
            topic
            for topic in self._pose_topics
            if _TOOL_TOPIC.search(topic) and not _COMMAND_TOPIC.search(topic)
        ]
        if len(tools) > 1 and self.options.arm:
            tools = [topic for topic in tools if self.options.arm in topic]
        if len(tools) == 1:
            return replace(
                inferred, signals={**inferred.signals, "ee": slice_column(tools[0], 0, 3)}
            )
        has_tf = TF_MESSAGE in self.message_types.values()
        candidates = [*self._pose_topics, *(["tf:BASE_FRAME:TOOL_FRAME"] if has_tf else [])]
        if not candidates:
            return inferred
        cause = "No topic is unambiguously the end effector."
        choices = [format_options(map={"ee": candidate}) for candidate in candidates]
        remedy = f"Select one with {' or '.join(choices)}."
        if inferred.signals.get("joints"):
            values = {"candidates": candidates}
            diagnostic = Diagnostic("ambiguous_end_effector", f"{cause} {remedy}", values=values)
            return replace(inferred, diagnostics={**inferred.diagnostics, "ee": diagnostic})
        if inferred.ambiguity is not None:
            cause = f"{inferred.ambiguity} {cause}"
        return replace(
            inferred, ambiguity=build_ambiguity_error(cause, remedy, candidates=candidates)
        )

    def _probe_names(self, bag: Bag, topic: str) -> list[str]:
        """Return the joint or frame names in a sample of `topic`, and update `uses_sim_time`."""
        message_type = self.message_types[topic]
        names: dict[str, None] = {}
        for probe in range(_PROBE_COUNT if message_type == JOINT_STATE else 1):
            offset_ns = int((bag.end_ns - bag.start_ns) * 0.95 * probe / (_PROBE_COUNT - 1))
            records = bag.iter_messages([topic], bag.start_ns + offset_ns)
            sample = list(islice(records, _MESSAGES_PER_PROBE))
            received_ns = np.array([time for _, time, _ in sample], np.int64)
            for group in decode_messages([data for *_, data in sample], received_ns, message_type):
                names |= dict.fromkeys(group.names)
                is_distant = np.abs(group.stamps_ns - group.received_ns) > _DAY_NS
                self.uses_sim_time |= bool((is_distant & (group.stamps_ns > 0)).any())
        return list(names)
