"""`robotally diagnose`."""

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import ANALYSIS_RATE_OPTION, BASELINE_OPTION, BY_OPTION, METRICS_OPTION

command = AnalysisCommand(
    "diagnose",
    "Missed grasps, slips and stalls; how episodes fail.",
    [
        BASELINE_OPTION,
        BY_OPTION,
        METRICS_OPTION,
        ANALYSIS_RATE_OPTION,
        click.Option(
            ["--target"],
            metavar="X,Y,Z,RADIUS",
            help="Where a release is a placement, in metres. By default it is estimated.",
        ),
    ],
)
