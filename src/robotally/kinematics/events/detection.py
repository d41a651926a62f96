"""Detect the events of all episodes: a pass over a sample calibrates, and a second pass detects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from robotally.core.parallel.threads import map_in_threads
from robotally.core.progress import track_progress
from robotally.episodes.batch import Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import IS_SUCCESS, KEY
from robotally.kinematics.events.detector import (
    ATTEMPT_SCHEMA,
    PHASE_SCHEMA,
    STALL_SCHEMA,
    TrackResult,
    analyze_tracks,
    list_events,
    mark_deliveries,
)
from robotally.kinematics.events.gripper import (
    Evidence,
    GripperCalibration,
)
from robotally.kinematics.events.phases import ADDITIVE_METRICS, SUBPHASES
from robotally.kinematics.events.reading import TrackLoader, iter_track_loaders
from robotally.kinematics.events.sampling import calibrate_grippers
from robotally.kinematics.events.targets import TargetRegion

COUNT_COLUMN_BY_KIND = {
    "pick": "picks",
    "missed_grasp": "missed_grasps",
    "slip": "slips",
    "release": "releases",
    "place": "placements",
    "stall": "stalls",
}
EVENT_METRICS = (*COUNT_COLUMN_BY_KIND.values(), "stall_time_s", "time_to_first_pick_s")

_MIN_INVISIBLE_COUNT = 3  # successes of a task, to conclude that its object does not show

_SUCCESS_COUNT = IS_SUCCESS * pl.coalesce("items_moved", "items_total", 1)
_DELIVERED_COUNT = pl.coalesce("items_moved", _SUCCESS_COUNT)


@dataclass(frozen=True)
class Detection:
    """The detected events of some episodes. In every frame, `row` is a row of the episode table.

    Attributes:
        episodes: Row for row with the episode table: `EVENT_METRICS`, null where the signals cannot
            show the event; `grasp_problem` and `hand_problem`, the codes of the reasons for that;
            `hand_extent` in m; `last_ending` and `is_delivered`, of the last grasp attempt;
            `is_object_lost`, whether the last carry ended in a slip; `tracked_s`, the time spanned;
            `final_stall_s`, the duration of a stall that lasts to the end; and `calibration`.
        events: `row`, `time_s`, `kind` and `duration_s`, sorted by episode and time.
        phase_starts: `row`, `start` in s and `subphase`, an index of `SUBPHASES`.
        phase_totals: Shape (episodes, `ADDITIVE_METRICS`, `SUBPHASES`, 2); see `sum_by_phase`.
        calibrations: Indexed by the column `calibration`.
    """

    episodes: pl.DataFrame
    events: pl.DataFrame
    phase_starts: pl.DataFrame
    phase_totals: Floats
    calibrations: Mapping[int, GripperCalibration]

    def select_episodes(self, rows: Ints) -> Detection:
        """Return the detection of the table `rows`, renumbered from 0."""
        new_rows = np.full(self.episodes.height, -1)
        new_rows[rows] = np.arange(len(rows))

        def renumber(frame: pl.DataFrame) -> pl.DataFrame:
            frame = frame.with_columns(row=new_rows[frame["row"].to_numpy()])
            return frame.filter(pl.col("row") >= 0).sort("row", maintain_order=True)

        return replace(
            self,
            episodes=self.episodes[rows],
            events=renumber(self.events),
            phase_starts=renumber(self.phase_starts),
            phase_totals=self.phase_totals[rows],
        )


def detect_events(episodes: Episodes, target: TargetRegion | None = None) -> Detection:
    """Detect picks, missed grasps, slips, releases, placements and stalls.

    The result is cached, and a subset of `episodes` reuses it with its calibration.

    Args:
        episodes: The episodes. Each gripper is calibrated on a sample of them.
        target: Where objects must be delivered. By default it is estimated for each task.

    Raises:
        InputError: A trajectory has neither timestamps nor a rate, or fails an integrity check.
    """
    keys, cache_key = episodes.table[KEY].to_numpy(), f"{__name__}:{target}"
    match episodes.cache.get(cache_key):
        case (np.ndarray() as cached_keys, Detection() as cached) if np.isin(
            keys, cached_keys
        ).all():
            if np.array_equal(keys, cached_keys):
                return cached
            order = np.argsort(cached_keys)
            return cached.select_episodes(order[np.searchsorted(cached_keys, keys, sorter=order)])
    detection = _run_detection(episodes, target)
    episodes.cache[cache_key] = keys, detection
    return detection


def _run_detection(episodes: Episodes, target: TargetRegion | None) -> Detection:
    task = _encode_labels(episodes.table, "suite", "task")
    delivered_count = episodes.table.select(_DELIVERED_COUNT).to_series().to_numpy()
    policy, evidence = _encode_labels(episodes.table, "policy"), Evidence(delivered_count, task)
    group, outcomes = calibrate_grippers(episodes, policy, evidence)
    calibrations = {i: c for i, c in enumerate(outcomes) if isinstance(c, GripperCalibration)}

    def analyze_batch(load: TrackLoader) -> list[TrackResult]:
        return [
            analyze_tracks(subset, calibrations.get(index))
            for tracks in load()
            for index, subset in tracks.split_episodes(group[tracks.table_rows])
        ]

    loaders = iter_track_loaders(episodes, np.arange(len(episodes)), with_hand=True)
    results = []
    with track_progress("Detecting events", len(episodes)) as advance:
        for result in chain.from_iterable(map_in_threads(analyze_batch, loaders)):
            results.append(result)
            advance(len(result.table_rows))
    problems = [None if i in calibrations else str(o) for i, o in enumerate(outcomes)]
    base = episodes.table.select(
        success_count=_SUCCESS_COUNT,
        task=task,
        calibration=group,
        grasp_problem=pl.Series([*problems, "no_gripper"], dtype=pl.String)[group],
    )
    return assemble_detection(base, results, calibrations, target)


def _encode_labels(table: pl.DataFrame, *names: str) -> Ints:
    index = pl.first("index").over(names).rank("dense") - 1
    return (
        table.select(names).with_row_index().select(index).to_series().to_numpy().astype(np.int64)
    )


def assemble_detection(
    base: pl.DataFrame,
    results: Sequence[TrackResult],
    calibrations: Mapping[int, GripperCalibration],
    target: TargetRegion | None,
) -> Detection:
    """Combine `results`. `base` has each episode's success_count, task and grasp_problem."""

    def concatenate(
        get: Callable[[TrackResult], pl.DataFrame | None], schema: pl.Schema
    ) -> pl.DataFrame:
        frames = [frame for frame in map(get, results) if frame is not None]
        return pl.concat([pl.DataFrame(schema=schema), *frames]).sort("row", maintain_order=True)

    totals = np.full((base.height, len(ADDITIVE_METRICS), len(SUBPHASES), 2), np.nan)
    extent = np.full(base.height, np.nan)
    is_read, has_grasps, is_cartesian = np.zeros((3, base.height), bool)
    for result in results:
        rows = result.table_rows
        totals[rows], extent[rows], is_read[rows] = result.phase_totals, result.hand_extent, True
        has_grasps[rows], is_cartesian[rows] = result.attempts is not None, result.is_cartesian

    attempts = concatenate(lambda result: result.attempts, ATTEMPT_SCHEMA)
    task, success_count = (base[n].to_numpy().astype(np.int64) for n in ("task", "success_count"))
    # If a task succeeds without a pick, its object is pushed, held by suction, or too thin to show.
    has_pick = np.zeros(base.height, bool)
    has_pick[attempts.filter(pl.col("ending") != "missed_grasp")["row"].to_numpy()] = True
    is_success = has_grasps & (success_count > 0)
    without_pick, with_pick = (np.bincount(task, is_success & m) for m in (~has_pick, has_pick))
    is_invisible = has_grasps & (without_pick >= np.maximum(_MIN_INVISIBLE_COUNT, with_pick))[task]
    has_grasps &= ~is_invisible
    attempts = attempts.filter(has_grasps[attempts["row"].to_numpy()])
    attempts = mark_deliveries(attempts, task, success_count, target)

    stalls = concatenate(lambda result: result.stalls, STALL_SCHEMA)
    events = list_events(attempts, stalls)
    phase_starts = concatenate(lambda result: result.phase_starts, PHASE_SCHEMA)
    unread = pl.when(pl.Series(~is_read)).then(pl.lit("no_trajectory"))
    summary = base.select(
        "calibration",
        grasp_problem=unread.when(pl.Series(is_invisible))
        .then(pl.lit("object_not_visible"))
        .when(pl.Series(~has_grasps))
        .then(pl.col("grasp_problem").fill_null("no_gripper")),
        hand_problem=unread.when(pl.Series(np.isnan(extent)))
        .then(pl.lit("no_hand"))
        .when(pl.Series(~is_cartesian))
        .then(pl.lit("joints_only")),
        hand_extent=pl.Series(extent, nan_to_null=True),
        tracked_s=pl.Series(totals[:, 0].sum(axis=(1, 2)), nan_to_null=True),
    )
    return Detection(
        _summarize_events(summary, events, attempts, stalls),
        events,
        phase_starts.filter(has_grasps[phase_starts["row"].to_numpy()]),
        totals,
        calibrations,
    )


