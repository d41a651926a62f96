"""The rank correlation, over cells, of the fall in success rate with each metric's change."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from robotally.analyses.estimate import ResultTable
from robotally.analyses.robustness.arms import Study, encode_labels
from robotally.analyses.robustness.shifts import MetricShifts
from robotally.stats.multiplicity import Family
from robotally.stats.ranks import compute_spearman
from robotally.stats.stratified_ranks import compute_block_spearman_p_values


def correlate_with_success(
    study: Study, shifts: Sequence[MetricShifts], *, as_published: bool
) -> ResultTable:
    """Return Spearman's rho for each metric. Cells that share a baseline are dependent.

    `as_published` ignores that dependence, and uses `change_pct` for every metric.
    """
    fall, block = study.cells["fall"].to_numpy(), encode_labels(study.cells, study.baseline_keys)
    changes = np.array(
        [
            metric.cells[
                "change" if metric.is_absolute and not as_published else "change_pct"
            ].to_numpy()
            for metric in shifts
        ]
    )
    is_valid = ~np.isnan(changes)
    rho, p = np.transpose(
        [
            compute_spearman(fall[mask], row[mask])
            for row, mask in zip(changes, is_valid, strict=True)
        ]
    )
    if not as_published:
        # Metrics that are defined in the same cells share their permutations.
        for mask in np.unique(is_valid[~np.isnan(rho)], axis=0):
            rows = (is_valid == mask).all(axis=1) & ~np.isnan(rho)
            p[rows] = compute_block_spearman_p_values(
                fall[mask], changes[rows][:, mask], block[mask]
            )
    columns = {
        "metric": [metric.spec.name for metric in shifts],
        "rho": rho,
        "p": p,
        "p_adjusted": Family.from_tests(~np.isnan(p)).adjust_p_values(p),
        "cells": is_valid.sum(axis=1),
    }
    return ResultTable(pl.DataFrame(columns, nan_to_null=True), ["metric"])
