"""How far the action jumps where one chunk of actions ends and the next begins."""

import numpy as np

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_options
from robotally.episodes.batch import Floats
from robotally.episodes.collection import Episodes
from robotally.episodes.trajectories.segments import Segments
from robotally.kinematics.spec import EpisodesFunction, MetricSpec


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def compute_chunk_jump(episodes: Episodes) -> tuple[Floats, list[Diagnostic]]:
    """Divide the mean change of the action across chunk boundaries by that within chunks.

    A change is the Euclidean norm of the difference of successive actions. A step whose action or
    `chunk_start` is NaN is omitted. The result is NaN without a step of each kind.
    """
    ratios = np.full(len(episodes), np.nan)
    for _, rows, batch in episodes.iter_batches(["action", "chunk_start"]):
        if not {"action", "chunk_start"} <= batch.signals.keys():
            continue
        segments = Segments(batch.offsets)
        actions = np.asarray(batch.signals["action"], np.float64)
        changes = np.linalg.norm(np.diff(actions, prepend=np.nan), axis=0)
        flags = np.asarray(batch.signals["chunk_start"][0], np.float64)
        is_valid = np.isfinite(changes + flags)
        is_valid[segments.first_rows] = False
        across, within = (
            segments.sum_rows(np.where(mask, changes, 0)) / segments.count_rows(mask)
            for mask in (is_valid & (flags != 0), is_valid & (flags == 0))
        )
        ratios[rows[rows >= 0]] = np.where(within > 0, across / within, np.nan)[rows >= 0]
    if not np.isnan(ratios).all():
        return ratios, []
    option = format_options(map={"chunk_start": Placeholder("COLUMN")})
    message = f"There is no chunk_jump without actions in chunks of two or more ({option})."
    return ratios, [Diagnostic("no_action_chunks", message)]


CHUNK_JUMP_SPEC = MetricSpec(
    "chunk_jump", "Chunk jump", "", (), EpisodesFunction(compute_chunk_jump), needs_clock=False
)