def _summarize_events(
    summary: pl.DataFrame, events: pl.DataFrame, attempts: pl.DataFrame, stalls: pl.DataFrame
) -> pl.DataFrame:
    kind, is_carry = pl.col("kind"), pl.col("ending") != "missed_grasp"
    aggregates = [
        events.group_by("row").agg(
            *(
                (kind == name).sum().cast(pl.Int64).alias(c)
                for name, c in COUNT_COLUMN_BY_KIND.items()
            ),
            stall_time_s=pl.sum("duration_s"),
            time_to_first_pick_s=pl.when(kind == "pick").then("time_s").min(),
        ),
        attempts.group_by("row").agg(
            last_ending=pl.last("ending"),
            is_object_lost=pl.col("ending").filter(is_carry).last().eq_missing("slip"),
            is_delivered=pl.last("is_delivery"),
        ),
        stalls.group_by("row").agg(stall_start=pl.last("start"), stall_stop=pl.last("stop")),
    ]
    summary = summary.with_columns(row=pl.int_range(pl.len()))
    for aggregate in aggregates:
        summary = summary.join(aggregate, on="row", how="left", maintain_order="left")
    has_grasps, has_hand = pl.col("grasp_problem").is_null(), pl.col("hand_extent").is_not_null()
    is_final = pl.col("stall_stop") > pl.col("tracked_s") - 0.5
    return summary.with_columns(
        pl.when(has_grasps).then(
            pl.col("picks", "missed_grasps", "slips", "releases").fill_null(0)
        ),
        pl.when(has_grasps, pl.col("hand_problem").is_null()).then(
            pl.col("placements").fill_null(0)
        ),
        pl.when(has_hand).then(pl.col("stalls", "stall_time_s").fill_null(0)),
        final_stall_s=pl.when(is_final).then(pl.col("stall_stop") - pl.col("stall_start")),
    ).drop("row", "stall_start", "stall_stop")
