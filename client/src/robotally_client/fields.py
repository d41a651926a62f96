"""The signal names, field names and field values that the recorder and the readers share."""

from typing import Literal, TypeAlias

Signal: TypeAlias = Literal["ee", "joints", "fingers", "gripper", "action", "chunk_start"]
STATE_SIGNALS: tuple[Signal, ...] = ("ee", "joints", "fingers", "gripper")  # these are measured
# "action" is the policy's output, and "chunk_start" is 1 on the first action of each chunk.
SIGNALS: tuple[Signal, ...] = (*STATE_SIGNALS, "action", "chunk_start")

OUTCOMES = ("success", "failure", "timeout", "safety_stop", "error", "unlabelled")
EVENT_KINDS = ("place", "drop", "assist")
BASELINE = "baseline"  # the default condition
UNNAMED = "all"  # the default suite and task

LABELS = ("policy", "suite", "task", "condition")
IDENTITY = (*LABELS, "episode")  # the fields that identify an episode

# The numeric fields of the episode table. The recorder stores all other fields as text.
INTEGER_FIELDS = frozenset({"items_total", "items_moved", "assists", "steps", "step_limit"})
FLOAT_FIELDS = frozenset({"order", "duration_s", "time_limit_s", "latency_ms", "rate_hz"})
