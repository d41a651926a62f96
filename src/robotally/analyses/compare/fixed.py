"""Compare every pair of systems once, on all their runs."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.special import ndtri

from robotally.analyses.compare.options import CompareSettings
from robotally.analyses.compare.time_limits import TimeLimits
from robotally.analyses.compare.units import Units
from robotally.analyses.design import DesignSummary, has_enough_pairs
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.stats.differences import Difference
from robotally.stats.groups import sum_by_group
from robotally.stats.multiplicity import Family
from robotally.stats.noninferiority import Margin, compute_gate_limit, find_gate_growth


def compare_pairs(units: Units, settings: CompareSettings) -> tuple[pl.DataFrame, DesignSummary]:
    """Return a row for each pair of systems of a split, with `_a` before `_b`, and the design."""
    runs, observations, alpha = units.runs, units.observations, settings.test.alpha
    matcher = _Matcher(units, is_binary=settings.test.metric.name == "success")
    parts = [matcher.compare_with_later(first) for first in range(matcher.position.max())]
    table: pl.DataFrame = pl.concat(part[0] for part in parts)
    difference = Difference.concatenate([part[1] for part in parts])

    is_tested = ~np.isnan(difference.df) & table["_conflict"].is_null().to_numpy()
    family = Family.from_tests(is_tested, runs.study_of_system[table["_a"].to_numpy()])
    estimate, p = difference.estimate, difference.compute_p_value()
    limits = difference.compute_limits(family.adjust_alpha(alpha))
    converted = observations.convert_difference(estimate, *limits)
    score_a, score_b = (
        observations.convert_scores(
            np.exp(side.estimate) if units.scale == "log" else side.estimate
        )
        for side in (difference.a, difference.b)
    )
    class_count = difference.a.stratum_count
    scored_class_count = sum_by_group(units.system, None, runs.systems.height)
    is_paired = pl.Series(~np.isnan(difference.correlation))
    table = table.with_columns(
        score_a=score_a,
        score_b=score_b,
        **dict(zip(("difference", "difference_low", "difference_high"), converted, strict=True)),
        p=family.adjust_p_values(p),
        p_unadjusted=p,
        paired_on=pl.when(is_paired).then(pl.lit(units.pairing.field, pl.String)),
        classes=class_count.astype(int),
        design_effect=difference.design_effect.ratio,
        _family_size=family.size,
        _missing_class_count=(scored_class_count[table["_b"].to_numpy()] - class_count).astype(int),
        _growth=_estimate_growth(difference, family.adjust_alpha(alpha), 1.1),
        _fresh_growth=_estimate_growth(difference, alpha, 0),
        _is_reversed=pl.col("_pooled_difference") * estimate < -1e-12,
    )
    if settings.margin:
        table = table.with_columns(**_test_margin(units, difference, settings.margin, alpha))
    return table.fill_nan(None), units.summarize_design(difference.design_effect)


def _test_margin(
    units: Units, difference: Difference, margin: Margin, alpha: float
) -> dict[str, Floats]:
    """A gate passes only if every pair does, so its limits need no correction for the family."""
    horizon, advantage = units.observations.horizon, difference.orient(units.observations.sign)
    size = margin.resolve_size(difference.b.estimate, horizon)
    critical = advantage.compute_critical_value(alpha) * margin.get_error_factor(horizon)
    return {
        "_margin": size * (horizon or 1),
        "_gate_limit": compute_gate_limit(advantage, critical) * (horizon or 1),
        "_gate_growth": find_gate_growth(advantage, size, alpha),
    }


@np.errstate(divide="ignore", invalid="ignore")
def _estimate_growth(difference: Difference, alpha: float | Floats, min_factor: float) -> Floats:
    """Return how many times the runs give 80% power, if the estimated difference is true.

    The required distance from 0 is at least `min_factor` times the current half-width.
    """
    estimate, critical = difference.estimate, difference.compute_critical_value(alpha)
    half_width = np.where(estimate > 0, *difference.compute_half_widths(critical))
    error = half_width / critical * np.sqrt(difference.design_effect.ratio)
    required = np.maximum(error * (ndtri(0.8) - ndtri(alpha / 2)), min_factor * half_width)
    return np.where(estimate == 0, np.nan, (required / estimate) ** 2)


class _Matcher:
    """Compares the system at one position of each split with all later systems of the split.

    Intermediate arrays are indexed by the later system.
    """

    def __init__(self, units: Units, is_binary: bool) -> None:
        split = units.runs.split_of_system
        self.position = np.arange(len(split)) - np.searchsorted(split, split)
        self._units, self._is_binary, self._system_count = units, is_binary, len(split)
        self._time_limits = TimeLimits(units.runs)
        self._run_count, self._total_y, self._total_x = (
            sum_by_group(units.cell, units.run_count * values)
            for values in (1, units.terms.y, units.terms.x)
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def compare_with_later(self, first: int) -> tuple[pl.DataFrame, Difference]:
        units, count = self._units, self._system_count
        a, b = _match_keys(units.stratum, self.position[units.system], first)
        group = units.system[b]

        def sum_classes(values: Floats) -> Floats:
            return sum_by_group(group, values, count)

        cells_a, cells_b = units.estimates[a], units.estimates[b]
        difference = Difference.from_cells(
            cells_a, cells_b, group, units.scale, count, units.weight[b]
        )
        pooled_a, pooled_b = (
            sum_classes(self._total_y[s]) / sum_classes(self._total_x[s]) for s in (a, b)
        )
        run_counts = np.stack([sum_classes(self._run_count[side]) for side in (a, b)])
        pair_count = unmatched_count = np.full(count, np.nan)
        is_paired = np.zeros(count, bool)
        if units.pairing.field:
            units_a, units_b = self._match_units(first)
            system = units.system[units.cell[units_b]]
            cell_pair_count = sum_by_group(units.cell[units_b], None, len(units.system))[b]
            matched = np.stack(
                [sum_by_group(system, units.run_count[s], count) for s in (units_a, units_b)]
            )
            pair_count = sum_classes(cell_pair_count)
            unmatched_count = run_counts.sum(axis=0) - matched.sum(axis=0)
            min_unit_count = np.minimum(cells_a.run_count, cells_b.run_count)
            is_paired = has_enough_pairs(cell_pair_count, min_unit_count, group, count)
            run_counts = np.where(is_paired, matched, run_counts)
        difference = self._add_design_effect(difference, a[~is_paired[group]], b[~is_paired[group]])
        if is_paired.any():
            paired = self._compare_matched(units_a[is_paired[system]], units_b[is_paired[system]])
            choice = np.arange(count) + is_paired * count
            difference = Difference.concatenate([difference, paired])[choice]

        counts = {
            "runs_a": run_counts[0],
            "runs_b": run_counts[1],
            "pairs": pair_count,
            "unmatched": unmatched_count,
        }
        table = pl.DataFrame(counts, nan_to_null=True).cast(pl.Int64)
        table = table.with_columns(
            *self._find_conflicts(a, b), _pooled_difference=pooled_a - pooled_b
        )
        later = np.flatnonzero(self.position > first)
        table = table[later].with_columns(_a=later - self.position[later] + first, _b=later)
        return table, difference[later]

    def _match_units(self, first: int) -> tuple[Ints, Ints]:
        units = self._units
        a, b = _match_keys(units.match, self.position[units.system[units.cell]], first)
        if units.scale != "log":
            return a, b
        cell = units.cell[b]
        is_positive: Bools = np.all(
            [sum_by_group(cell, units.terms.y[s]) > 0 for s in (a, b)], axis=0
        )
        return a[is_positive[cell]], b[is_positive[cell]]

    def _compare_matched(self, a: Ints, b: Ints) -> Difference:
        units = self._units
        cells, cell = np.unique(units.cell[b], return_inverse=True)
        group, weight = units.system[cells], units.weight[cells]
        difference = Difference.from_pairs(
            units.terms[a],
            units.terms[b],
            cell,
            group,
            units.scale,
            self._system_count,
            weight,
            is_binary=self._is_binary,
        )
        if not units.runs.design.factors:
            return difference
        pair_weight = (weight / sum_by_group(cell))[cell]
        effect = units.estimate_effect(
            np.concatenate([a, b]),
            np.concatenate([pair_weight, -pair_weight]),
            np.tile(group[cell], 2),
            np.tile(b, 2),
        )
        return replace(difference, design_effect=effect)

    def _add_design_effect(self, difference: Difference, a: Ints, b: Ints) -> Difference:
        """Add the design effect of the unpaired comparisons of the cells `a` and `b`."""
        units = self._units
        if not units.runs.design.factors:
            return difference
        cells = np.concatenate([a, b])
        weight = np.repeat([1, -1], len(a)) * units.weight[cells] / units.estimates.run_count[cells]
        members, index = units.list_units(cells)
        group = np.tile(units.system[b], 2)[index]
        effect = units.estimate_effect(members, weight[index], group, members)
        return replace(difference, design_effect=effect)

    def _find_conflicts(self, a: Ints, b: Ints) -> list[pl.Series]:
        units, observations = self._units, self._units.observations
        horizon = observations.horizon if observations.is_single_goal else None
        cells = units.source_cell[a], units.source_cell[b]
        return self._time_limits.describe_comparisons(
            *cells, units.system[b], self._system_count, horizon
        )


def _match_keys(key: Ints, position: Ints, first: int) -> tuple[Ints, Ints]:
    """Return the rows at position `first` and the rows at later positions with the same key."""
    row_of_key = np.full(key.max(initial=0) + 1, -1)
    first_rows = np.flatnonzero(position == first)
    row_of_key[key[first_rows]] = first_rows
    later_rows = np.flatnonzero((position > first) & (row_of_key[key] >= 0))
    return row_of_key[key[later_rows]], later_rows
