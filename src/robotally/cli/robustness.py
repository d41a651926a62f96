"""`robotally robustness`."""

from robotally.cli.analysis import AnalysisCommand
from robotally.cli.options import (
    ANALYSIS_RATE_OPTION,
    AS_PUBLISHED_OPTION,
    BASELINE_OPTION,
    BY_OPTION,
    METRICS_OPTION,
)

command = AnalysisCommand(
    "robustness",
    "How successes change under perturbation.",
    [BASELINE_OPTION, BY_OPTION, METRICS_OPTION, ANALYSIS_RATE_OPTION, AS_PUBLISHED_OPTION],
)
