"""The command `robotally explore`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from robotally.cli.options import BASELINE_OPTION, METRICS_OPTION, READING_OPTIONS
from robotally.cli.startup import defer_numpy_submodules


@click.command("explore", params=[BASELINE_OPTION, METRICS_OPTION, *READING_OPTIONS])
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The label file to create or continue. By default NAME.rtlabels in the working directory.",
)
@click.option("--hide-policy", is_flag=True, help="Shuffle the episodes and hide their policies.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="This computer's address on a phone's network. A token is then needed.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8751,
    show_default=True,
    help="0 selects a free port.",
)
@click.argument("paths", nargs=-1, required=True)
def command(paths: Sequence[str], **options: Any) -> None:
    """Browse, watch and label episodes in a web browser."""
    defer_numpy_submodules()
    from robotally.explorer.explore import explore

    explore(*paths, **options)
