"""Print and save a result."""

import shlex
import shutil
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from robotally.cli.syntax import build_arguments
from robotally.core.urls import redact_url

if TYPE_CHECKING:
    from robotally.api.result import Result

_MIN_WIDTH, _MAX_WIDTH = 30, 160


def show_result(
    result: Result,
    as_json: bool,
    outputs: Sequence[Path] = (),
    reading: Sequence[str] = (),
    expanded_sections: Collection[str] = (),
) -> None:
    """Save `result` to `outputs`, print it, and exit with 1 if it failed a gate.

    `reading` holds the paths and reading options that the suggested commands repeat.
    `expanded_sections` names the sections of a report whose tables are printed.
    """
    document, written_files = result.document, []
    if outputs:
        from robotally.renderers.output import save_document

        command_line = shlex.join(["robotally", *map(redact_url, sys.argv[1:])])
        written_files = save_document(replace(document, command=command_line), outputs)
    if as_json:
        click.echo(result.to_json())
    else:
        from robotally.renderers.terminal import render_text

        commands = [
            shlex.join(
                [
                    "robotally",
                    step.analysis,
                    *map(redact_url, reading),
                    *build_arguments(step.options),
                ]
            )
            for step in document.next_steps
        ]
        is_terminal = sys.stdout.isatty()
        width = max(min(shutil.get_terminal_size().columns, _MAX_WIDTH), _MIN_WIDTH)
        click.echo(
            render_text(
                document, width, commands, bold=is_terminal, expanded_sections=expanded_sections
            )
        )
    for file in written_files:
        click.echo(f"Wrote {click.format_filename(file)}", err=True)
    if result.passed is False:
        raise click.exceptions.Exit(1)
