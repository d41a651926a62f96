"""Assign a failure mode to each failed episode, and estimate each mode's share."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from robotally.analyses.design import InferenceDesign
from robotally.analyses.estimate import ResultTable
from robotally.analyses.grouping import group_rows
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.fields import BLANKS, IS_LABELLED, IS_SUCCESS
from robotally.episodes.labels import normalize_label_column
from robotally.stats.proportions import compute_wilson_limits

FAILURE_MODES = (
    "never_moved",
    "never_closed",
    "missed",
    "slipped",
    "placed_wrongly",
    "stalled",
    "unknown",
)
UNTAGGED = "untagged"
OTHER_TAGS = "other tags"
MAX_TAG_COUNT = 40  # rarer tags are pooled, so that a column of free text stays one table
MAX_STILL_EXTENT_M = 0.02
MIN_FINAL_STALL_S = 3.0

IS_FAILURE = IS_LABELLED & ~IS_SUCCESS

_GRASP_MODES = ("never_closed", "missed", "slipped", "placed_wrongly")


def classify_failures(table: pl.DataFrame, detected: pl.DataFrame) -> pl.Series:
    """Return the first mode whose rule each failure meets; null without a trajectory.

    `detected` is `Detection.episodes` for the episode `table`.
    """
    ending, has_grasps = pl.col("last_ending"), pl.col("grasp_problem").is_null()
    is_single_goal = pl.col("items_total").fill_null(1) <= 1
    is_wrong = is_single_goal | (~pl.col("is_delivered") & pl.col("placements").is_not_null())
    rules = {
        "never_moved": pl.col("hand_extent") < MAX_STILL_EXTENT_M,
        "never_closed": has_grasps & ending.is_null(),
        "missed": (ending == "missed_grasp") & ~pl.col("is_object_lost"),
        "slipped": pl.col("is_object_lost"),
        "placed_wrongly": (ending == "release") & is_wrong,
        "stalled": pl.col("final_stall_s") >= MIN_FINAL_STALL_S,
    }
    # A harness error interrupts an episode, so its trajectory does not show why it failed.
    is_own = pl.col("outcome") != "error"
    mode = pl.coalesce(
        *(pl.when(is_own & rule).then(pl.lit(name)) for name, rule in rules.items()),
        pl.lit("unknown"),
    )
    has_trajectory = pl.col("grasp_problem").ne_missing("no_trajectory")
    frame = detected.with_columns(table["outcome"], table["items_total"])
    return frame.select(pl.when(IS_FAILURE & has_trajectory).then(mode)).to_series()


def read_failure_tags(table: pl.DataFrame) -> pl.Series:
    """Return each failure's own `failure_mode`, with one spelling for equal labels."""
    if "failure_mode" not in table.columns:
        return pl.Series([None] * table.height, dtype=pl.String)
    text = pl.col("failure_mode").cast(pl.String).str.strip_chars()
    key = normalize_label_column(text)
    tags = table.select(tag=pl.when(IS_FAILURE & ~key.is_in(list(BLANKS))).then(text), key=key)
    return tags.select(
        pl.when(pl.col("tag").is_not_null()).then(
            pl.col("tag").drop_nulls().mode().max().over("key")
        )
    ).to_series()


def tabulate_failure_modes(
    table: pl.DataFrame, keys: Sequence[str], design: InferenceDesign
) -> ResultTable:
    """Count the failures of each group `keys` by mode, separately for tags and detected modes.

    `table` has the columns `_tag`, `_detected_mode` and `_has_grasps`.
    """
    groups, group = group_rows(table, keys)
    is_failure = table.select(IS_FAILURE).to_series().to_numpy()
    is_labelled = table.select(IS_LABELLED).to_series().to_numpy()

    def find_groups(mask: Bools) -> Bools:
        return np.bincount(group, mask, groups.height) > 0

    def tabulate_mode(origin: str, name: str, is_mode: Bools, is_covered: Bools) -> pl.DataFrame:
        is_counted = is_failure & is_covered
        counts = {"count": is_mode & is_counted, "failures": is_counted}
        counts["episodes"] = is_labelled & is_covered
        columns = {n: np.bincount(group[m], minlength=groups.height) for n, m in counts.items()}
        shares = estimate_shares("share", is_mode, is_counted, group, design)
        shares |= estimate_shares("rate", is_mode, counts["episodes"], group, design)
        series = (pl.Series(n, v, nan_to_null=True) for n, v in (columns | shares).items())
        labels = pl.lit(name).alias("failure_mode"), pl.lit(origin).alias("origin")
        return groups.with_columns(*labels, *series).with_row_index("_group")

    parts, tags, modes = [], table["_tag"], table["_detected_mode"]
    frequent = tags.drop_nulls().value_counts().sort("count", "_tag", descending=[True, False])
    names = frequent["_tag"].head(MAX_TAG_COUNT).to_list()
    is_tagged = find_groups(tags.is_not_null().to_numpy())[group]
    tags = (
        table.select(
            pl.when(pl.col("_tag").is_in(names))
            .then("_tag")
            .when(tags.is_not_null())
            .then(pl.lit(OTHER_TAGS))
        )
        .to_series()
        .fill_null(UNTAGGED)
    )
    for name in dict.fromkeys([*names, OTHER_TAGS, UNTAGGED]):
        if (is_mode := (tags == name).to_numpy() & is_failure & is_tagged).any():
            parts.append(tabulate_mode("annotated", name, is_mode, is_tagged))

    is_tracked = modes.is_not_null().to_numpy()
    is_covered = find_groups(is_tracked)[group]
    has_grasps = find_groups(table["_has_grasps"].to_numpy())[group]
    for name in FAILURE_MODES:
        is_mode = (modes.fill_null("unknown") == name).to_numpy() & is_failure
        is_shown = is_covered & has_grasps if name in _GRASP_MODES else is_covered
        parts.append(tabulate_mode("detected", name, is_mode, is_shown))
    frame = pl.concat(parts).filter(pl.col("failures") > 0).sort("_group", maintain_order=True)
    return ResultTable(frame.drop("_group"), [*keys, "origin", "failure_mode"])


@np.errstate(divide="ignore", invalid="ignore")
def estimate_shares(
    name: str, is_hit: Bools, is_counted: Bools, group: Ints, design: InferenceDesign
) -> dict[str, Floats]:
    """Return the columns `name`, `name_low` and `name_high`: each group's share of `is_hit`.

    The interval is Wilson's, among the episodes `is_counted`, and allows for clusters.
    """
    rows, group_count = np.flatnonzero(is_counted), int(group.max(initial=-1)) + 1
    scores = is_hit[rows].astype(np.float64)
    size = np.bincount(group[rows], minlength=group_count)
    share = np.bincount(group[rows], scores, group_count) / size
    effect = design.estimate_effect(
        scores, np.ones(len(rows)), group[rows], rows=rows, group_count=group_count
    )
    low, high = compute_wilson_limits(share, size, effect.compute_critical_value())
    return {name: share, f"{name}_low": low, f"{name}_high": high}
