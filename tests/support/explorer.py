"""Inputs and servers for the explorer's tests."""

import re
import subprocess
import sys
from contextlib import contextmanager

import av
import numpy as np
from fastapi.testclient import TestClient

from robotally.explorer.app import create_app
from robotally.explorer.explore import load_catalog
from robotally.web.access import AccessRules


def create_client(*inputs, host="127.0.0.1", **options):
    """Return an in-process client of the explorer of `inputs`."""
    app = create_app(load_catalog(*inputs, **options), AccessRules(host, "token"))
    return TestClient(app, base_url=f"http://{host}:8751")


def post_labels(client, episode_id, **labels):
    instance = client.get(f"/api/episodes/{episode_id}").json()["instance"]
    return client.post(f"/api/episodes/{episode_id}/labels", json={"instance": instance, **labels})


@contextmanager
def start_server(*arguments, cwd):
    """Yield the process and the URL of `robotally explore`, and kill it afterwards."""
    command = [sys.executable, "-m", "robotally", "explore", "--port", "0", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        try:
            yield process, re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.kill()


def write_video(path, brightness_by_frame, frame_rate=20):
    """Write an MP4 file of uniformly grey frames."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", frame_rate, height=48, width=64, pix_fmt="yuv420p")
        for brightness in brightness_by_frame:
            image = np.full((48, 64, 3), brightness, np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode(None))
