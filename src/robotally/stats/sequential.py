"""A paired test that may be read after every pair, and the run scores that it takes."""

import math
from collections.abc import Mapping
from typing import Literal, SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

from robotally.core.errors import InputError
from robotally.episodes.batch import Floats
from robotally.stats.group_sequential import PairedGateRule
from robotally.stats.noninferiority import FailOn
from robotally.stats.stopping import MartingaleRule, SignTestRule

type ScoreKind = Literal["binary", "graded", "wins"]
type State = Literal["continue", "a", "b", "undecided", "passed", "worse", "inconclusive"]

# The `scores` argument of `SequentialTest` for the output of `compute_run_scores`.
SCORE_KIND_BY_METRIC: Mapping[str, ScoreKind] = {
    "success": "binary",
    "completion": "graded",
    "uph": "wins",
    "time_to_success": "wins",
}

# Indexed by state code.
STATES: tuple[State, ...] = ("continue", "a", "b", "undecided")
GATE_STATES: tuple[State, ...] = ("continue", "passed", "worse", "inconclusive")
_SEARCH_GRID = np.arange(1, 33) / 32


@np.errstate(divide="ignore", invalid="ignore")
def compute_run_scores(
    metric: str,
    *,
    success: ArrayLike,
    items_moved: ArrayLike,
    items_total: ArrayLike,
    duration_s: ArrayLike,
) -> Floats:
    """Return each run's score on `metric`, a key of `SCORE_KIND_BY_METRIC`. Higher is better.

    On `time_to_success`, a success outscores any failure, an earlier success outscores a later
    one, and failures tie.
    """
    succeeded, moved, loaded, seconds = (
        np.asarray(values, np.float64) for values in (success, items_moved, items_total, duration_s)
    )
    scores = {
        "success": succeeded,
        "completion": moved / loaded,
        "uph": np.where(moved == 0, 0.0, 3600 * moved / seconds),
        "time_to_success": np.where(succeeded == 0, 0.0, 1 / (1 + seconds)),
    }
    return scores[metric]


