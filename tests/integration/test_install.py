"""Each distribution installs outside the checkout, and the demo runs there."""

import subprocess
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "extras"), [("wheel", "[all]"), ("sdist", ""), ("git", ""), ("git", "[all]")]
)
def test_installed_package_includes_client_and_runs_demo(tmp_path, source, extras):
    def run_program(name, *arguments):
        command = [tmp_path / "environment" / "bin" / name, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    venv.create(tmp_path / "environment", with_pip=True)
    url = f"git+file://localhost{ROOT}"
    if source != "git":
        run_program("pip", "install", "build")
        run_program("python", "-m", "build", f"--{source}", "--outdir", "dist", ROOT)
        url = next((tmp_path / "dist").iterdir()).as_uri()
    run_program("pip", "install", f"robotally{extras} @ {url}")

    installed_files = run_program("pip", "show", "--files", "robotally").split()
    assert {"robotally_client/py.typed", "robotally_client/recording/recorder.py"} <= {
        *installed_files
    }
    assert "robotally-client" not in run_program("pip", "list").replace("_", "-")
    run_program("python", "-c", "import robotally; robotally.Recorder('runs').episode().finish(1)")
    assert "report.html" in run_program("robotally", "demo")
    assert (tmp_path / "robotally-demo" / "report.html").is_file()
