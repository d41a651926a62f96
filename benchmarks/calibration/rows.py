"""One measured error rate or coverage, and the tables that print them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

type Kind = Literal["test", "gate", "interval", "power"]

# The bound on the share of trials, and whether it is an upper bound.
_REQUIREMENTS = {
    "test": (0.05, True),
    "gate": (0.025, True),
    "interval": (0.94, False),
    "power": (0.9, False),
}
_HEADINGS = {
    "test": "False claims (at most 5%)",
    "gate": "Passes at the margin (at most 2.5%)",
    "interval": "Coverage of 95% intervals",
    "power": "Power (at least 90%)",
}
_MAX_STANDARD_ERRORS = 3  # there are hundreds of figures


class Row(NamedTuple):
    """Whether each trial made a false claim, passed, covered the truth, or found the effect."""

    name: str
    scenario: str
    kind: Kind
    values: Sequence[bool] | np.ndarray | pl.Series

    @property
    def share(self) -> float:
        return float(np.mean(np.asarray(self.values)))

    @property
    def excess(self) -> float:
        """How far `share` is on the wrong side of its bound, in standard errors."""
        bound, is_upper = _REQUIREMENTS[self.kind]
        error = math.sqrt(bound * (1 - bound) / len(self.values))
        return (self.share - bound) / error * (1 if is_upper else -1)

    @property
    def is_met(self) -> bool:
        return self.excess <= _MAX_STANDARD_ERRORS

    def format_share(self) -> str:
        """Return the share as a table cell."""
        return f"{self.share:.1%}{'' if self.is_met else ' (missed)'}"


def check_coverage(table: pl.DataFrame, column: str, truth: float | pl.Series) -> pl.Series:
    """Return whether each row's limits of `column` contain `truth`, or are null."""
    low, high = table[f"{column}_low"], table[f"{column}_high"]
    if not low.count():
        raise ValueError(f"No trial has an interval for {column}.")
    return ~((low > truth + 1e-9) | (high < truth - 1e-9)).fill_null(False)


def reduce_trials(table: pl.DataFrame, claim: pl.Expr) -> pl.Series:
    """Return for each trial of an estimate's table whether any row makes `claim`."""
    return table.group_by("by:trial").agg(found=claim.any())["found"]


def format_tables(rows: Iterable[Row]) -> Iterator[str]:
    """Yield a Markdown table for each kind, with the worst row of each name and scenario."""
    worst: dict[tuple[Kind, str, str], Row] = {}
    for row in rows:
        key = row.kind, row.name, row.scenario
        worst[key] = max(worst.get(key, row), row, key=lambda candidate: candidate.excess)
    for kind, heading in _HEADINGS.items():
        keys = [key for key in worst if key[0] == kind]
        names, scenarios = (list(dict.fromkeys(key[i] for key in keys)) for i in (1, 2))
        if 2 * len(keys) > len(names) * len(scenarios):
            lines = [f"| {heading} | {' | '.join(scenarios)} |", "|---|" + "--:|" * len(scenarios)]
            for name in names:
                cells = (worst.get((kind, name, scenario)) for scenario in scenarios)
                lines.append(
                    f"| {name} | {' | '.join(c.format_share() if c else '' for c in cells)} |"
                )
            yield "\n".join(lines)
        elif keys:
            lines = [f"| {key[1]} | {key[2]} | {worst[key].format_share()} |" for key in keys]
            yield "\n".join([f"| {heading} | Scenario | Measured |", "|---|---|--:|", *lines])
