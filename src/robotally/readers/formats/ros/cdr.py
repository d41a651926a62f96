"""Decode positions from CDR messages in bulk, about nine times as fast as `rosbags`.

Messages with equal names have equal byte layouts. So one message is parsed, and the others are
read as columns of a byte matrix. ROS fixes the definitions of the three message types.
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotally.episodes.batch import Floats, Ints

JOINT_STATE = "sensor_msgs/msg/JointState"
POSE_STAMPED = "geometry_msgs/msg/PoseStamped"
TF_MESSAGE = "tf2_msgs/msg/TFMessage"

_HEADER_BYTES = 4  # the encapsulation header; alignment is relative to its end
_MAX_LAYOUT_COUNT = 2_000  # among messages of one length


@dataclass(frozen=True)
class Samples:
    """Decoded messages with equal `names`.

    Attributes:
        names: The joint names, the frame of a pose, or the parent and child frame of a transform.
        received_ns: The recorder's receive times, shape (messages,).
        stamps_ns: The header stamps, shape (messages,).
        values: Joint positions, shape (messages, joints); or x, y, z and an xyzw quaternion.
    """

    names: tuple[str, ...]
    received_ns: Ints
    stamps_ns: Ints
    values: Floats


class _Entry(NamedTuple):
    names: tuple[str, ...]
    stamp_offset: int
    value_offset: int
    value_count: int


class _MessageLayout:
    """The offsets of one message's numbers, and of the bytes that determine those offsets."""

    def __init__(self, message: bytes, message_type: str) -> None:
        if message[:2] not in (b"\0\0", b"\0\1"):
            raise ValueError("a message is not encoded as plain CDR")
        self._message, self._offset = message, _HEADER_BYTES
        self.byte_order = "<" if message[1] else ">"
        self.key_offsets = [0, 1]  # excludes padding, which some writers leave uninitialized
        self.entries: list[_Entry] = []
        for _ in range(self._read_length() if message_type == TF_MESSAGE else 1):
            stamp_offset = self._consume_bytes(8, 4)
            names, value_count = [self._read_string()], 7
            if message_type == TF_MESSAGE:
                names.append(self._read_string())
            elif message_type == JOINT_STATE:
                names = [self._read_string() for _ in range(self._read_length())]
                value_count = self._read_length()
                if value_count == 0:  # the message has only velocities or efforts
                    return
                if value_count != len(names):
                    raise ValueError(
                        f"a joint state has {len(names)} names, {value_count} positions"
                    )
            value_offset = self._consume_bytes(8 * value_count, 8)
            self.entries.append(_Entry(tuple(names), stamp_offset, value_offset, value_count))

    def _consume_bytes(self, size: int, alignment: int) -> int:
        """Advance past an aligned field of `size` bytes, and return its offset."""
        start = self._offset + (_HEADER_BYTES - self._offset) % alignment
        self._offset = start + size
        if self._offset > len(self._message):
            raise ValueError("a message is truncated")
        return start

    def _read_length(self) -> int:
        start = self._consume_bytes(4, 4)
        self.key_offsets += range(start, self._offset)
        return int(struct.unpack_from(f"{self.byte_order}I", self._message, start)[0])

    def _read_string(self) -> str:
        start = self._consume_bytes(self._read_length(), 1)
        self.key_offsets += range(start, self._offset)
        return self._message[start : self._offset].rstrip(b"\0").decode()


def decode_messages(
    messages: Sequence[bytes], received_ns: Ints, message_type: str
) -> Iterator[Samples]:
    """Decode `messages`, which have the receive times `received_ns`, grouped by their names."""
    lengths = np.fromiter(map(len, messages), np.int64, len(messages))
    for length in np.unique(lengths).tolist():
        rows = np.flatnonzero(lengths == length)
        group = messages if len(rows) == len(messages) else [messages[row] for row in rows.tolist()]
        matrix = np.frombuffer(b"".join(group), np.uint8).reshape(len(rows), length)
        times = received_ns[rows]
        for _ in range(_MAX_LAYOUT_COUNT):
            layout = _MessageLayout(matrix[0].tobytes(), message_type)
            matches = (matrix[:, layout.key_offsets] == matrix[0, layout.key_offsets]).all(axis=1)
            selected, order = matrix if matches.all() else matrix[matches], layout.byte_order
            for names, stamp_offset, value_offset, value_count in layout.entries:
                stamps = _extract_numbers(selected, stamp_offset, 2, f"{order}i4").astype(np.int64)
                values = _extract_numbers(selected, value_offset, value_count, f"{order}f8")
                stamps_ns = stamps[:, 0] * 10**9 + stamps[:, 1]
                yield Samples(names, times[matches], stamps_ns, values.astype(np.float64))
            if matches.all():
                break
            matrix, times = matrix[~matches], times[~matches]
        else:
            raise ValueError(f"a topic has over {_MAX_LAYOUT_COUNT:,} distinct lists of names")


def _extract_numbers(matrix: NDArray[np.uint8], start: int, count: int, dtype: str) -> NDArray[Any]:
    return np.ascontiguousarray(matrix[:, start : start + count * int(dtype[-1])]).view(dtype)
