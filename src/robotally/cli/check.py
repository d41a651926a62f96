"""`robotally check`."""

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import BY_OPTION

command = AnalysisCommand(
    "check",
    "What was read, what looks wrong, and what can run.",
    [BY_OPTION],
)
