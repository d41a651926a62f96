"""The `robotally` command."""

import atexit
import gc
import importlib
import io
import os
import sys
import traceback
from typing import NoReturn

import click

from robotally._version import __version__
from robotally.cli.syntax import FlagSyntax
from robotally.core.errors import InputError
from robotally.core.options import set_option_syntax

# Each is the `command` of the module of that name, in the order that --help lists them.
COMMAND_NAMES = (
    "demo",
    "check",
    "success",
    "throughput",
    "items",
    "motion",
    "robustness",
    "diagnose",
    "compare",
    "trend",
    "capacity",
    "plan",
    "report",
    "explore",
    "convert",
    "run",
    "plugin",
    "station",
)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMAND_NAMES:
            return None
        command: click.Command = importlib.import_module(f"robotally.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Click would exit with 1, which means a failed gate.
            _discard_output()
            ctx.exit(141)


def _discard_output() -> None:
    """Redirect stdout to the null device, so that the flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group("robotally", cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="robotally", message="%(prog)s %(version)s")
def command_group() -> None:
    """What a success rate hides: how much work a robot policy gets done, how it moves, and
    whether a difference is real. Start with `robotally demo`."""


def main() -> None:
    """Exit with 0 for a result, 1 for a failed gate, 2 for bad input, 3 for an internal error."""
    # Idle BLAS threads would otherwise spin for a tenth of a second after NumPy and SciPy load.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "10")
    # Imports create many objects and no garbage; collecting takes a tenth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    set_option_syntax(FlagSyntax())
    try:
        sys.exit(command_group.main(prog_name="robotally", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
    except (InputError, OSError) as error:
        _exit_with_error(str(error), 2)
    except MemoryError:
        _exit_with_error("There is not enough memory. Narrow the input with --where.", 2)
    except Exception as error:
        # Python's own status for a crash is 1, which a pipeline would take for a failed gate.
        if os.environ.get("ROBOTALLY_TRACEBACK"):
            traceback.print_exc()
        cause = f"{type(error).__name__}: {str(error)[:300]}"
        _exit_with_error(f"Internal error ({cause}). Set ROBOTALLY_TRACEBACK=1 for a traceback.", 3)


def _exit_with_error(message: str, status: int) -> NoReturn:
    from robotally.core.text import escape_control_characters

    click.echo(f"Error: {escape_control_characters(message)}", err=True)
    _discard_output()
    sys.exit(status)
