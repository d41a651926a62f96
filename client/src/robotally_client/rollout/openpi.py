"""A client of openpi's policy server: MessagePack over a WebSocket."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

import msgspec
import numpy as np

from robotally_client.errors import InputError, import_extra
from robotally_client.rollout.imports import format_exception
from robotally_client.rollout.specs import EnvironmentSpec, PolicySpec

# The first two are the values of openpi's LIBERO example.
DEFAULT_CHUNK_SIZE = 5
IMAGE_SIZE = 224
MAX_REPLY_BYTES = 2**26
_CONNECT_TIMEOUT_S = 60
_IMAGE_KEYS = ("observation/image", "observation/wrist_image")


class OpenpiPolicy:
    """Any failure closes the connection, so that a late reply cannot answer the next request."""

    def __init__(self, spec: PolicySpec, environment: EnvironmentSpec) -> None:
        self.chunk_size: int | None = spec.chunk or DEFAULT_CHUNK_SIZE
        self._websockets = import_extra("websockets.sync.client", "openpi")
        self._pillow = import_extra("PIL.Image", "openpi")
        self._spec, self._environment = spec, environment
        self._connection: Any = None
        self._exit_stack = ExitStack()
        self._prompt = ""

    def load_resources(self) -> None:
        if self._connection is not None:
            return
        headers = self._build_headers()
        try:
            connection = self._websockets.connect(
                self._spec.server,
                additional_headers=headers,
                compression=None,
                max_size=MAX_REPLY_BYTES,
                open_timeout=_CONNECT_TIMEOUT_S,
                close_timeout=0.2,
                # The server ignores pings during inference, which can take minutes at first.
                ping_interval=None,
            )
            self._connection = self._exit_stack.enter_context(connection)
            self._connection.recv(_CONNECT_TIMEOUT_S)  # the server's metadata
        except Exception as error:
            self.release_resources()
            host = urlsplit(str(self._spec.server)).netloc.rpartition("@")[2]
            raise InputError(
                f"Cannot connect to the policy server at {host}: {format_exception(error)}.",
                "Start the server, and run the study again to resume it.",
                code="policy_server_unreachable",
                values={"host": host},
            ) from error

    def start_episode(self, context: Mapping[str, Any]) -> None:
        self._prompt = context["instruction"]

    def compute_actions(self, observation: Any) -> Any:
        request = self._build_request(observation)
        request = {self._spec.rename.get(key, key): value for key, value in request.items()}
        try:
            self._connection.send(msgspec.msgpack.encode(request, enc_hook=_encode_array))
            reply = self._connection.recv(self._spec.timeout_s)
            if isinstance(reply, str):  # the server's traceback
                raise RuntimeError(f"The server failed: {reply.strip()[-1500:]}")
        except Exception:
            self.release_resources()
            raise
        return _decode_array(msgspec.msgpack.decode(reply, type=dict[Any, Any])["actions"])

    def release_resources(self) -> None:
        self._connection = None
        self._exit_stack.close()

    def _build_headers(self) -> dict[str, str] | None:
        variable = self._spec.api_key_env
        if variable is None:
            return None
        if variable not in os.environ:
            raise InputError(
                f"The environment variable {variable} is not set.",
                "Set it to the server's API key.",
                code="missing_api_key",
                values={"variable": variable},
            )
        return {"Authorization": f"Api-Key {os.environ[variable]}"}

    def _build_request(self, observation: Any) -> dict[str, Any]:
        values = dict(observation) if isinstance(observation, Mapping) else {"state": observation}
        image_names = [f"{camera}_image" for camera in self._environment.cameras or ()]
        images = [values.pop(name) for name in image_names]
        if self._environment.kind == "libero":
            # openpi's LIBERO checkpoints were trained on images rotated by 180 degrees.
            images = [image[::-1, ::-1] for image in images]
            values = {"state": _build_libero_state(values)}
        image_keys = [*_IMAGE_KEYS, *(f"observation/{name}" for name in image_names[2:])]
        return {
            **{f"observation/{name}": value for name, value in values.items()},
            **dict(zip(image_keys, map(self._resize_image, images), strict=False)),
            "prompt": self._prompt,
        }

    def _resize_image(self, pixels: Any) -> Any:
        image = self._pillow.fromarray(np.ascontiguousarray(pixels))
        return np.asarray(image.resize((IMAGE_SIZE, IMAGE_SIZE), self._pillow.BILINEAR))


def _build_libero_state(observation: Mapping[str, Any]) -> Any:
    """Return position, axis-angle and fingers, shape (8,). The angle is not wrapped to pi."""
    quaternion = observation["robot0_eef_quat"]  # x, y, z, w
    sine = np.linalg.norm(quaternion[:3])
    rotation = quaternion[:3] * (2 * np.arctan2(sine, quaternion[3]) / sine if sine else 0)
    parts = [observation["robot0_eef_pos"], rotation, observation["robot0_gripper_qpos"]]
    return np.concatenate(parts)


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
        raise TypeError(f"Cannot encode an observation of type {type(value).__name__}.")
    layout = {b"dtype": value.dtype.str, b"shape": value.shape}
    return {b"__ndarray__": True, b"data": value.tobytes(), **layout}


def _decode_array(value: Any) -> Any:
    if isinstance(value, dict):
        return np.frombuffer(value[b"data"], value[b"dtype"]).reshape(value[b"shape"])
    return value
