"""`robotally success`."""

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import BY_OPTION

command = AnalysisCommand(
    "success",
    "Success rates by policy, suite and condition.",
    [BY_OPTION],
)
