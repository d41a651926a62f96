"""`robotally throughput`."""

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import BY_OPTION, WEIGHTS_OPTION

command = AnalysisCommand(
    "throughput",
    "Units per hour, completion and MTBF/A (PhAIL v1.0).",
    [BY_OPTION, WEIGHTS_OPTION],
)
