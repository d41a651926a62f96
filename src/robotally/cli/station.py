"""The `station` command group."""

import secrets
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from robotally.cli.output import show_result
from robotally.core.errors import InputError, import_extra
from robotally.core.text import escape_control_characters

if TYPE_CHECKING:
    from robotally.station.study import Study

_directory_argument = click.argument(
    "directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path)
)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_reason_option = click.option("--reason", required=True, help="Why. The report lists it.")


@click.group("station")
def command() -> None:
    """Run a blind study on a real robot, from a laptop or a phone.

    To try it without one: robotally station serve practice --rehearse
    """


@command.command("new")
@_directory_argument
@click.option(
    "--policy",
    "policies",
    multiple=True,
    required=True,
    metavar="NAME[=SERVING]",
    help="A policy, and where its inference runs. Repeat it for each.",
)
@click.option(
    "--task",
    "--object",
    "tasks",
    multiple=True,
    required=True,
    metavar="NAME[=ITEMS]",
    help="An object class. Repeat it for each.",
)
@click.option("--items", type=int, help="Items loaded per run.  [default: 8, or 1 with a rubric]")
@click.option(
    "--stage",
    "stages",
    multiple=True,
    metavar="NAME",
    help="A stage of a rubric, in place of item counts. Repeat it for each, in order.",
)
@click.option(
    "--max-score",
    default=0,
    metavar="N",
    help="Score each run from 0 to N, in place of item counts.",
)
@click.option(
    "--failure-mode",
    "failure_modes",
    multiple=True,
    metavar="NAME",
    help="A tag for failed runs. Repeat it for each.",
)
@click.option(
    "--factor",
    "factors",
    multiple=True,
    metavar="NAME=LEVEL,LEVEL",
    help="Something to vary between blocks: tote_side=left,right.",
)
@click.option(
    "--protocol",
    type=click.Choice(["v1.0", "per-item"]),
    default="v1.0",
    show_default=True,
    help="The timer: 30 s x items, or 120 s from each placement to the next.",
)
@click.option("--seconds-per-item", type=float, help="In place of the protocol's 30 or 120.")
@click.option(
    "--score",
    type=click.Choice(
        [
            "completion",
            "success",
            "uph",
            "time_to_success",
            "score",
            "uph_wins",
            "time_to_success_wins",
        ]
    ),
    help="What decides between policies.  [default: completion, or score with a rubric]",
)
@click.option(
    "--budget",
    default=100,
    show_default=True,
    help="Maximum number of blocks; each has one run per policy.",
)
@click.option("--alpha", default=0.05, show_default=True, help="Probability of a false winner.")
@click.option(
    "--eliminate/--all-pairs",
    default=True,
    show_default=True,
    help="With three or more policies: find the best, or get a verdict on every pair.",
)
@click.option(
    "--start",
    multiple=True,
    metavar="[POLICY=]COMMAND",
    help="Starts the robot; may contain {policy}, {run}, {task} and {items}. No shell is used. "
    "Without it, a Python client drives the robot.",
)
@click.option("--stop", multiple=True, metavar="[POLICY=]COMMAND", help="Stops the robot.")
def plan_study(directory: Path, **options: Any) -> None:
    """Plan a study. Run it again to change the plan, until the first run starts."""
    from robotally.station.planning import build_plan, save_plan
    from robotally.station.status import format_plan

    plan = save_plan(directory, build_plan(**options))
    for line in format_plan(plan):
        click.echo(escape_control_characters(line))
    serve_command = _format_serve_command(directory)
    _print_next_steps([f"{serve_command} --rehearse", serve_command])


