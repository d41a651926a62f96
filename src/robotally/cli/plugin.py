"""`robotally plugin`."""

from pathlib import Path

import click


@click.command("plugin")
@click.argument("output_directory", metavar="DIR", type=click.Path(path_type=Path))
def command(output_directory: Path) -> None:
    """Write the vla-eval plug-in and its LIBERO configs.

    The plug-in adds joints, simulator time and the initial sample to vla-eval's recordings.
    """
    from robotally.runner.plugin import write_plugin

    for file in write_plugin(output_directory):
        click.echo(click.format_filename(file))
