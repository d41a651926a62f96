"""The command `robotally run`."""

from pathlib import Path
from typing import Any

import click

from robotally.cli.options import JSON_OPTION


@click.command("run", params=[JSON_OPTION])
@click.argument("study", type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The run directory. By default STUDY-runs in the working directory.",
)
@click.option(
    "--workers", type=click.IntRange(min=1), metavar="N", help="By default, one for each core."
)
@click.option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
@click.option(
    "--not-worse-by",
    metavar="MARGIN",
    help="A sequential gate, as in compare: stop at its status, and exit 1 unless it passes.",
)
@click.option("--policies", nargs=2, metavar="NEW OLD", help="The policies of the gate.")
@click.option("--metric", metavar="NAME", help="The metric of the gate, as in compare.")
@click.option(
    "--fail-on",
    type=click.Choice(["inconclusive", "worse"]),
    help="With worse, the gate exits 1 only if NEW is shown to be worse.",
)
def command(
    study: Path,
    output: Path | None,
    workers: int | None,
    ray: str | None,
    as_json: bool,
    policies: tuple[str, str] | None,
    **gate_options: Any,
) -> None:
    """Roll policies out under perturbations, record them, and report.

    Run it again to resume.
    """
    from robotally.cli.output import show_result
    from robotally.runner.run import REPORT_NAME, get_run_directory, run

    directory = get_run_directory(study, output)
    result = run(
        study, output=directory, workers=workers, ray=ray, policies=policies or (), **gate_options
    )
    sections = ("robustness", "throughput")
    try:
        show_result(result, as_json, reading=[str(directory)], expanded_sections=sections)
    finally:  # a failed gate exits
        click.echo(f"Wrote {click.format_filename(directory / REPORT_NAME)}", err=True)