class SequentialTest:
    """Compare two policies pair by pair, and stop as soon as there is a verdict.

    The error rate holds if `max_pairs` is fixed in advance, and pairs are independent and added in
    the order in which they ran.

    Args:
        max_pairs: The budget of pairs.
        alpha: The maximum probability of naming a winner between equal policies.
        scores: "binary" for success (0 or 1); "graded" to compare the means of scores in [0, 1];
            "wins" to count the pairs in which each policy has the higher of any two numbers.
        margin: Makes the test a gate, for "binary" or "graded" scores: is the first score's mean
            not lower than the second's by this much? It ends "passed", "worse" or "inconclusive",
            and passes a policy that is at the margin with probability at most `alpha` / 2.
        fail_on: With "worse", a gate does not end "inconclusive" while "worse" is still probable.

    Attributes:
        state: The value that `update` last returned.
    """

    def __init__(
        self,
        max_pairs: int = 100,
        alpha: float = 0.05,
        scores: ScoreKind = "binary",
        margin: float | None = None,
        fail_on: FailOn = "inconclusive",
    ) -> None:
        if not isinstance(max_pairs, int | np.integer) or max_pairs < 1:
            cause = f"max_pairs must be a positive integer, got {max_pairs!r}."
            raise InputError(cause, code="invalid_max_pairs")
        if not 0 < alpha < 1:
            raise InputError(f"alpha must be between 0 and 1, got {alpha!r}.", code="invalid_alpha")
        if scores not in SCORE_KIND_BY_METRIC.values():
            cause = f'scores must be "binary", "graded" or "wins", got {scores!r}.'
            raise InputError(cause, code="invalid_score_kind")
        if margin is not None and (scores == "wins" or not 0 <= margin < 1):
            raise InputError(
                f'margin must be at least 0 and under 1, with "binary" or "graded" scores; got '
                f"margin={margin!r} and scores={scores!r}.",
                code="invalid_margin",
            )
        if fail_on not in ("inconclusive", "worse"):
            cause = f'fail_on must be "inconclusive" or "worse", got {fail_on!r}.'
            raise InputError(cause, code="invalid_fail_on")
        self.max_pairs, self.alpha, self.scores, self.margin = max_pairs, alpha, scores, margin
        self.state: State = "continue"
        self._rule = (
            (MartingaleRule if scores == "graded" else SignTestRule)(max_pairs, alpha)
            if margin is None
            else PairedGateRule(max_pairs, alpha, margin, fail_on)
        )
        self._differences: list[float] = []

    def __repr__(self) -> str:
        return f"<SequentialTest: {self.state} after {self.pairs} of {self.max_pairs} pairs>"

    def update(self, score_a: SupportsFloat, score_b: SupportsFloat) -> State:
        """Add a pair, and return the state. After a verdict, further pairs are ignored."""
        a, b = self._validate_score(score_a), self._validate_score(score_b)
        if self.state == "continue":
            self._differences.append(a - b if self.scores == "graded" else (a > b) - (a < b))
            code = self._rule.add_pairs(np.full((1, 1), self._differences[-1])).item()
            self.state = (STATES if self.margin is None else GATE_STATES)[code]
        return self.state

    @property
    def pairs(self) -> int:
        """The number of pairs that the test has used."""
        return len(self._differences)

    @property
    def difference(self) -> float | None:
        """The mean of A - B; for "wins", the share of pairs won minus the share lost.

        After an early stop for a winner it is biased away from 0. `interval` allows for that.
        """
        return math.fsum(self._differences) / self.pairs if self.pairs else None

    @property
    def p(self) -> float:
        """The p-value: at most `alpha` exactly when there is a winner, or when a gate passes."""
        p = self._rule.compute_p_value()
        if self.margin is None or (p <= self.alpha) == (self.state == "passed"):
            return p
        return self.alpha + p * (self.state != "passed")  # between two looks

    @property
    def interval(self) -> tuple[float, float]:
        """Limits of `difference` that are valid at the stop.

        They exclude 0 only with a winner, and a gate's margin only if it passed.
        """
        if not self.pairs:
            return -1.0, 1.0
        if isinstance(self._rule, PairedGateRule):
            low, high = self._rule.compute_limits()
            return low if self.state == "passed" else min(low, -(self.margin or 0)), high
        differences = np.array(self._differences, np.float64)
        return (
            _find_lower_limit(self._rule, differences, self.state == "a"),
            -_find_lower_limit(self._rule, -differences, self.state == "b"),
        )

    def _validate_score(self, score: SupportsFloat) -> float:
        value = float(score)
        if not math.isfinite(value):
            raise InputError(f"A score must be finite, got {value}.", code="invalid_score")
        if self.scores == "binary" and value not in (0, 1):
            raise InputError(
                f'With scores="binary", a score must be 0 or 1, got {value:g}.',
                'Use scores="graded" to compare means, or scores="wins" to count wins.',
                code="invalid_score",
            )
        if self.scores == "graded" and not 0 <= value <= 1:
            raise InputError(
                f'With scores="graded", a score must be between 0 and 1, got {value:g}.',
                'Divide by the maximum score, or use scores="wins".',
                code="invalid_score",
            )
        return value


def _find_lower_limit(
    rule: MartingaleRule | SignTestRule, differences: Floats, is_winner: bool
) -> float:
    mean = float(differences.mean())
    low, high = (0.0, mean) if is_winner else (-1.0, min(mean, 0.0))
    for _ in range(3 if high > low else 0):
        means = low + (high - low) * _SEARCH_GRID
        first_kept = np.append(rule.reject_means(differences, means)[:-1], False).argmin()
        low, high = means[first_kept - 1] if first_kept else low, means[first_kept]
    return float(high if is_winner else low)
