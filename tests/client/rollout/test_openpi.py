import asyncio
import importlib.util
import os
import socket
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path

import msgpack
import numpy as np
import pytest
import websockets.asyncio.server
from support.diagnostics import raises_input_error
from support.studies import (
    EXAMPLES_DIRECTORY,
    PICKER_POLICY,
    collect_trajectories,
    record_and_read,
    write_totes_study,
)

from robotally_client.rollout.openpi import OpenpiPolicy
from robotally_client.rollout.specs import EnvironmentSpec, PolicySpec


class MockServer:
    """Implements openpi's server protocol with a different MessagePack library from the client."""

    def __init__(self, policy, host, port):
        self.policy, self.host, self.port = policy, host, port

    async def run(self):
        async with websockets.asyncio.server.serve(
            self.handle_connection, self.host, self.port, max_size=None
        ):
            await asyncio.Future()

    async def handle_connection(self, connection):
        def decode_array(item):
            if b"__ndarray__" not in item:
                return item
            return np.frombuffer(item[b"data"], item[b"dtype"]).reshape(item[b"shape"])

        def encode_array(array):
            return {
                b"__ndarray__": True,
                b"data": array.tobytes(),
                b"dtype": array.dtype.str,
                b"shape": array.shape,
            }

        with suppress(websockets.ConnectionClosed):
            await connection.send(msgpack.packb({}))
            async for message in connection:
                try:
                    reply = self.policy.infer(msgpack.unpackb(message, object_hook=decode_array))
                except Exception:
                    return await connection.send(traceback.format_exc())
                await connection.send(msgpack.packb(reply, default=encode_array))
        return None


def import_file(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


class RecordingPolicy:
    """The example's picker. `faults` maps a 1-based request number to a function to call."""

    def __init__(self):
        self.requests, self.faults = [], {}
        self.picker = import_file(EXAMPLES_DIRECTORY / "totes.py").picker

    def infer(self, request):
        self.requests.append(request)
        self.faults.get(len(self.requests), lambda: None)()
        state = np.resize(request["observation/state"], 10)
        return {"actions": np.vstack([self.picker(state), np.ones((5, 4))])}


@pytest.fixture(params=["mock", pytest.param("real", marks=pytest.mark.slow)])
def remote_policy(request, monkeypatch):
    server_class = MockServer
    if request.param == "real":
        if "ROBOTALLY_OPENPI" not in os.environ:
            pytest.skip("ROBOTALLY_OPENPI does not name a clone of openpi")
        clone = Path(os.environ["ROBOTALLY_OPENPI"])
        monkeypatch.syspath_prepend(clone / "packages/openpi-client/src")
        server_class = import_file(
            clone / "src/openpi/serving/websocket_policy_server.py"
        ).WebsocketPolicyServer
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    policy, loop = RecordingPolicy(), asyncio.new_event_loop()
    server_task = loop.create_task(server_class(policy, host="127.0.0.1", port=port).run())
    loop.run_until_complete(asyncio.sleep(0.2))
    thread = threading.Thread(target=loop.run_until_complete, args=[asyncio.wait([server_task])])
    thread.start()
    policy.address = f"ws://127.0.0.1:{port}"
    yield policy
    loop.call_soon_threadsafe(server_task.cancel)
    thread.join()
    loop.close()


def test_remote_policy_matches_imported_policy_and_records_faults(remote_policy, tmp_path):
    remote_policy.faults = {2: lambda: 1 / 0, 4: lambda: time.sleep(2.5)}
    remote = f'[policies.remote]\nserver = "{remote_policy.address}"\ntimeout_s = 2\n'
    episodes = record_and_read(
        write_totes_study(tmp_path, PICKER_POLICY + remote, episodes=3, items=1)
    )
    assert episodes.table["outcome"].to_list() == ["success"] * 3 + ["error", "error", "success"]
    assert "ZeroDivisionError" in episodes.table["error"][3]
    assert "within 2 s" in episodes.table["error"][4]
    steps = collect_trajectories(episodes)
    np.testing.assert_array_equal(steps[5, "ee"], steps[2, "ee"])
    assert remote_policy.requests[0]["prompt"] == "near"


def test_libero_request_follows_openpi_conventions(remote_policy):
    environment = EnvironmentSpec(kind="libero", cameras=["agentview", "robot0_eye_in_hand"])
    client = OpenpiPolicy(PolicySpec(server=remote_policy.address), environment)
    image = np.zeros((256, 256, 3), np.uint8)
    image[:64, :64] = 255
    angle = 3.3  # greater than pi, about the x axis
    client.load_resources()
    client.start_episode({"instruction": "lift it"})
    actions = client.compute_actions(
        {
            "agentview_image": image,
            "robot0_eye_in_hand_image": 255 - image,
            "robot0_eef_pos": np.array([1.0, 2, 3]),
            "robot0_eef_quat": np.array([np.sin(angle / 2), 0, 0, np.cos(angle / 2)]),
            "robot0_gripper_qpos": np.array([0.04, -0.04]),
            "bowl_pos": np.zeros(3),
        }
    )
    client.release_resources()
    (request,) = remote_policy.requests
    assert actions.shape == (10, 4)
    assert request.pop("prompt") == "lift it"
    assert request.pop("observation/state") == pytest.approx([1, 2, 3, angle, 0, 0, 0.04, -0.04])
    corners = {key: (a.shape, a[0, 0, 0], a[-1, -1, 0]) for key, a in request.items()}
    assert corners == {
        "observation/image": ((224, 224, 3), 0, 255),
        "observation/wrist_image": ((224, 224, 3), 255, 0),
    }


def test_unreachable_server_stops_the_run_and_records_nothing(tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"ws://127.0.0.1:{reserved.getsockname()[1]}"
        with raises_input_error("policy_server_unreachable"):
            record_and_read(write_totes_study(tmp_path, f'[policies]\nremote = "{address}"'))
    assert not list(tmp_path.rglob("*.rtlog"))
