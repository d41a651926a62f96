"""Which episodes are compared with which.

An arm is one policy's episodes of one task under one condition. A pair is a perturbed arm and its
baseline arm. A cell is the pairs of one policy, suite and condition: one row of the paper's table.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from robotally.analyses.design import InferenceDesign
from robotally.analyses.grouping import group_rows
from robotally.analyses.success import UNLABELLED
from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.batch import Bools, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import FILE, IS_LABELLED, IS_SUCCESS
from robotally.episodes.labels import find_label
from robotally.stats.groups import encode_keys, get_group_values

_UNPAIRED = ExclusionReason("unpaired_task", "of tasks that only one side ran")


@dataclass(frozen=True)
class Study:
    """The arms, pairs and cells of some episodes."""

    episodes: Episodes  # sorted by arm and cluster
    design: InferenceDesign  # of `episodes`, with a stratum for each task
    baseline: str
    cell_keys: Sequence[str]
    baseline_keys: Sequence[str]  # cells that agree on these share their baseline arms
    arms: pl.DataFrame  # `cell_keys` and task
    cells: pl.DataFrame  # `cell_keys`, the successes and success rate of each side, and `fall`
    unmatched_arms: pl.DataFrame  # the perturbed arms that have no baseline
    # Shape (episodes,).
    episode_arm: Ints
    episode_cluster: Ints  # shared by the repeats of one variant or start within an arm
    is_success: Bools
    # Shape (pairs,).
    perturbed_arm: Ints
    baseline_arm: Ints
    pair_cell: Ints


def build_study(
    episodes: Episodes, baseline: str, by_keys: Sequence[str], *, assume_independence: bool
) -> Study:
    """Pair each perturbed arm with its baseline arm.

    Raises:
        InputError: If there is no baseline, no outcome, or no pair.
    """
    baseline = _resolve_baseline(episodes.table, baseline)
    if not episodes.table.select(IS_LABELLED.any()).item():
        raise InputError(
            "No episode is labelled, and only successes are compared.",
            f"Name the column with {format_options(map={'success': Placeholder('COLUMN')})}, or "
            f"join outcomes with {format_options(labels=Placeholder('SHEET'))}.",
            episodes.table[FILE][0],
            code="no_outcomes",
        )
    episodes = episodes.filter_rows(IS_LABELLED, UNLABELLED)
    is_baseline = pl.col("condition") == baseline
    cell_keys = ["policy", "suite", *by_keys, "condition"]
    baseline_keys = ["policy", "suite"]
    baseline_keys += [key for key in by_keys if _splits_baseline(episodes.table, key, is_baseline)]

    def match_arms(table: pl.DataFrame) -> tuple[pl.DataFrame, Ints, pl.DataFrame]:
        arms, episode_arm = group_rows(table, [*cell_keys, "task"])
        indexed, join_keys = arms.with_row_index("_arm"), [*baseline_keys, "task"]
        baselines = indexed.filter(is_baseline).select(*join_keys, _baseline_arm="_arm")
        pairs = indexed.filter(~is_baseline).join(
            baselines, on=join_keys, how="left", nulls_equal=True, maintain_order="left"
        )
        return arms, episode_arm, pairs

    arms, arm, pairs = match_arms(episodes.table)
    unmatched_arms = pairs.filter(pl.col("_baseline_arm").is_null())
    pairs = pairs.drop_nulls("_baseline_arm")
    if pairs.is_empty():
        raise _build_no_pairs_error(arms, baseline)
    is_paired = np.isin(arm, pl.concat([pairs["_arm"], pairs["_baseline_arm"]]).to_numpy())
    if not is_paired.all():
        episodes = episodes.filter_rows(pl.lit(pl.Series(is_paired)), _UNPAIRED)
        arms, arm, pairs = match_arms(episodes.table)

    stratum = encode_labels(arms, ["suite", "task"])[arm]
    design = InferenceDesign.from_table(episodes.table, stratum, arm)
    factors = () if assume_independence else design.factors
    in_baseline = (arms["condition"] == baseline).to_numpy()[arm]
    cluster = _assign_clusters(replace(design, factors=factors), in_baseline)
    order = np.argsort(cluster, kind="stable")
    episodes, arm = replace(episodes, table=episodes.table[order]), arm[order]
    design = InferenceDesign(stratum[order], arm, tuple(f.select_runs(order) for f in factors), {})

    is_success = episodes.table.select(IS_SUCCESS).to_series().to_numpy()
    perturbed_arm = pairs["_arm"].to_numpy().astype(np.int64)
    baseline_arm = pairs["_baseline_arm"].to_numpy().astype(np.int64)
    cells, pair_cell = group_rows(pairs, cell_keys)
    for prefix, side in [("", perturbed_arm), ("baseline_", baseline_arm)]:
        successes = np.bincount(pair_cell, np.bincount(arm, is_success)[side])
        cells = cells.with_columns(
            pl.Series(f"{prefix}successes", successes).cast(pl.Int64),
            pl.Series(f"{prefix}rate", successes / np.bincount(pair_cell, np.bincount(arm)[side])),
        )
    return Study(
        episodes=episodes,
        design=design,
        baseline=baseline,
        cell_keys=cell_keys,
        baseline_keys=baseline_keys,
        arms=arms,
        cells=cells.with_columns(fall=(pl.col("baseline_rate") - pl.col("rate")).round(12)),
        unmatched_arms=unmatched_arms,
        episode_arm=arm,
        episode_cluster=cluster[order],
        is_success=is_success,
        perturbed_arm=perturbed_arm,
        baseline_arm=baseline_arm,
        pair_cell=pair_cell,
    )


def encode_labels(frame: pl.DataFrame, keys: Sequence[str]) -> Ints:
    """Return dense codes of the columns `keys`, without the natural order of `group_rows`."""
    codes = frame.select(pl.col(keys).rank("dense").fill_null(0).cast(pl.Int64))
    return encode_keys(*(column.to_numpy() for column in codes))


def add_serving_key(table: pl.DataFrame, by_keys: Sequence[str]) -> list[str]:
    """Add `serving` to `by_keys` if a policy has several arrangements under one condition."""
    keys = ["policy", "condition"]
    is_mixed = table["serving"].count() and table.n_unique([*keys, "serving"]) > table.n_unique(
        keys
    )
    return [*by_keys, "serving"] if is_mixed and "serving" not in by_keys else list(by_keys)


def find_mismatched_conditions(study: Study, field: str) -> list[str]:
    """Return the conditions in which some task has other values of `field` than its baseline."""
    if not study.episodes.table[field].count():
        return []
    table = study.episodes.table.select(field, _arm=study.episode_arm)
    values = (
        table.group_by("_arm").agg(pl.col(field).drop_nulls().unique().sort()).sort("_arm")[field]
    )
    perturbed, baseline = values.gather(study.perturbed_arm), values.gather(study.baseline_arm)
    differs = (perturbed != baseline) & (perturbed.list.len() > 0) & (baseline.list.len() > 0)
    conditions = study.arms["condition"].gather(study.perturbed_arm).filter(differs)
    return conditions.unique(maintain_order=True).to_list()


def _splits_baseline(table: pl.DataFrame, key: str, is_baseline: pl.Expr) -> bool:
    """False for a field such as a strength, which the baseline lacks or has its own value of."""
    values = table.select(pl.col(key).filter(is_baseline).drop_nulls().unique()).to_series()
    if len(values) != 1:
        return len(values) > 1
    return bool(table.select((~is_baseline & (pl.col(key) == values[0])).any()).item())


def _assign_clusters(design: InferenceDesign, in_baseline: Bools) -> Ints:
    """Return dense codes, increasing with the arm, for the repeats of a variant or else a start."""
    arm = design.cell
    first_row = np.arange(len(arm))
    is_assigned = np.zeros(len(arm), bool)
    for factor in (factor for factor in design.factors if factor.is_repeat):
        differs = factor.codes != get_group_values(arm, factor.codes)[arm]
        varies = (np.bincount(arm, differs) > 0)[arm]
        # A perturbed arm's only variant is one draw; any other constant is a label of the arm.
        is_used = (
            ~is_assigned
            & (factor.codes >= 0)
            & (varies | (factor.name == "variant") & ~in_baseline)
        )
        rows = np.flatnonzero(is_used)
        keys = arm[rows] * (factor.codes.max() + 1) + factor.codes[rows]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        first_row[rows] = rows[first][inverse]
        is_assigned |= is_used
    return encode_keys(arm, first_row)


def _resolve_baseline(table: pl.DataFrame, baseline: str) -> str:
    conditions = table["condition"].unique().sort().to_list()
    if (name := find_label(baseline, conditions)) is None:
        raise InputError(
            f"There is no baseline: no episode has the condition {baseline!r}. The conditions are "
            f"{format_list(conditions, 12)}.",
            f"Name the unperturbed one with {format_options(baseline=Placeholder('NAME'))}, or add "
            "its files.",
            table[FILE].sort()[0],
            code="missing_baseline",
            values={"conditions": conditions},
        )
    return name


def _build_no_pairs_error(arms: pl.DataFrame, baseline: str) -> InputError:
    is_baseline = pl.col("condition") == baseline
    baselines, perturbed = arms.filter(is_baseline), arms.filter(~is_baseline)
    column = Placeholder("COLUMN")
    if perturbed.is_empty():
        return InputError(
            f"Every episode has the condition {baseline!r}, so nothing is perturbed.",
            f"Name the conditions with {format_options(map={'condition': column})} or "
            f"{format_options(from_path='{policy}/{condition}')}.",
            code="no_perturbation",
        )
    key = next((k for k in ("policy", "suite") if not {*baselines[k]} & {*perturbed[k]}), "task")
    return InputError(
        f"No perturbed episode has a baseline of the same {key}: the baseline has "
        f"{format_list(baselines[key].unique().sort(), 3)}, and the others "
        f"{format_list(perturbed[key].unique().sort(), 3)}.",
        f"Make them agree with {format_options(set={key: Placeholder('NAME')})}, "
        f"{format_options(map={key: column})} or {format_option_name('from_path')}.",
        code="no_matching_baseline",
        values={"field": key},
    )
