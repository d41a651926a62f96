"""Create a virtual environment on first use, then run a command in it. Needs only Python and pip.

python3 scripts/dev.py demo             or any other robotally command
python3 scripts/dev.py test [PYTEST ARGUMENTS]
python3 scripts/dev.py lint
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv" / "{}.{}".format(*sys.version_info)
BIN_DIRECTORY = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
LINTERS = [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]]


def run_program(program: str, *arguments: str, working_directory: Path | None = None) -> None:
    """Run a program of the environment, and exit with its status if it fails."""
    if status := subprocess.call([BIN_DIRECTORY / program, *arguments], cwd=working_directory):
        sys.exit(status)


def install_project(extras: str) -> None:
    """Install the project, unless `extras` were installed from this pyproject.toml."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + extras.encode()).hexdigest()
    marker_file = ENVIRONMENT / f"installed-{digest[:12]}"
    if not marker_file.exists():
        print(f"Installing robotally{extras} into {ENVIRONMENT}", file=sys.stderr)
        venv.create(ENVIRONMENT, with_pip=True)
        arguments = ["install", "--quiet", "--editable", f".{extras}"]
        run_program("python", "-m", "pip", *arguments, working_directory=ROOT)
        marker_file.touch()


def main(command: str = "--help", *arguments: str) -> None:
    if command == "test":
        install_project("[test,lint]")
        # Many tests start the command, which would otherwise compile its modules each time.
        run_program("python", "-m", "compileall", "-q", "src", "client/src", working_directory=ROOT)
        parallelism = ["--numprocesses=auto", "--maxprocesses=4"]
        run_program("pytest", *parallelism, *arguments, working_directory=ROOT)
    elif command == "lint":
        install_project("[test,lint]")
        for linter in LINTERS:
            run_program(*linter, working_directory=ROOT)
    else:
        install_project("")
        run_program("robotally", command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
