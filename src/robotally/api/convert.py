"""`robotally.convert`."""

import os
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.convert import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def convert(
    *inputs: Episodes | Readable,
    output: str | os.PathLike[str],
    ray: str | None = None,
    **options: Unpack[ReadOptions],
) -> Result:
    """Write a Parquet store that reads back as the same episodes. The write is atomic.

    Args:
        output: A new or empty directory, or an existing store that is not an input.
        ray: The address of a Ray cluster on which to encode the steps.

    Returns:
        The table `store`, with its path and its counts of episodes, events, steps and bytes.
    """
    return run_analysis(SPEC, read(*inputs, **options), output, ray)
