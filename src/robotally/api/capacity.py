"""`robotally.capacity`."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.capacity import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read


@accept_reading_options
def capacity(
    *inputs: Episodes | Readable,
    target_uph: float,
    weights: Mapping[str, float] | str | Sequence[str] | None = None,
    reset_seconds: float = 0.0,
    recovery_seconds: float = 0.0,
    shift_hours: float = 8.0,
    operators: int | None = None,
    by: str | Sequence[str] = (),
    **options: Unpack[ReadOptions],
) -> Result:
    """Compute the stations and operators that a target rate needs.

    Args:
        target_uph: The units per hour of all stations together.
        weights: The mix of items, as in {"towels": 3, "spoons": 1}; by default equal shares.
        reset_seconds: The operator's time after every run.
        recovery_seconds: The operator's further time after a run that did not succeed.
        shift_hours: The length of a shift, for the count of interventions.
        operators: A fixed number of operators; by default the fewest for the fewest stations.
        by: Fields that split the result; commas may separate them.

    Returns:
        The table `capacity`. Columns that end in `_high` hold at the lower limit of `station_uph`.
    """
    return run_analysis(
        SPEC,
        read(*inputs, **options),
        target_uph=target_uph,
        weights=weights,
        reset_seconds=reset_seconds,
        recovery_seconds=recovery_seconds,
        shift_hours=shift_hours,
        operators=operators,
        by=by,
    )
