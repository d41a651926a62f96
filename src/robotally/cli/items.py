"""`robotally items`."""

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import AS_PUBLISHED_OPTION, BY_OPTION, HORIZON_OPTION
from robotally.suites.phail import ITEM_LIMIT_S

command = AnalysisCommand(
    "items",
    """Per-item Reliability and Speed, and time to success.

    Runs of several items need --events. Single-goal episodes need only an outcome and a duration.
    """,
    [
        click.Option(
            ["--reference"], metavar="POLICY", help="The policy to which throughput is relative."
        ),
        click.Option(
            ["--item-limit"],
            type=float,
            default=ITEM_LIMIT_S,
            show_default=True,
            metavar="SECONDS",
            help="The time allowed for each item.",
        ),
        HORIZON_OPTION,
        AS_PUBLISHED_OPTION,
        BY_OPTION,
        click.Option(
            ["--detect-events"],
            is_flag=True,
            help="Detect placements and drops from the gripper and hand signals.",
        ),
    ],
)
