"""`robotally capacity`."""

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import BY_OPTION, OPERATOR_TIME_OPTIONS, WEIGHTS_OPTION

command = AnalysisCommand(
    "capacity",
    "The stations and operators that a target rate needs.",
    [
        click.Option(
            ["--target-uph"],
            type=float,
            required=True,
            metavar="N",
            help="Units per hour, of all stations together.",
        ),
        WEIGHTS_OPTION,
        *OPERATOR_TIME_OPTIONS,
        click.Option(["--shift-hours"], type=float, default=8.0, show_default=True, metavar="H"),
        click.Option(["--operators"], type=int, metavar="N", help="A fixed number of operators."),
        BY_OPTION,
    ],
)
