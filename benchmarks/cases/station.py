"""The latency of a tap, and the time to read a long study."""

import http.client
import json
import random
import re
import secrets
import shutil
import sqlite3
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Case, build_cli_command, build_python_command, ensure_input

TAP_COUNT = 2000


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    run_count = 10_000 if large else 100
    study_directory = ensure_input(
        directory / f"station-{run_count}", lambda path: write_study(path, run_count)
    )
    working_copy = directory / "station-working_copy"

    def copy_study() -> None:
        shutil.rmtree(working_copy, ignore_errors=True)
        shutil.copytree(study_directory, working_copy)

    def build_command(function: str) -> list[str | Path]:
        return [
            *build_python_command(
                f"import sys, {__name__} as s; print(s.{function}(sys.argv[1]))", working_copy
            )
        ]

    yield Case(
        f"99th percentile of a tap, {run_count:,} runs stored",
        {
            "over HTTP": build_command("measure_tap_latency"),
            "one SQLite commit alone": build_command("measure_commit_latency"),
        },
        prepare=copy_study,
        self_timed=True,
    )
    read_rows = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('SELECT * FROM log').fetchall()"
    )
    yield Case(
        f"throughput on a station of {run_count:,} runs",
        {
            "command": build_cli_command("throughput", study_directory, "--json"),
            "imports and the log's rows": build_python_command(
                f"import numpy, polars, scipy.special; {read_rows}",
                study_directory / "station.sqlite",
            ),
        },
    )


def write_study(path: Path, run_count: int) -> None:
    """Write a study whose two policies tie in every block, so that it needs more runs."""
    from msgspec.structs import replace

    from robotally.station import requests
    from robotally.station.planning import build_plan
    from robotally.station.study import Study
    from robotally.storage.station.log_writer import create_log

    plan = build_plan(policies=["a", "b"], tasks=["t1", "t2", "t3", "t4"], budget=100_000)
    rng, now = random.Random(0), time.time() - 100 * run_count
    path.mkdir()
    create_log(path, replace(plan, seed="benchmark", rehearsal=True), now)
    study = Study(path, lambda: now)
    study.log.connection.execute("PRAGMA synchronous = OFF")

    def send_request(request: type[requests.Request], **fields: object) -> None:
        study.submit_request(request(id=f"{rng.getrandbits(96):024x}", run=code, **fields))

    for number in range(run_count):
        code, moved = study.next_run.code, 5 + number // 2 % 4
        send_request(requests.StartRequest)
        for _ in range(moved):
            now += rng.uniform(1, 5)
            send_request(requests.TapRequest, kind="place")
        send_request(requests.EndRequest, cause="finish")
        send_request(
            requests.ConfirmRequest,
            items_moved=moved,
            outcome="success" if moved == 8 else "failure",
        )
    study.record_unblinding("")
    study.close()


def measure_tap_latency(directory: str) -> float:
    """Return the 99th percentile of a tap's round trip to the real server, in seconds."""
    command = build_cli_command("station", "serve", directory, "--port", "0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            connection = http.client.HTTPConnection(
                re.search("//(.+)/", server.stdout.readline())[1]
            )

            def send_request(**request: object) -> dict:
                body = json.dumps({"id": secrets.token_hex(12), "run": code, **request})
                connection.request(
                    "POST", "/api/requests", body, {"Content-Type": "application/json"}
                )
                return json.load(connection.getresponse())["run"]

            connection.request("GET", "/api/state")
            code, times = json.load(connection.getresponse())["run"]["code"], []
            while len(times) < TAP_COUNT:
                send_request(action="start")
                for _ in range(8):
                    start_time = time.perf_counter()
                    send_request(action="tap", kind="place")
                    times.append(time.perf_counter() - start_time)
                send_request(action="end", cause="finish")
                code = send_request(action="confirm", items_moved=8, outcome="success")["code"]
        finally:
            server.terminate()
    return statistics.quantiles(times, n=100)[-1]


def measure_commit_latency(directory: str) -> float:
    """Return the 99th percentile of one durable SQLite commit, in seconds."""
    connection = sqlite3.connect(Path(directory, "station.sqlite"), isolation_level=None)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
    times = []
    for _ in range(TAP_COUNT):
        start_time = time.perf_counter()
        connection.execute("INSERT INTO log VALUES (NULL, 0, ?, '')", [secrets.token_hex(12)])
        times.append(time.perf_counter() - start_time)
    return statistics.quantiles(times, n=100)[-1]
