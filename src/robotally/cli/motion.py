"""`robotally motion`."""

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.compare import ALIGN_ENDS_OPTION
from robotally.cli.options import ANALYSIS_RATE_OPTION, BY_OPTION, METRICS_OPTION

command = AnalysisCommand(
    "motion",
    "How each episode moved: duration, jerk, path length.",
    [
        BY_OPTION,
        METRICS_OPTION,
        ANALYSIS_RATE_OPTION,
        click.Option(
            ["--reference"], metavar="POLICY", help="Relate the others to this one, task by task."
        ),
        ALIGN_ENDS_OPTION,
    ],
)
