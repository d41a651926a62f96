"""Readers and metrics that another package registers as entry points."""

import importlib
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support.diagnostics import raises_input_error

import robotally
from robotally.core.entry_points import load_entry_points
from robotally.readers.registry import load_readers

EXAMPLE = Path(__file__).parents[2] / "examples/plugin"


@pytest.fixture(scope="module")
def example_site(tmp_path_factory):
    """A directory in which the example's wheel is installed."""
    directory = tmp_path_factory.mktemp("plugin")
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", directory]
    subprocess.run(command, cwd=EXAMPLE, check=True, capture_output=True)
    with zipfile.ZipFile(next(directory.glob("*.whl"))) as wheel:
        wheel.extractall(directory / "site")
    return directory / "site"


@pytest.fixture(autouse=True)
def install_example(example_site, monkeypatch):
    monkeypatch.syspath_prepend(example_site)
    load_entry_points.cache_clear()
    load_readers.cache_clear()
    yield
    load_entry_points.cache_clear()
    load_readers.cache_clear()


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "act").mkdir()
    for number, outcome in enumerate(["pass", "fail"]):
        steps = "".join(f"0 0 {10 * step}\n" for step in range(11 + 10 * number))
        (tmp_path / f"act/{number}.rig").write_text(f"RIG 10 {outcome} stack cups\n{steps}")
    return tmp_path / "act"


def test_example_reader_passes_check_reader(logs):
    reader = importlib.import_module("robotally_rig")
    robotally.check_reader(reader, logs)
    assert reader in load_readers().values()


def test_analysis_uses_registered_reader_and_metric(logs):
    table = robotally.motion(logs, metrics=["path_length", "max_height"]).tables["episodes"]
    assert table["policy", "task", "outcome"].rows() == [
        ("act", "stack cups", "success"),
        ("act", "stack cups", "failure"),
    ]
    for name in ("path_length", "max_height"):
        assert table[name].to_list() == pytest.approx([0.1, 0.2])


@pytest.mark.parametrize(
    ("entry", "code"),
    [("other = missing_module", "broken_entry_point"), ("rig = json", "duplicate_entry_point")],
)
def test_invalid_entry_point_is_refused(logs, tmp_path, monkeypatch, entry, code):
    metadata = tmp_path / "site/other-1.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: other\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text(f"[robotally.readers]\n{entry}\n")
    monkeypatch.syspath_prepend(metadata.parent)
    with raises_input_error(code):
        robotally.read(logs)
