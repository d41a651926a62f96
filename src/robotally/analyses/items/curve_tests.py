"""Test which policies' curves differ, and find those that cross."""

from itertools import combinations

import numpy as np
import polars as pl

from robotally.analyses.items.curves import CurveGrid
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.core.progress import track_progress
from robotally.episodes.batch import Floats, Ints
from robotally.stats.curve_distance import run_curve_test
from robotally.stats.multiplicity import Family
from robotally.stats.proportions import Z95
from robotally.stats.survival import Attempts

MAX_TESTED_POLICIES = 8  # of a split; the fastest are tested
MAX_TESTED_CLASSES = 500  # with more, each class has too few runs for a curve of its own

_MAX_RUNS_FOR_FULL_DRAWS = 5000

_SCHEMA = {
    "_a": pl.Int64,
    "a": pl.String,
    "b": pl.String,
    "classes": pl.Int64,
    "largest_gap": pl.Float64,
    "rmst_difference_s": pl.Float64,
    "p": pl.Float64,
    "p_adjusted": pl.Float64,
    "draws": pl.Int64,
    "crosses": pl.Boolean,
    "leads_first": pl.String,
    "crosses_at_s": pl.Float64,
}


def index_cells_by_class(runs: StratifiedRuns, cells: Ints) -> list[dict[int, int]]:
    """Return, for each system, its cell among `cells` for each class."""
    index: list[dict[int, int]] = [{} for _ in runs.names]
    systems, classes = runs.system_of_cell[cells].tolist(), runs.class_of_cell[cells].tolist()
    for system, stratum, cell in zip(systems, classes, cells.tolist(), strict=True):
        index[system][stratum] = cell
    return index


def compare_curves(
    runs: StratifiedRuns,
    attempts: Attempts,
    grid: CurveGrid,
    cells: Ints,
    rmst: Floats,
    horizon: float,
    as_published: bool,
) -> pl.DataFrame:
    """Return a row for each pair of systems that share a class among `cells`. `rmst` is by cell."""
    if np.bincount(runs.split_of_class).max() > MAX_TESTED_CLASSES:
        cells = cells[:0]
    cell_attempts = attempts.split_by_cell(runs.cell_of_run) if len(cells) else []
    index = index_cells_by_class(runs, cells)
    pairs = _select_pairs(runs, index, rmst)
    study = runs.study_of_system[[a for a, _ in pairs]]
    family_sizes = Family.from_tests(np.ones(len(pairs), bool), study).size.astype(int).tolist()
    rows = []
    with track_progress("Testing curves", len(pairs)) as advance:
        for (a, b), family_size in zip(pairs, family_sizes, strict=True):
            advance(1)
            shared = sorted(index[a].keys() & index[b].keys())
            cells_a, cells_b = ([index[system][c] for c in shared] for system in (a, b))
            strata = [(cell_attempts[index[a][c]], cell_attempts[index[b][c]]) for c in shared]
            run_count = sum(first.run_count + second.run_count for first, second in strata)
            # Enough draws for the smallest adjusted p-value to be well under 0.05.
            min_draw_count = 500 if run_count > _MAX_RUNS_FOR_FULL_DRAWS else 2000
            draw_count = max(min_draw_count, min(100 * family_size, 2800), 30 * family_size) - 1
            both, side = np.array(cells_a + cells_b), np.repeat([0, 1], len(shared))
            inflation = 1.0
            if not as_published:
                effect = runs.design.estimate_mean_effect(
                    grid.compute_scores, both, 0 * side, 1 - 2.0 * side
                )
                inflation = effect.compute_critical_value().item() / Z95
            distance, p = run_curve_test(
                strata, horizon, draw_count, with_replacement=as_published, inflation=inflation
            )
            crossing = grid.compute_bands(both, side).find_crossing()
            names = runs.names[a], runs.names[b]
            difference = float(np.mean(rmst[cells_a] - rmst[cells_b]))
            test = (distance, difference, p, min(1.0, p * family_size), draw_count)
            lead = (names[crossing[0]], crossing[1]) if crossing else (None, None)
            rows.append((a, *names, len(shared), *test, bool(crossing), *lead))
    table = pl.DataFrame(rows, _SCHEMA, orient="row")
    splits = [runs.systems[key].gather(table["_a"]) for key in runs.by]
    return table.select(*splits, pl.exclude("_a"))


def _select_pairs(
    runs: StratifiedRuns, index: list[dict[int, int]], rmst: Floats
) -> list[tuple[int, int]]:
    systems_by_split: dict[int, list[int]] = {}
    for system, split in enumerate(runs.split_of_system.tolist()):
        if index[system]:
            systems_by_split.setdefault(split, []).append(system)
    pairs = []
    for systems in systems_by_split.values():
        systems.sort(key=lambda system: rmst[list(index[system].values())].mean())
        candidates = combinations(sorted(systems[:MAX_TESTED_POLICIES]), 2)
        pairs += [(a, b) for a, b in candidates if index[a].keys() & index[b].keys()]
    return pairs
