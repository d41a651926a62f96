"""The diagnostics that several presenters share."""

from collections.abc import Sequence

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import format_options
from robotally.core.text import format_list


def describe_mixed_step_limits(step_limits: Sequence[int]) -> list[Diagnostic]:
    """Describe the result of `analyses.validation.find_mixed_step_limits`."""
    if not step_limits:
        return []
    message = (
        f"Step limits differ within a task ({format_list(step_limits)}), and a longer limit counts "
        f"slower successes. Pass {format_options(max_steps=step_limits[0])} to score all episodes "
        "by the shortest."
    )
    return [Diagnostic("mixed_step_limits", message, values={"step_limits": list(step_limits)})]
