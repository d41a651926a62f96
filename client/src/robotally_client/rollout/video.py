"""Encode an episode as H.264 in MP4, which every browser plays."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

import numpy as np

from robotally_client.errors import InputError, import_extra
from robotally_client.rollout.imports import format_exception

_MAX_FRAME_RATE_HZ = 30
_TIME_BASE = Fraction(1, 100_000)  # one step at the maximum control rate


class VideoEncoder:
    """Encodes one episode in memory. A frame's timestamp is its step's time in the trajectory.

    Args:
        render_frame: Returns the current uint8 image, of shape (height, width, 3).
        rate: The control rate, in Hz. Above 30 Hz, only every nth step is rendered.
    """

    def __init__(self, render_frame: Callable[[], Any], rate: float) -> None:
        self._av = import_extra("av", "video")
        self._render_frame, self._rate = render_frame, rate
        self._stride = math.ceil(rate / _MAX_FRAME_RATE_HZ)
        self._buffer = io.BytesIO()
        self._container = self._av.open(self._buffer, "w", format="mp4")
        self._stream: Any = None
        self._step_index = -1

    def record_step(self) -> None:
        """Call this for the initial state, and after each step."""
        self._step_index += 1
        if not self._step_index % self._stride:
            self._encode_frame()

    def finish_video(self) -> bytes:
        """Add the final state, and return the file's content: empty if there was no frame."""
        if self._stream is None:
            return b""
        if self._step_index % self._stride:
            self._encode_frame()
        with _wrap_video_errors():
            self._container.mux(self._stream.encode(None))
            self._container.close()
        return self._buffer.getvalue()

    def _encode_frame(self) -> None:
        with _wrap_video_errors():
            image = np.asarray(self._render_frame())
            height, width = (size // 2 * 2 for size in image.shape[:2])  # 4:2:0 needs even sizes
            if self._stream is None:
                self._stream = self._add_stream(height, width)
            pixels = np.ascontiguousarray(image[:height, :width])
            frame = self._av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = round(self._step_index / self._rate / _TIME_BASE)
            frame.time_base = _TIME_BASE
            self._container.mux(self._stream.encode(frame))

    def _add_stream(self, height: int, width: int) -> Any:
        # A key frame each second keeps seeking fast. Each worker has one core.
        options = {"preset": "veryfast", "g": str(_MAX_FRAME_RATE_HZ), "bf": "0", "threads": "1"}
        frame_rate = Fraction(self._rate / self._stride).limit_denominator(1001)
        stream = self._container.add_stream("libx264", rate=frame_rate, options=options)
        context = stream.codec_context
        context.height, context.width, context.pix_fmt = height, width, "yuv420p"
        context.time_base = _TIME_BASE
        return stream


@contextmanager
def _wrap_video_errors() -> Iterator[None]:
    """Stop the study: any other exception would be recorded as an error of the policy."""
    try:
        yield
    except Exception as error:
        raise InputError(
            f"Cannot record a video: {format_exception(error)}.",
            "The environment's render() must return a uint8 image of shape (height, width, 3). "
            "Correct it, or remove videos.",
            code="video_failed",
        ) from error
