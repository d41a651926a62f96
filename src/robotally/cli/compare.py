"""`robotally compare`."""

import click

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import (
    ALPHA_OPTION,
    ANALYSIS_RATE_OPTION,
    AS_PUBLISHED_OPTION,
    BY_OPTION,
    HORIZON_OPTION,
    WEIGHTS_OPTION,
)

LOWER_IS_BETTER_OPTION = click.Option(
    ["--lower-is-better"], is_flag=True, help="For a --metric that is a column of your own."
)
ALIGN_ENDS_OPTION = click.Option(
    ["--align-ends/--no-align-ends"],
    default=None,
    help="Measure motion only up to the gripper's final release. The default if the policies' "
    "recordings end differently.",
)

command = AnalysisCommand(
    "compare",
    "Is one policy better than another, and by how much?",
    [
        click.Option(
            ["--policies"],
            multiple=True,
            metavar="A B [C...]",
            help="Which to compare; by default all.",
        ),
        click.Option(
            ["--metric"],
            metavar="NAME",
            help="success, completion, uph, time_to_success, mtbf_s, score, a motion metric such "
            "as jerk_mean, or any numeric column. By default completion for runs of several "
            "items, else success.",
        ),
        LOWER_IS_BETTER_OPTION,
        WEIGHTS_OPTION,
        click.Option(
            ["--sequential/--no-sequential"],
            default=None,
            help="Go pair by pair, and stop early. The default for a station's study.",
        ),
        click.Option(
            ["--max-pairs", "--budget"],
            type=click.IntRange(min=1),
            metavar="N",
            help="The budget of --sequential, fixed before the runs.  [default: 100]",
        ),
        click.Option(
            ["--not-worse-by"],
            metavar="MARGIN",
            help="Exit 1 unless the data rules out A being this much worse: 0.05 or 5% for shares "
            "and motion ratios; units per hour; seconds.",
        ),
        click.Option(
            ["--fail-on"],
            type=click.Choice(["inconclusive", "worse"]),
            help="With worse, the gate exits 1 only if A is shown to be worse.  "
            "[default: inconclusive]",
        ),
        ALPHA_OPTION,
        HORIZON_OPTION,
        ANALYSIS_RATE_OPTION,
        ALIGN_ENDS_OPTION,
        AS_PUBLISHED_OPTION,
        BY_OPTION,
    ],
    list_flags=["--policies"],
)
