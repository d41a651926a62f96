"""The explorer's start-up beside `diagnose`, and the latency of its requests."""

import http.client
import random
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Case, build_cli_command, build_python_command, ensure_input

REQUEST_COUNT = 40
PATH_TEMPLATES = {
    "an episode": "episodes/{episode}?sort=metric:jerk_mean",
    "its baseline band": "episodes/{episode}/band",
    "a sorted filter": "episodes?is.policy=policy+0&min.duration_s={seconds}&sort=metric:jerk_mean",
    "a search": "episodes?search=number+{seconds}&sort=episode",
}


def iter_cases(directory: Path, large: bool) -> Iterator[Case]:
    from benchmarks.cases.core import generate_steps

    # The inputs have the names that `core` gives them, so they are made once.
    count = 49_000 if large else 500
    study = generate_steps(count) if large else generate_steps(count, suites=1, policies=1, tasks=5)
    path = ensure_input(directory / "core" / f"{count:,} episodes.parquet", study.sink_parquet)
    prefix = f"import sys, {__name__} as case; "
    yield Case(
        f"explore, {count:,} episodes",
        {
            "diagnose": build_cli_command("diagnose", path),
            "until the first list": build_python_command(
                f"{prefix}case.load_list(sys.argv[1])", path
            ),
        },
    )
    script = f"{prefix}print(case.measure_latency(*sys.argv[1:]))"
    yield Case(
        f"95th percentile of an explorer request, {count:,} episodes",
        {
            label: build_python_command(script, path, template, str(count))
            for label, template in PATH_TEMPLATES.items()
        },
        self_timed=True,
        repeats=1,
    )


def load_list(path: str) -> None:
    """Start the server, and request what the first page needs."""
    with _connect_to_explorer(path) as connection:
        for name in ("summary", "episodes"):
            _time_request(connection, name)


def measure_latency(path: str, template: str, episode_count: str) -> float:
    """Return the 95th percentile of the round trip for random values in `template`, in seconds."""
    rng = random.Random(0)
    names = [
        template.format(episode=rng.randrange(int(episode_count)), seconds=rng.randrange(10))
        for _ in range(REQUEST_COUNT)
    ]
    with _connect_to_explorer(path) as connection:
        return statistics.quantiles([_time_request(connection, n) for n in names], n=20)[-1]


@contextmanager
def _connect_to_explorer(path: str) -> Iterator[http.client.HTTPConnection]:
    command = build_cli_command("explore", path, "--port", "0")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield http.client.HTTPConnection(re.search("//(.+)/", server.stdout.readline())[1])
        finally:
            server.terminate()


def _time_request(connection: http.client.HTTPConnection, name: str) -> float:
    start_time = time.perf_counter()
    connection.request("GET", f"/api/{name}")
    response = connection.getresponse()
    content = response.read()
    if response.status != 200:
        raise RuntimeError(f"{name} gave status {response.status}: {content!r}")
    return time.perf_counter() - start_time
