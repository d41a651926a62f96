"""`robotally convert`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from robotally.cli.options import JSON_OPTION, READING_OPTIONS
from robotally.cli.output import show_result
from robotally.cli.startup import defer_numpy_submodules


@click.command("convert", params=[*READING_OPTIONS, JSON_OPTION])
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The store to write: a new or empty directory, or an existing store.",
)
@click.option("--ray", metavar="ADDRESS", help="Encode on this Ray cluster.")
@click.argument("paths", nargs=-1, required=True)
def command(paths: Sequence[str], output: Path, as_json: bool, **options: Any) -> None:
    """Write any input as robotally's Parquet store."""
    defer_numpy_submodules()
    from robotally.api.convert import convert

    show_result(convert(*paths, output=output, **options), as_json, reading=[str(output)])