@command.command("serve")
@_directory_argument
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="This computer's address on the phone's network. A token is then needed.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8750,
    show_default=True,
    help="0 selects a free port.",
)
@click.option(
    "--rehearse", is_flag=True, help="Practise on a simulated robot. DIR may be a new directory."
)
def serve_console(directory: Path, host: str, port: int, rehearse: bool) -> None:
    """Start the operator's console, or resume it."""
    for module in ("fastapi", "psutil", "segno", "uvicorn"):
        import_extra(module, "station")
    from robotally.station.rehearsal import prepare_rehearsal
    from robotally.station.server import serve_station

    serve_station(prepare_rehearsal(directory) if rehearse else directory, host, port, click.echo)


@command.command("status")
@_directory_argument
@_json_option
def show_status(directory: Path, as_json: bool) -> None:
    """Show the study's progress, and whether it needs more runs."""
    from robotally.station.study import open_study

    with open_study(directory) as study:
        _print_status(study, as_json)


@command.command("unblind")
@_directory_argument
@click.option("--reason", default="", help="Why. Required if the study is not complete.")
@_json_option
def unblind_study(directory: Path, reason: str, as_json: bool) -> None:
    """Reveal which policy each run used. This is logged, and cannot be undone."""
    from robotally.station.study import open_study

    with open_study(directory) as study:
        is_early = study.phase != "done" and study.history.is_blind
        if is_early and not reason.strip() and sys.stdin.isatty():
            click.confirm("The study is not complete. Unblind it anyway?", abort=True, err=True)
            reason = click.prompt("Reason, which the report lists", err=True)
        if is_early and not reason.strip():
            cause = "The study is not complete, and unblinding cannot be undone."
            remedy = "To unblind it anyway, give --reason."
            raise InputError(cause, remedy, directory, code="missing_reason")
        study.record_unblinding(reason.strip())
        _print_status(study, as_json)


@command.command("correct")
@_directory_argument
@click.argument("code", metavar="RUN")
@click.option("--moved", "items_moved", type=int, help="The true count.")
@click.option("--points", type=int, help="The true score, or the number of stages reached.")
@click.option("--failure-mode", metavar="NAME", help="The true tag; an empty one removes it.")
@click.option(
    "--outcome",
    type=click.Choice(["success", "failure", "timeout", "safety_stop", "error"]),
    help="The true outcome.",
)
@click.option(
    "--remove-tap",
    multiple=True,
    metavar="KIND=SECONDS",
    help="Remove the tap within a second of this time: place=12.",
)
@click.option("--add-tap", multiple=True, metavar="KIND=SECONDS", help="Add a tap: drop=31.5.")
@_reason_option
def correct_run(directory: Path, code: str, **options: Any) -> None:
    """Correct a confirmed run. The first entry is kept, and so is whatever is not given."""
    from robotally.station.corrections import build_correction
    from robotally.station.study import open_study

    with open_study(directory) as study:
        study.submit_request(build_correction(study.get_run(code.upper()), study.plan, **options))
        _print_status(study)


@command.command("void")
@_directory_argument
@click.argument("code", metavar="RUN")
@_reason_option
def void_run(directory: Path, code: str, reason: str) -> None:
    """Void a run after a fault of the rig. It is rescheduled."""
    from robotally.station.requests import VoidRequest
    from robotally.station.study import open_study

    with open_study(directory) as study:
        study.submit_request(VoidRequest(id=secrets.token_hex(12), run=code.upper(), reason=reason))
        _print_status(study)


def _print_status(study: Study, as_json: bool = False) -> None:
    from robotally.station.status import build_status
    from robotally.station.view import list_report_commands

    show_result(build_status(study), as_json)
    if not as_json:
        is_ongoing = study.history.is_blind and study.phase != "done"
        serve_command = _format_serve_command(study.directory)
        _print_next_steps([serve_command] if is_ongoing else list_report_commands(study))


def _format_serve_command(directory: Path) -> str:
    return shlex.join(["robotally", "station", "serve", str(directory)])


def _print_next_steps(commands: list[str]) -> None:
    for line in ["", "Next", *(f"  {line}" for line in commands)]:
        click.echo(escape_control_characters(line))
