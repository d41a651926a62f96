"""`robotally.items`."""

from collections.abc import Sequence
from typing import Unpack

from robotally.api.analysis import accept_reading_options, run_analysis
from robotally.api.result import Result
from robotally.episodes.collection import Episodes
from robotally.presenters.items import SPEC
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read
from robotally.suites.phail import ITEM_LIMIT_S


@accept_reading_options
def items(
    *inputs: Episodes | Readable,
    reference: str | None = None,
    item_limit: float = ITEM_LIMIT_S,
    horizon: float | None = None,
    as_published: bool = False,
    by: str | Sequence[str] = (),
    detect_events: bool = False,
    **options: Unpack[ReadOptions],
) -> Result:
    """Compute per-item Reliability and Speed, and time to success.

    Args:
        reference: The policy, usually a person, to which the others are related.
        item_limit: The time in seconds allowed for each item.
        horizon: The time in seconds at which time to success stops counting.
        as_published: Whether to use the paper's statistics where robotally's differ.
        by: Fields that split the result; commas may separate them.
        detect_events: Whether to detect the placements and drops of runs without item events,
            from their gripper and hand signals.

    Returns:
        The tables `items`, `classes`, `curves` and `tests`.
    """
    episodes = read(*inputs, **options)
    if detect_events:
        from robotally.analyses.diagnose.placements import add_detected_events

        episodes = add_detected_events(episodes)
    return run_analysis(
        SPEC,
        episodes,
        reference=reference,
        item_limit=item_limit,
        horizon=horizon,
        as_published=as_published,
        by=by,
    )
