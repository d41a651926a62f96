"""`robotally demo`."""

import shlex
from pathlib import Path

import click

from robotally.cli.options import JSON_OPTION
from robotally.cli.output import show_result


@click.command("demo", params=[JSON_OPTION])
@click.option(
    "--folder",
    "directory",
    type=click.Path(path_type=Path),
    default="robotally-demo",
    show_default=True,
    help="The directory for the examples and the report.",
)
def command(directory: Path, as_json: bool) -> None:
    """Everything, on simulated examples, ending with a report."""
    from robotally.api.demo import demo

    show_result(demo(folder=directory), as_json)
    if not as_json:
        click.echo("\nNext")
        for analysis, name in [("throughput", "runs.csv"), ("robustness", "steps.parquet")]:
            arguments = ["robotally", analysis, click.format_filename(directory / name)]
            click.echo(f"  {shlex.join(arguments)}")
    report_path = click.format_filename(directory / "report.html")
    click.echo(f"\nOpen the report: {report_path}", err=as_json)
