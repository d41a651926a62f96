"""The messages between the runner and a worker.

The two can have different versions of Python and NumPy, so messages are converted to built-in
types before they are pickled, and validated on receipt.
"""

import datetime
import struct
from typing import Any, TypeAlias

import msgspec
import numpy as np

from robotally_client.recording.log_format import LogEntry
from robotally_client.rollout.specs import Job, StudySpec

# A memory-mapped file holds the index and the timeout (s) of the policy call in progress; the
# timeout is 0 between calls. It has no timestamp, since monotonic clocks differ between versions.
CALL_STATUS = struct.Struct("<Qd")

_PASSTHROUGH_TYPES = (bytes, datetime.datetime, datetime.date, datetime.time)


class _Message(msgspec.Struct, tag=True):
    pass


class StartRequest(_Message):
    """The first request: validate the study."""

    study: StudySpec


class StartReply(_Message):
    task_labels: dict[str, str]  # the recorded label of each task


class EpisodeRequest(_Message):
    job: Job
    fields: dict[str, Any]  # the episode's fields before it runs


class EpisodeReply(_Message):
    entry: LogEntry
    samples: bytes
    error_summary: str = ""  # the exception and its location, if the outcome is "error"
    video: bytes = b""  # an MP4 file, if the study saves this episode's video


class ErrorReply(_Message):
    """The attributes of an `InputError`, which stops the study."""

    cause: str
    remedy: str
    code: str
    values: dict[str, Any]


Request: TypeAlias = StartRequest | EpisodeRequest
Reply: TypeAlias = StartReply | EpisodeReply | ErrorReply


def encode_message(message: Request | Reply) -> object:
    """Convert `message` to built-in types."""
    return msgspec.to_builtins(message, builtin_types=_PASSTHROUGH_TYPES, enc_hook=_encode_value)


def decode_request(payload: object) -> Request:
    """Invert `encode_message` for a request."""
    request: Request = msgspec.convert(payload, Request)
    return request


def decode_reply(payload: object) -> Reply:
    """Invert `encode_message` for a reply."""
    reply: Reply = msgspec.convert(payload, Reply)
    return reply


def _encode_value(value: object) -> object:
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)
