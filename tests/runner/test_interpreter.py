"""A study's `python` key runs the workers in another Python environment."""

import os
import shutil
import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path

import msgspec
import pytest
from support.diagnostics import raises_input_error
from support.studies import CUSTOM_POLICY, assert_same_episodes, record_and_read, write_totes_study

from robotally.runner.interpreter import find_interpreter
from robotally_client.rollout import PROTOCOL_VERSION

CLIENT_DIRECTORY = Path(__file__).parents[2] / "client"

METAWORLD_STUDY = """
episodes = 2
[environment]
kind = "metaworld"
tasks = ["pick-place-v3", "drawer-open-v3"]
[policies]
expert = "robotally.runner.experts:MetaWorldExpert"
[conditions]
layout = { object_layout = 0.03 }
combined = { robot_state = 0.03, sensor_noise = 0.002, latency_ms = 10 }
"""
# Every worker's environment imports this module at start-up.
SITECUSTOMIZE = """
import importlib.util, pathlib, sys
import numpy
visible = [name for name in ("robotally", "polars") if importlib.util.find_spec(name)]
pathlib.Path(__file__).with_name("observed").write_text(
    repr([sys.version_info[:2], numpy.__version__[0], visible])
)
"""


def find_python_312():
    if path := os.environ.get("ROBOTALLY_TEST_PYTHON_312"):
        return path
    path = shutil.which("python3.12")
    # A version manager's shim can be on PATH and still fail.
    if not path or subprocess.run([path, "--version"], capture_output=True).returncode:
        pytest.skip("Python 3.12 was not found: set ROBOTALLY_TEST_PYTHON_312")
    return path


def test_metaworld_under_python_312_and_numpy_1_gives_the_same_episodes(tmp_path, monkeypatch):
    subprocess.run([find_python_312(), "-m", "venv", tmp_path / "simulator"], check=True)
    pip_install = [tmp_path / "simulator/bin/python", "-Im", "pip", "install", "-q", "--no-compile"]
    # Trajectories depend on MuJoCo's version, so override the one that MetaWorld pins for 3.12.
    mujoco, gymnasium, metaworld = (
        f"{n}=={version(n)}" for n in ("mujoco", "gymnasium", "metaworld")
    )
    libraries = [mujoco, gymnasium, "imageio", "numpy==1.26.*", "scipy==1.13.*"]
    subprocess.run([*pip_install, CLIENT_DIRECTORY, *libraries], check=True)
    subprocess.run([*pip_install, "--no-deps", metaworld], check=True)
    study = tmp_path / "study.toml"
    study.write_text(METAWORLD_STUDY)
    expected = record_and_read(study, "reference")

    user_directory = tmp_path / "user-modules"
    user_directory.mkdir()
    (user_directory / "sitecustomize.py").write_text(SITECUSTOMIZE)
    site_packages = Path(msgspec.__file__).parents[1]
    monkeypatch.setenv("PYTHONPATH", f"{site_packages}{os.pathsep}{user_directory}")
    study.write_text(f'python = "simulator/bin/python"{METAWORLD_STUDY}')
    episodes = record_and_read(study)

    assert (user_directory / "observed").read_text() == "[(3, 12), '1', []]"
    assert episodes.table.filter(condition="baseline")["outcome"].to_list() == ["success"] * 4
    assert_same_episodes(episodes, expected)


@pytest.fixture
def empty_environment(tmp_path):
    """The site-packages directory of an environment at tmp_path/venv that has no packages."""
    venv.create(tmp_path / "venv", symlinks=True)
    return next((tmp_path / "venv").glob("lib/*/site-packages"))


@pytest.mark.parametrize("python", ["no-such-python", "./python", "venv", "./venv", "~/no/python"])
def test_missing_interpreter_is_rejected(tmp_path, empty_environment, python):
    study = write_totes_study(tmp_path, python=python)
    with raises_input_error("interpreter_not_found") as error:
        record_and_read(study)
    assert (error.value.file, error.value.values) == (study, {"python": python})
    assert not (tmp_path / "runs").exists()


def test_invalid_executable_is_rejected(tmp_path):
    (tmp_path / "python").write_text("#!/no/such/interpreter\n")
    (tmp_path / "python").chmod(0o755)
    with raises_input_error("interpreter_failed"):
        find_interpreter("./python", tmp_path)


def test_environment_without_client_is_rejected(tmp_path, empty_environment):
    with raises_input_error("client_not_installed"):
        find_interpreter("venv/bin/python", tmp_path)


def test_client_without_its_dependencies_is_rejected(tmp_path, empty_environment):
    (empty_environment / "client.pth").write_text(str(CLIENT_DIRECTORY / "src"))
    with raises_input_error("client_not_installed") as error:
        find_interpreter("venv/bin/python", tmp_path)
    assert "ModuleNotFoundError" in error.value.cause


def test_client_with_another_protocol_is_rejected(tmp_path, empty_environment):
    (empty_environment / "robotally_client").mkdir()
    module = empty_environment / "robotally_client" / "rollout.py"
    module.write_text(f"PROTOCOL_VERSION = {PROTOCOL_VERSION + 1}")
    with raises_input_error("incompatible_client") as error:
        find_interpreter("venv/bin/python", tmp_path)
    assert error.value.values["version"] == str(PROTOCOL_VERSION + 1)


def test_launcher_script_on_path_can_print_and_fork(tmp_path, monkeypatch):
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nprintf "banner"\n"{sys.executable}" "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    study = write_totes_study(
        tmp_path / "study",
        f'{CUSTOM_POLICY}timeout_s = 0.5\n[policies.picker]\nimport = "totes:picker"',
        episodes=1,
        code="def Custom(observation): time.sleep(600)",
        python="launcher",
    )
    assert record_and_read(study).table["outcome"].to_list() == ["error", "success"]
