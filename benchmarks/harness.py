"""Time whole processes side by side.

Each module in `benchmarks/cases` has `iter_cases(directory, large) -> Iterator[Case]`. It writes
its seeded inputs under `directory` through `ensure_input`, which keeps them between runs.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Case:
    """Commands that do the same job. The first is the one that the others are divided by.

    With `self_timed`, a command's last line of output is its own figure in seconds, for work
    too short or too deep inside a process to be timed from outside.
    """

    name: str
    commands: Mapping[str, Command]
    prepare: Callable[[], object] = lambda: None  # runs, untimed, before each command
    self_timed: bool = False
    repeats: int | None = None  # for work too long to repeat


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def build_cli_command(*arguments: str | Path) -> Command:
    """robotally's command."""
    return [sys.executable, "-m", "robotally", *arguments]


def build_python_command(code: str, *arguments: str | Path) -> Command:
    """A few lines of Python, such as a call of the API."""
    return [sys.executable, "-c", code, *arguments]


def build_script_command(
    script: str, *arguments: str | Path, interpreter: Path | None = None
) -> Command:
    """A script in `benchmarks/baselines`."""
    return [interpreter or sys.executable, Path(__file__).parent / "baselines" / script, *arguments]


def ensure_input(path: Path, write: Callable[[Path], object]) -> Path:
    """`path`, a file or directory, written by `write` unless an earlier run finished it."""
    marker_file = path.with_name(f".{path.name}.done")
    if not marker_file.exists():
        shutil.rmtree(path, ignore_errors=True)
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path)
        marker_file.touch()
    return path


def install_peer(directory: Path, requirement: str) -> Path:
    """The `bin` directory of an environment that holds only this package."""

    def install_requirement(path: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", path], check=True)
        subprocess.run([path / "bin" / "pip", "install", "-q", requirement], check=True)

    return ensure_input(directory / "peers" / requirement, install_requirement) / "bin"


def measure_case(case: Case, repeats: int) -> dict[str, Timing]:
    """Medians over rounds in which the commands alternate, so that drift affects all equally."""
    rounds = [
        {label: _time_command(case, command) for label, command in case.commands.items()}
        for _ in range(case.repeats or repeats)
    ]
    return {
        label: Timing(
            *map(statistics.median, zip(*(timings[label] for timings in rounds), strict=True))
        )
        for label in case.commands
    }


def _time_command(case: Case, command: Command) -> list[float]:
    case.prepare()
    # A child inherits its parent's peak memory, so a small process of its own starts each one.
    launcher = [sys.executable, __file__, str(int(case.self_timed)), *map(str, command)]
    # Users have compiled bytecode.
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    process = subprocess.run(launcher, check=True, stdout=subprocess.PIPE, env=environment)
    return json.loads(process.stdout)


def _launch_command(self_timed: bool, command: list[str]) -> None:
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read().decode()}")
        if self_timed:
            seconds = float(output.read().split()[-1])
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    print(json.dumps([seconds, usage.ru_utime + usage.ru_stime, megabytes]))


if __name__ == "__main__":
    _launch_command(sys.argv[1] == "1", sys.argv[2:])
