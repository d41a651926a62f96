"""Derive outcomes from success flags or sparse rewards. `dones` also marks timeouts: unused."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.readers.formats._datasets.diagnostics import report_missing_outcomes
from robotally.readers.formats._datasets.h5 import Hdf5File
from robotally.readers.formats.hdf5.dialects import ISAAC_LAB, LIBERO, Dialect

if TYPE_CHECKING:  # worker processes import this module, and must not import Polars
    from robotally.readers.options import SourceOptions


@dataclass(frozen=True)
class SuccessEvidence:
    """The candidate outcomes of one file.

    Attributes:
        successes: One flag per episode; None where it is not recorded.
        reward_values: Up to three distinct rewards, if `successes` is derived from rewards.
        step_counts: The episode lengths, if reading the rewards gave them.
    """

    successes: Sequence[bool | None]
    reward_values: frozenset[float] = frozenset()
    step_counts: Sequence[int] | None = None


def read_success_evidence(
    file: Hdf5File, groups: Sequence[str], dialect: Dialect
) -> SuccessEvidence:
    """Read the `success` attributes, the `success` arrays or the rewards of `groups`."""
    if dialect.name == ISAAC_LAB or file.read_attribute(groups[0], "success") is not None:
        flags = [file.read_attribute(group, "success") for group in groups]
        if any(isinstance(flag, str) for flag in flags):
            cause = "The success attributes are strings."
            raise InputError(cause, "Store them as booleans.", file.path, code="non_binary_success")
        return SuccessEvidence([None if flag is None else _reduce_flags(flag) for flag in flags])
    columns = dict(dialect.widths)
    if "success" in columns:
        return SuccessEvidence([_reduce_flags(file.read_array(f"{g}/success")) for g in groups])
    if not dialect.may_have_sparse_rewards or "rewards" not in columns:
        return SuccessEvidence([None] * len(groups))
    rewards = [file.read_array(f"{group}/rewards") for group in groups]
    values = frozenset(np.unique(np.concatenate(rewards, axis=None))[:3].tolist())
    return SuccessEvidence(
        [bool(array.any()) for array in rewards], values, list(map(len, rewards))
    )


def _reduce_flags(flags: ArrayLike) -> bool | None:
    """Return whether any flag is set. NaN and negative values are padding."""
    values = np.asarray(flags, np.float64)
    return bool((values > 0).any()) if (values >= 0).any() else None


def resolve_outcomes(
    evidence: Sequence[SuccessEvidence], dialect: Dialect, options: SourceOptions
) -> tuple[list[str | None], list[Diagnostic]]:
    """Return each episode's outcome, and the rule. Sparsity is tested over all files together."""
    successes = [success for file in evidence for success in file.successes]
    rewards = frozenset[float]().union(*(file.reward_values for file in evidence))
    # All-zero rewards are failures in robosuite, but placeholders in real-robot recordings.
    is_sparse = rewards == {0, 1} or (rewards == {0} and dialect.robots)
    if (rewards and not is_sparse) or all(success is None for success in successes):
        cause = f"These {dialect.name} episodes have no success flag and no sparse reward."
        if dialect.name == LIBERO:
            cause = (
                "LIBERO's files end every episode with a reward of 1, regardless of its outcome."
            )
        return [None] * len(successes), report_missing_outcomes(cause, options)
    diagnostics = []
    if rewards or "success" in dict(dialect.widths):
        criterion = "a sparse reward of 1" if rewards else "a success flag"
        message = f"In {dialect.name} episodes, {criterion} at any step is a success."
        diagnostics.append(Diagnostic("success_at_any_step", message))
    outcomes = {True: "success", False: "failure", None: None}
    return [outcomes[success] for success in successes], diagnostics
