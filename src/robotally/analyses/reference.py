"""The reference policy, usually a person, to which the other policies are related."""

import polars as pl

from robotally.analyses.stratified_runs import SERVED_NAME, select_policies
from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes

_HUMAN_POLICY_NAMES = ("human", "teleop", "teleoperation")


def resolve_reference(episodes: Episodes, reference: str | None) -> str | None:
    """Return `reference` as the data spells it; for None, the only policy named as a person."""
    if reference is not None:
        names = select_policies(episodes, [reference])[1]
        if len(names) > 1:
            cause = f"The reference {reference!r} has several serving arrangements."
            remedy = f"Name one of {format_list(map(repr, names))}."
            raise InputError(cause, remedy, code="ambiguous_reference")
        return names[0]
    policies = episodes.table.select("policy", "serving").unique()["policy"]
    humans = [name for name in policies if name.casefold() in _HUMAN_POLICY_NAMES]
    return humans[0] if len(humans) == 1 < len(policies) else None


def is_reference(reference: str | None) -> pl.Expr:
    """Match the rows of `reference`: a policy, or one serving arrangement of it."""
    return pl.col("policy").eq_missing(reference) | SERVED_NAME.eq_missing(reference)
