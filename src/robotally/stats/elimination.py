"""Find the best of several policies by sequential elimination.

Each pair of policies has a sequential test. A policy that loses any test is eliminated, and a
survivor runs only while it has an open test against another survivor. The best policy has
`policy_count - 1` tests, each of which it loses with a probability of at most
`alpha / (policy_count - 1)`, so it is eliminated with a probability of at most `alpha`.

Pairs are indexed in the order of `itertools.combinations(range(policy_count), 2)`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from robotally.episodes.batch import Bools, Ints
from robotally.stats.stopping import A_WINS, B_WINS, CONTINUE, SignTestRule


class StudyOutcomes(NamedTuple):
    """The operating characteristics of a stopping rule. "Best" means the highest success rate."""

    mean_run_count: float
    best_eliminated_rate: float  # the share of studies in which the best policy loses a test
    best_named_rate: float  # the share in which it is the only policy that loses none


def compute_pair_alpha(alpha: float, policy_count: int, *, eliminate: bool) -> float:
    """Return the two-sided level of each pair's test.

    Without `eliminate` it is the Bonferroni share of `alpha` among all pairs.
    """
    if eliminate and policy_count > 2:
        return 2 * alpha / (policy_count - 1)
    return alpha / max(1, math.comb(policy_count, 2))


def find_survivors(pair_states: Ints, policy_count: int) -> Bools:
    """Map state codes, shape (..., pairs), to whether each policy lost no test, (..., policies)."""
    is_first, is_second = _build_incidence(policy_count)
    has_lost = (pair_states == B_WINS) @ is_first | (pair_states == A_WINS) @ is_second
    return np.asarray(~has_lost)


def find_active_policies(pair_states: Ints, policy_count: int, *, eliminate: bool) -> Bools:
    """Map state codes, shape (..., pairs), to whether each policy runs next, (..., policies).

    Without `eliminate`, all policies run while any test is open.
    """
    is_open = pair_states == CONTINUE
    if not eliminate:
        return np.repeat(is_open.any(axis=-1, keepdims=True), policy_count, axis=-1)
    is_first, is_second = _build_incidence(policy_count)
    is_contested = is_open & _select_pairs(find_survivors(pair_states, policy_count))
    return np.asarray(is_contested @ (is_first | is_second))


def simulate_studies(
    success_rates: ArrayLike,
    max_blocks: int,
    alpha: float = 0.05,
    trial_count: int = 2000,
    *,
    eliminate: bool = True,
    seed: int = 0,
) -> StudyOutcomes:
    """Simulate `trial_count` station studies of independent successes.

    Args:
        success_rates: Each policy's probability of success, shape (policies,).
        max_blocks: The budget. A block has one run of each active policy.
        alpha: The study's error rate.
        trial_count: The number of simulated studies.
        eliminate: False simulates the rule under which every pair is tested to its end.
        seed: The seed of the random generator.
    """
    rates, rng = np.asarray(success_rates, np.float64), np.random.default_rng(seed)
    policy_count = len(rates)
    first, second = np.triu_indices(policy_count, 1)
    states = np.full((trial_count, len(first)), CONTINUE)
    pair_alpha = compute_pair_alpha(alpha, policy_count, eliminate=eliminate)
    rule = SignTestRule(max_blocks, pair_alpha, states.size)
    run_count = 0
    for _ in range(max_blocks):
        is_active = find_active_policies(states, policy_count, eliminate=eliminate)
        if not is_active.any():
            break
        run_count += int(is_active.sum())
        successes = (rng.random((trial_count, policy_count)) < rates).astype(np.float64)
        differences = successes[:, first] - successes[:, second]
        # The rule advances every test. A policy never becomes active again, so the states of
        # the tests that it has left are simply ignored.
        new_states = rule.add_pairs(differences.reshape(-1, 1)).reshape(states.shape)
        states = np.where((states == CONTINUE) & _select_pairs(is_active), new_states, states)
    survivors = find_survivors(states, policy_count)
    has_best = survivors[:, rates.argmax()]
    return StudyOutcomes(
        mean_run_count=run_count / trial_count,
        best_eliminated_rate=float(np.mean(~has_best)),
        best_named_rate=float(np.mean(has_best & (survivors.sum(axis=1) == 1))),
    )


def _build_incidence(policy_count: int) -> tuple[Bools, Bools]:
    """Return whether each policy is the first, and the second, of each pair: (pairs, policies)."""
    first, second = np.triu_indices(policy_count, 1)
    identity = np.eye(policy_count, dtype=np.bool_)
    return identity[first], identity[second]


def _select_pairs(is_selected: Bools) -> Bools:
    """Return whether both policies of each pair are selected."""
    first, second = np.triu_indices(is_selected.shape[-1], 1)
    return np.asarray(is_selected[..., first] & is_selected[..., second])
