"""`robotally report`."""

from pathlib import Path

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import (
    ANALYSIS_RATE_OPTION,
    AS_PUBLISHED_OPTION,
    BASELINE_OPTION,
    BY_OPTION,
    METRICS_OPTION,
    OPERATOR_TIME_OPTIONS,
    OVER_OPTION,
    WEIGHTS_OPTION,
)

command = AnalysisCommand(
    "report",
    """Every analysis that the data supports, as one page.

    It is written to report.html, unless -o or --json is given.
    """,
    [
        BY_OPTION,
        BASELINE_OPTION,
        click.Option(
            ["--reference"],
            metavar="POLICY",
            help="The policy to relate the others to; by default one named human or teleop.",
        ),
        WEIGHTS_OPTION,
        METRICS_OPTION,
        ANALYSIS_RATE_OPTION,
        AS_PUBLISHED_OPTION,
        OVER_OPTION,
        click.Option(
            ["--target-uph"], type=float, metavar="N", help="Add `capacity` for this rate."
        ),
        *OPERATOR_TIME_OPTIONS,
    ],
    default_output=Path("report.html"),
)
