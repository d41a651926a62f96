"""`robotally plan`."""

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.compare import LOWER_IS_BETTER_OPTION
from robotally.cli.options import ALPHA_OPTION, AS_PUBLISHED_OPTION, BY_OPTION, HORIZON_OPTION

command = AnalysisCommand(
    "plan",
    """How many runs and robot-hours a comparison needs.

    Start from two success rates (--rates 0.5 0.7) or from pilot runs (PATH).
    """,
    [
        click.Option(
            ["--rates"],
            multiple=True,
            metavar="A B [C...]",
            help="Success rates, in place of PATH.",
        ),
        click.Option(
            ["--policies"], multiple=True, metavar="A B [C...]", help="Which to plan for."
        ),
        click.Option(
            ["--metric"],
            metavar="NAME",
            help="success, completion, uph or time_to_success (by default each); score; or any "
            "numeric column.",
        ),
        LOWER_IS_BETTER_OPTION,
        click.Option(
            ["--not-worse-by"],
            metavar="MARGIN",
            help="Plan for the gate of compare to pass. One rate stands for equal policies.",
        ),
        click.Option(
            ["--hours"],
            type=float,
            metavar="H",
            help="Find the difference that this much robot time detects, for all the policies.",
        ),
        click.Option(
            ["--power"],
            type=float,
            default=0.8,
            show_default=True,
            help="The probability of the right verdict.",
        ),
        ALPHA_OPTION,
        click.Option(
            ["--run-seconds"], type=float, metavar="S", help="A run's length, if no pilot says."
        ),
        click.Option(
            ["--reset-seconds"], type=float, default=0.0, metavar="S", help="Time between runs."
        ),
        click.Option(
            ["--sizes"], default="", metavar="N,N,...", help="Power study: runs a class to try."
        ),
        click.Option(
            ["--trials"],
            type=int,
            metavar="N",
            help="Power study: simulated studies.  [default: 300]",
        ),
        click.Option(
            ["--draws"],
            type=int,
            metavar="N",
            help="Power study: resamples in each.  [default: 200]",
        ),
        HORIZON_OPTION,
        AS_PUBLISHED_OPTION,
        BY_OPTION,
    ],
    list_flags=["--policies", "--rates"],
    paths_required=False,
)
