"""`robotally.success`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.success import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def success(
    *inputs: Episodes | Readable, by: str | Sequence[str] = (), **options: Unpack[ReadOptions]
) -> Result:
    """Compute success rates with 95% intervals. Errors count as failures.

    Args:
        by: Fields that split the result; commas may separate them.

    Returns:
        The tables `success`, `totals` and `tasks`, with rates from 0 to 1.
    """
    return run_analysis(SPEC, read(*inputs, **options), by=by)
