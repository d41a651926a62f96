"""The units of a fixed-size comparison: runs, with the repeats of a block or start averaged."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
import polars as pl

from robotally.analyses.compare.observations import Observations
from robotally.analyses.design import DesignSummary
from robotally.analyses.stratified_runs import StratifiedRuns
from robotally.episodes.batch import Floats, Ints
from robotally.stats.clusters import DesignEffect
from robotally.stats.groups import sum_by_group
from robotally.stats.samples import expand_ranges
from robotally.stats.stratified import Scale


class Units:
    """The usable runs as units, sorted by cell. Only the cells that have a unit are indexed.

    Attributes:
        terms: The mean terms of each unit.
        run_count: The number of runs of each unit.
        match: Equal for the units that can be paired.
        cell: The cell of each unit, as an index into `source_cell`.
        source_cell: The cells of `runs` that have a unit.
        estimates: The estimate of each cell.
        system: The system of each cell.
        stratum: The class of each cell.
        weight: The weight of each cell's class.
    """

    def __init__(
        self,
        runs: StratifiedRuns,
        observations: Observations,
        scale: Scale,
        class_weights: Mapping[str, float] | None,
    ) -> None:
        self.runs, self.observations, self.scale = runs, observations, scale
        self.pairing = runs.design.find_pairing(observations.is_usable, runs.systems.height)
        self._usable, stride = np.flatnonzero(observations.is_usable), runs.table.height
        keys = (runs.cell_of_run * stride + self.pairing.match)[self._usable]
        keys, self._unit_of_run = np.unique(keys, return_inverse=True)
        self.source_cell, self.cell = np.unique(keys // stride, return_inverse=True)
        self.terms = observations.terms[self._usable].average_by(self._unit_of_run)
        self.run_count, self.match = sum_by_group(self._unit_of_run), keys % stride
        self.estimates = self.terms.estimate_cells(self.cell, scale)[0]
        self.system = runs.system_of_cell[self.source_cell]
        self.stratum = runs.class_of_cell[self.source_cell]
        self.weight = get_cell_weights(runs, class_weights)[self.source_cell]

    def list_units(self, cells: Ints) -> tuple[Ints, Ints]:
        """Return every unit of `cells`, and the position in `cells` that it belongs to."""
        size = self.estimates.run_count.astype(np.int64)
        return expand_ranges((np.cumsum(size) - size)[cells], size[cells])

    def estimate_effect(self, units: Ints, weight: Floats, group: Ints, pair: Ints) -> DesignEffect:
        """Return, for each system index in `group`, the design effect of a weighted sum of `units`.

        `pair` is equal for the units whose dependence the interval already allows for.
        """
        size = self.run_count.astype(np.int64)
        positions, index = expand_ranges((np.cumsum(size) - size)[units], size[units])
        rows = self._rows_by_unit[positions]
        return self.runs.design.estimate_effect(
            self._scores[rows],
            (weight / size[units])[index],
            group[index],
            rows=rows,
            unit=pair[index],
            group_count=self.runs.systems.height,
        )

    def summarize_design(self, effect: DesignEffect) -> DesignSummary:
        """Describe the design that `effect` used."""
        if not self.runs.design.factors:
            return DesignSummary()
        return self.runs.design.summarize_effect(effect, self._scores, self.runs.system_of_run)

    @cached_property
    def _rows_by_unit(self) -> Ints:
        return np.asarray(self._usable[np.argsort(self._unit_of_run, kind="stable")])

    @cached_property
    def _scores(self) -> Floats:
        scores = np.full(self.runs.table.height, np.nan)
        terms, cell = self.observations.terms[self._usable], self.cell[self._unit_of_run]
        scores[self._usable] = terms.compute_pseudo_values(cell, self.scale)
        return scores


def get_cell_weights(runs: StratifiedRuns, class_weights: Mapping[str, float] | None) -> Floats:
    """Return each cell's weight. The classes of one task share the task's weight equally."""
    if not class_weights:
        return np.ones(runs.cells.height)
    classes = runs.classes.with_columns(_weight=runs.classes["task"].replace_strict(class_weights))
    weights = classes.select(pl.col("_weight") / pl.len().over("_split", "task")).to_series()
    return np.asarray(weights.to_numpy()[runs.class_of_cell])
