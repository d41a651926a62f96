import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.libraries import NO_BUILD_REASON

SAMPLES_DIRECTORY = Path(__file__).parents[2] / "shared" / "data"

pytest_plugins = ["support.report_fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow, optional tests")


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not item.config.getoption("--slow"):
        pytest.skip("slow and optional: pass --slow")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    return report if item.get_closest_marker("slow") else _fail_skip_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


def _fail_skip_in_ci(report):
    if os.environ.get("CI") and report.skipped and NO_BUILD_REASON not in str(report.longrepr):
        report.outcome = "failed"
        report.longrepr = f"In CI a skipped test is a failure: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def samples():
    """Real third-party files, which are kept outside the repository."""
    if not SAMPLES_DIRECTORY.is_dir():
        pytest.skip("the directory of real sample files is not beside this clone")
    return SAMPLES_DIRECTORY


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a process of its own; `.json` is its parsed output."""

    def run_command(*arguments, status=0, **options):
        command = [sys.executable, "-m", "robotally", *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in process.stderr, process.stderr
        assert process.returncode == status, process.stdout + process.stderr
        if "--json" in command and status != 2:
            process.json = json.loads(process.stdout, parse_constant=pytest.fail)
        return process

    return run_command


@pytest.fixture
def child_processes(monkeypatch):
    """Make `map_in_processes` use two processes for any input. Return the started processes."""
    from robotally.core.parallel import processes, threads

    started = []

    class TrackedChild(processes.ChildProcess):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)

    monkeypatch.setattr(processes, "ChildProcess", TrackedChild)
    monkeypatch.setattr(processes, "_MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr(processes, "_CHUNK_SECONDS", 1e-6)
    for module in (processes, threads):
        monkeypatch.setattr(module, "get_core_count", lambda: 2)
    return started


@pytest.fixture(scope="module")
def browser():
    """Chromium, without its background traffic."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    arguments = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=arguments)
