"""Bonferroni's correction, which gives simultaneous intervals that agree with the p-values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from robotally.episodes.batch import Bools, Floats, Ints


@dataclass(frozen=True)
class Family:
    """For each test that a result prints, the number of tests that it shares alpha with."""

    size: Floats

    @classmethod
    def from_tests(cls, is_tested: Bools, study: Ints | None = None) -> Self:
        """Count the tests that could reject.

        Args:
            is_tested: False for a row that has no p-value, whatever its outcomes.
            study: The index of each row's study, where one array holds several simulated studies.
                By default all rows are one family.
        """
        study = np.zeros(len(is_tested), np.int64) if study is None else study
        return cls(np.maximum(np.bincount(study, is_tested), 1.0)[study])

    def adjust_alpha(self, alpha: float) -> Floats:
        """Return the level of each test, for a family-wise error rate of `alpha`."""
        return alpha / self.size

    def adjust_p_values(self, p: Floats) -> Floats:
        """Return p-values that may be compared with the family-wise error rate."""
        return np.minimum(p * self.size, 1)
