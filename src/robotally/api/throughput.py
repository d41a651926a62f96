"""`robotally.throughput`."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.throughput import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def throughput(
    *inputs: Episodes | Readable,
    by: str | Sequence[str] = (),
    weights: Mapping[str, float] | str | Sequence[str] | None = None,
    **options: Unpack[ReadOptions],
) -> Result:
    """Score runs that load items of one class, by PhAIL v1.0.

    Args:
        by: Fields that split the result; commas may separate them.
        weights: A production mix, as in {"towels": 3, "spoons": 1}; by default equal weights.

    Returns:
        The tables `leaderboard`, `classes` and `outcomes`: units per hour (`uph`), `completion`
        from 0 to 1, and the time between failures in seconds (`mtbf_s`).
    """
    return run_analysis(SPEC, read(*inputs, **options), by=by, weights=weights)
