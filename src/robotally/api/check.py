"""`robotally.check`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.check import SPEC
from robotally.presenters.registry import load_specs
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def check(
    *inputs: Episodes | Readable, by: str | Sequence[str] = (), **options: Unpack[ReadOptions]
) -> Result:
    """Describe the input, and list the analyses that it supports.

    Trajectories are read in full, so that a fault in one is reported.

    Args:
        by: Fields that split the result; commas may separate them.

    Returns:
        The tables `sources`, `columns`, `policies` and `analyses`.
    """
    return run_analysis(SPEC, read(*inputs, **options), load_specs(), by=by)
