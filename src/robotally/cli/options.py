"""The options that several commands share."""

from collections.abc import Sequence
from pathlib import Path

import click


def _parse_assignments(
    context: click.Context, option: click.Parameter, arguments: Sequence[str]
) -> dict[str, str]:
    assignments: dict[str, str] = {}
    for argument in arguments:
        name, separator, value = argument.partition("=")
        is_comparison = option.name == "where" and ("<" in name or ">" in name)
        if not (separator or is_comparison) or not name.strip():
            raise click.BadParameter(f"{argument!r} is not of the form {option.metavar}.")
        if assignments.setdefault(name.strip(), value) != value:
            raise click.BadParameter(f"{name!r} is given twice. Give it once.")
    return assignments


def _build_assignment_option(flag: str, metavar: str, help: str) -> click.Option:
    return click.Option(
        [flag], multiple=True, metavar=metavar, callback=_parse_assignments, help=help
    )


READING_OPTIONS = [
    _build_assignment_option(
        "--map", "FIELD=COLUMNS", "Where a field is: policy=model, 'ee=state[0:3]'."
    ),
    _build_assignment_option("--set", "FIELD=VALUE", "Give every episode this value."),
    click.Option(
        ["--from-path"], metavar="TEMPLATE", help="Labels from directories: '{policy}/{condition}'."
    ),
    _build_assignment_option(
        "--where", "FIELD=VALUE[,VALUE]", "Keep only these. Also FIELD!=VALUE, FIELD>NUMBER."
    ),
    click.Option(
        ["--success-means"], multiple=True, metavar="WORD", help="Any other word is a failure."
    ),
    click.Option(
        ["--rate"],
        type=float,
        metavar="HZ",
        help="Control rate, where the file has no trustworthy clock.",
    ),
    _build_assignment_option("--units", "FIELD=UNIT", "For example joints=deg, ee=mm, t=ms."),
    click.Option(["--arm"], metavar="NAME", help="Which of two arms to measure."),
    click.Option(["--labels"], metavar="SHEET", help="Join labels from a sheet, or from explore."),
    click.Option(
        ["--max-steps"],
        type=click.IntRange(min=1),
        metavar="N",
        help="A shared step limit: a later success is a timeout.",
    ),
    click.Option(["--events"], metavar="FILE", help="Item events: episode, time_s, kind."),
    click.Option(
        ["--rows"],
        type=click.Choice(["episodes", "steps", "counts", "events", "stages"]),
        help="What one row of a table is.",
    ),
    click.Option(["--encoding"], metavar="NAME", help="The text encoding of tables: shift_jis."),
]
JSON_OPTION = click.Option(["--json", "as_json"], is_flag=True, help="Print JSON.")
OUTPUT_OPTION = click.Option(
    ["-o", "--output", "outputs"],
    multiple=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write a file, in the format of its suffix. {name} in it writes each figure or table. "
    "May be repeated.",
)
SUMMARY_OPTION = click.Option(
    ["--summary"],
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Write a short Markdown summary, for a pull request.",
)
BY_OPTION = click.Option(
    ["--by"], multiple=True, metavar="FIELD", help="Split the result by a field."
)
BASELINE_OPTION = click.Option(
    ["--baseline"], default="baseline", metavar="NAME", help="The unperturbed condition."
)
WEIGHTS_OPTION = click.Option(
    ["--weights"],
    multiple=True,
    metavar="CLASS=WEIGHT[,...]",
    help="A production mix, in place of equal weights.",
)
METRICS_OPTION = click.Option(
    ["--metrics"],
    multiple=True,
    metavar="NAME[,NAME]",
    help="Motion metrics by name, or 'published', 'events' or 'all'.",
)
ANALYSIS_RATE_OPTION = click.Option(
    ["--analysis-rate"], type=float, metavar="HZ", help="Measure motion at this lower rate."
)
AS_PUBLISHED_OPTION = click.Option(
    ["--as-published"], is_flag=True, help="Use the paper's statistics where ours differ."
)
ALPHA_OPTION = click.Option(
    ["--alpha"], type=float, help="The probability of a false winner.  [default: 0.05]"
)
HORIZON_OPTION = click.Option(
    ["--horizon"],
    type=float,
    metavar="SECONDS",
    help="Where time to success stops counting: 240, or the longest single-goal episode.",
)
OVER_OPTION = click.Option(
    ["--over"],
    metavar="FIELD",
    help="The axis of a trend. By default a training step, strength, date or run order.",
)
OPERATOR_TIME_OPTIONS = [
    click.Option(
        ["--reset-seconds"],
        type=float,
        default=0.0,
        metavar="S",
        help="The operator's time after every run.",
    ),
    click.Option(
        ["--recovery-seconds"],
        type=float,
        default=0.0,
        metavar="S",
        help="The operator's further time after a failed run.",
    ),
]
