"""The client installs and works alone, on the oldest supported Python and on NumPy 1."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import robotally

CLIENT_DIRECTORY = Path(__file__).parents[2] / "client"
MAX_ENVIRONMENT_BYTES = 120_000_000

RECORD_SCRIPT = """
import sys
import numpy as np
from robotally_client import Recorder

assert sys.version_info[:2] == (3, 10) and np.__version__.startswith("1.26.")
for _ in range(2):  # the second recorder resumes
    with Recorder("recording", policy="p", rate=20, units={"ee": "cm"}) as recorder:
        if not recorder.has(0):
            with recorder.episode(0, items_total=1) as episode:
                for step in range(41):
                    episode.step(ee=np.array([100 * (step / 20) ** 3, 0, 0]), initial=step == 0)
                episode.event("place")
                episode.finish(np.True_)
"""
IMPORT_SCRIPT = """
import importlib, json, pkgutil
import robotally_client

requirements = {}
for module in pkgutil.walk_packages(robotally_client.__path__, "robotally_client."):
    try:
        importlib.import_module(module.name)
        requirements[module.name] = None
    except robotally_client.InputError as error:
        requirements[module.name] = error.values["requirement"]
assert callable(robotally_client.runs)
print(json.dumps([robotally_client.__version__, requirements]))
"""


def find_python_310():
    if path := os.environ.get("ROBOTALLY_TEST_PYTHON_310"):
        return path
    path = shutil.which("python3.10")
    # A version manager's shim can be on PATH and still fail.
    if not path or subprocess.run([path, "--version"], capture_output=True).returncode:
        pytest.skip("Python 3.10 was not found: set ROBOTALLY_TEST_PYTHON_310")
    return path


def test_client_works_alone_on_python_310_with_numpy_1(tmp_path):
    def run_python(python, *arguments):
        command = [python, "-I", *arguments]  # isolated mode ignores PYTHONPATH
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    environment = tmp_path / "environment"
    python = environment / "bin" / "python"
    run_python(find_python_310(), "-m", "venv", environment)
    run_python(python, "-m", "pip", "install", "--quiet", CLIENT_DIRECTORY, "numpy==1.26.*")
    assert sum(path.lstat().st_size for path in environment.rglob("*")) < MAX_ENVIRONMENT_BYTES

    run_python(python, "-c", RECORD_SCRIPT)
    episodes = robotally.read(tmp_path / "recording")
    assert episodes.table.select("outcome", "steps", "items_moved").rows() == [("success", 40, 1)]
    assert robotally.motion(episodes)["episodes"]["jerk_mean"][0] == pytest.approx(6)

    version, requirements = json.loads(run_python(python, "-c", IMPORT_SCRIPT))
    assert version == robotally.__version__
    assert requirements["robotally_client.recording.wrappers"] == "robotally-client[sim]"
    assert requirements["robotally_client.rollout.worker"] is None
