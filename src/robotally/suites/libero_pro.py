"""LIBERO-Pro's suite names, which are a LIBERO suite followed by a perturbation."""

import re

# "temp" is the suite that LIBERO-Pro generates for a combination of perturbations.
_SUITE_NAME = re.compile(
    r"(libero_(?:spatial|object|goal|10|90))_(swap|object|lan|task|env|temp|with_\w+)"
)
# Other names that vla-eval accepts for a perturbation.
PERTURBATION_ALIASES = {"position": "swap", "language": "lan", "environment": "env"}


def split_suite_name(suite: str) -> tuple[str, str | None]:
    """Return the base suite and the perturbation; `suite` and None if it is not LIBERO-Pro's."""
    match = _SUITE_NAME.fullmatch(suite)
    return (match[1], match[2]) if match else (suite, None)
