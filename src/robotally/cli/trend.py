"""`robotally trend`."""

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import ANALYSIS_RATE_OPTION, BY_OPTION, HORIZON_OPTION, OVER_OPTION

command = AnalysisCommand(
    "trend",
    "A score along training steps, strengths or time.",
    [
        OVER_OPTION,
        click.Option(
            ["--metric"],
            metavar="NAME",
            help="Any metric of compare, or a numeric column. By default uph or success.",
        ),
        click.Option(["--lower-is-better"], is_flag=True, help="For a column of your own."),
        HORIZON_OPTION,
        ANALYSIS_RATE_OPTION,
        BY_OPTION,
    ],
)
