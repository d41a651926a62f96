"""The PhAIL paper's power study, on a pilot's item events."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from robotally.analyses.estimate import Estimate, ResultTable
from robotally.analyses.items.curve_tests import index_cells_by_class
from robotally.analyses.items.inputs import select_timed
from robotally.analyses.items.timeline import Timeline, TimelineAudit
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.progress import track_progress
from robotally.episodes.collection import Episodes
from robotally.stats.power_study import TESTS, run_power_study

_MAX_POLICY_COUNT = 30
_DEFAULT_SIZES = (5, 10, 15, 20, 25, 30)


@dataclass(frozen=True, kw_only=True)
class PowerStudyEstimate(Estimate):
    """How often each test detects each pair's difference, at each number of runs per class."""

    power: ResultTable
    power_by_test: pl.DataFrame  # `power`, with one column for each test
    runs: StratifiedRuns
    audit: TimelineAudit
    sizes: Sequence[int]
    trial_count: int
    draw_count: int
    as_published: bool


def estimate_power(
    episodes: Episodes,
    names: Sequence[str],
    by: Sequence[str],
    sizes: str | Sequence[int],
    trials: int | None,
    draws: int | None,
    horizon: float | None,
    as_published: bool,
) -> PowerStudyEstimate:
    """Run the study on the systems `names`, split by the key columns `by`; see `robotally.plan`."""
    text = sizes if isinstance(sizes, str) else ",".join(map(str, sizes))
    requested: Sequence[str | int] = text.replace(",", " ").split() or _DEFAULT_SIZES
    run_counts = sorted({_parse_integer("sizes", size, 2, 1000) for size in requested})
    trials = _parse_integer("trials", 300 if trials is None else trials, 1, 100_000)
    draws = _parse_integer("draws", 200 if draws is None else draws, 20, 100_000)
    episodes = select_timed(episodes, "the power study")
    runs = StratifiedRuns.from_table(episodes.table, by, names)
    if runs.systems.height > _MAX_POLICY_COUNT:
        raise InputError(
            f"There are {runs.systems.height:,} policies; the maximum for the power study is "
            f"{_MAX_POLICY_COUNT}.",
            f"Select some with {format_option_name('policies')} or {format_option_name('where')}.",
            code="too_many_policies",
        )
    timeline = Timeline.from_runs(runs, episodes)
    attempts = timeline.build_attempts(as_published)
    horizon = timeline.resolve_horizon(horizon, as_published)
    cell_attempts = attempts.split_by_cell(runs.cell_of_run)
    index = index_cells_by_class(runs, np.flatnonzero(timeline.unannotated_count == 0))
    pilot = [{stratum: cell_attempts[cell] for stratum, cell in cells.items()} for cells in index]

    with track_progress("Simulating", len(run_counts)) as advance:
        powers = {n: run_power_study(pilot, n, trials, draws, horizon, advance) for n in run_counts}
    rows = [
        (a, runs.names[a], runs.names[b], len(pilot[a].keys() & pilot[b]), n, *powers[n][a, b])
        for a, b in powers[run_counts[0]]
        for n in run_counts
    ]
    if not rows:
        cause = (
            "The power study needs two policies whose runs of one class all have their item events."
        )
        raise InputError(cause, code="pilot_not_comparable")
    wide = pl.DataFrame(rows, ["_a", "a", "b", "classes", "size", *TESTS], orient="row")
    wide = wide.select(*(runs.systems[key].gather(wide["_a"]) for key in by), pl.exclude("_a"))
    long = wide.with_columns(test=list(TESTS), power=pl.concat_list(TESTS)).drop(TESTS)
    return PowerStudyEstimate(
        episodes=episodes,
        power=ResultTable(long.explode("test", "power"), [*by, "a", "b", "size", "test"]),
        power_by_test=wide,
        runs=runs,
        audit=timeline.audit_events(attempts, horizon),
        sizes=run_counts,
        trial_count=trials,
        draw_count=draws,
        as_published=as_published,
    )


def _parse_integer(parameter: str, value: str | int, minimum: int, maximum: int) -> int:
    text = str(value)
    if not (text.isdecimal() and len(text) < 10 and minimum <= int(text) <= maximum):
        raise InputError(
            f"{format_option_name(parameter)} takes integers from {minimum} to {maximum:,}, got "
            f"{text[:20]!r}.",
            code="invalid_integer",
            values={"parameter": parameter},
        )
    return int(text)
