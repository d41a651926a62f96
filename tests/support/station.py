"""Drive a station, either in this process with a fake clock or as a real server."""

import re
import secrets
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import msgspec
import psutil
import pytest
from msgspec.structs import replace

from robotally.station.planning import build_plan, save_plan
from robotally.station.requests import OperatorRequest, RobotRequest
from robotally.station.study import Study
from robotally.station.validation import compute_deadline

# These names cannot occur in a response by coincidence.
POLICIES = ("zebra", "quokka")
BLINDED_NAMES = (*POLICIES, "finland", "notebook")


class FakeClock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now


def build_test_plan(seed="seed", **options):
    defaults = {
        "policies": ["zebra=finland", "quokka=notebook"],
        "tasks": ["Towels", "Spoons"],
        "items": 3,
        "factors": ["tote_side=left,right"],
        "budget": 40,
    }
    return replace(build_plan(**defaults | options), seed=seed)


class StudyDriver:
    """A study with a fake clock, and the actions of an operator."""

    def __init__(self, directory, **options):
        if not (directory / "station.sqlite").exists():
            save_plan(directory, build_test_plan(**options))
        self.directory, self.clock = directory, FakeClock()
        self.open_study()

    def open_study(self):
        self.study = Study(self.directory, self.clock)
        self.study.log.connection.execute("PRAGMA synchronous = OFF")
        self.study.refresh_state()

    def reopen_study(self):
        self.study.close()
        self.open_study()

    def advance_clock(self, seconds):
        """Let `seconds` pass on a running server, which sees a timer expire on time."""
        end = self.clock.now + seconds
        if run := self.study.active_run:
            deadline = run.started_at + compute_deadline(self.study.plan, run) / self.study.speed
            self.clock.now = min(end, deadline + 0.001)
            self.study.refresh_state()
        self.clock.now = end
        self.study.refresh_state()

    def send_request(self, action, run=None, **fields):
        run = run or (self.study.open_run or self.study.next_run).code
        body = {"id": secrets.token_hex(8), "action": action, "run": run, **fields}
        self.study.submit_request(msgspec.convert(body, OperatorRequest | RobotRequest))
        return body["id"]

    def start_run(self):
        self.send_request("start")
        return self.study.open_run

    def complete_run(self, moved=None, seconds_per_tap=2.0):
        """Start, tap and confirm one run. Each argument may be a function of the run."""
        run = self.start_run()
        moved, seconds_per_tap = (
            value(run) if callable(value) else value for value in (moved, seconds_per_tap)
        )
        moved = run.task.items if moved is None else moved
        for _ in range(moved):
            self.advance_clock(seconds_per_tap)
            self.send_request("tap", kind="place")
        if moved == run.task.items:
            self.send_request("end", cause="finish")
        else:
            self.advance_clock(10_000)
        outcome = "success" if moved == run.task.items else "timeout"
        self.send_request("confirm", items_moved=moved, outcome=outcome)
        return run


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "study"


@pytest.fixture
def create_driver(tmp_path):
    drivers = []

    def create_instance(**options):
        drivers.append(StudyDriver(tmp_path / f"study{'+' * len(drivers)}", **options))
        return drivers[-1]

    yield create_instance
    for instance in drivers:
        instance.study.close()


@pytest.fixture
def driver(create_driver):
    return create_driver()


def wait_until(condition, timeout_s=30):
    """Return the first truthy value of `condition()`."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def build_commands(start="pass", stop="pass"):
    """Return commands that execute this Python code, with the policy and the run as arguments."""
    return {
        name: [f"'{sys.executable}' -S -c \"{code}\" {{policy}} {{run}}"]
        for name, code in {"start": start, "stop": stop}.items()
    }


class PolicyScript:
    """A start script whose policy is a child process that appends its pid to a file.

    `launch` is a line of shell in which POLICY stands for the policy's command.
    """

    def __init__(self, directory, launch="POLICY", setup="pass"):
        self._pid_file = directory / "policy-pids"
        self._pid_file.touch()
        policy = directory / "policy.py"
        policy.write_text(
            f"import os, signal, time\n{setup}\n"
            f"print(os.getpid(), file=open({str(self._pid_file)!r}, 'a'), flush=True)\n"
            "time.sleep(300)\n"
        )
        self._policy_path = str(policy)
        script = directory / "start.sh"
        script.write_text(f"{launch.replace('POLICY', f'{sys.executable} -S {policy}')}\ntrue\n")
        self.commands = {"start": [f"sh {script} {{policy}}"], "stop": ["true"]}

    def find_live_policies(self):
        processes = []
        for pid in self._pid_file.read_text().split():
            with suppress(psutil.NoSuchProcess):
                if self._policy_path in (process := psutil.Process(int(pid))).cmdline():
                    processes.append(process)
        return processes

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.find_live_policies():
            process.kill()


class ServerProcess:
    """`robotally station serve`, on loopback."""

    def __init__(self, directory, *options, port=0):
        command = [sys.executable, "-m", "robotally", "station", "serve", directory, "--port", port]
        self.process = subprocess.Popen(
            [*map(str, command), *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.output = ""
        while "Ctrl-C" not in self.output:
            line = self.process.stdout.readline()
            assert line, self.output
            self.output += line
        self.link, self.url, port = re.search(r"((http://[\d.]+:(\d+))\S+)", self.output).groups()
        self.port = int(port)
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=20, verify=False)

    def get_state(self):
        return self.http.get("/api/state").json()

    def send_request(self, action, run, **fields):
        body = {"id": secrets.token_hex(8), "action": action, "run": run, **fields}
        return self.http.post("/api/requests", json=body)

    def start_run(self):
        wait_until(lambda: self.get_state()["robot"]["ready"])
        code = self.get_state()["run"]["code"]
        assert self.send_request("start", code).status_code == 200
        return code

    def stop_process(self, kill=False):
        if self.process.returncode is None:
            self.process.kill() if kill else self.process.terminate()
            self.output += self.process.communicate(timeout=30)[0]
        self.http.close()
        assert "Traceback" not in self.output, self.output

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.stop_process()
