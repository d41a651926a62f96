"""The weight of each item class in a production mix."""

import math
import re
from collections.abc import Mapping, Sequence

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.labels import find_label

# Weights by class, or text of the form "towels=3,spoons=1".
type Weights = Mapping[str, float] | str | Sequence[str] | None


def resolve_class_weights(weights: Weights, classes: pl.Series) -> dict[str, float] | None:
    """Return positive shares that sum to 1, keyed by the spellings in `classes`, or None."""
    if not weights:
        return None
    option, classes = format_option_name("weights"), classes.sort()
    remedy = (
        f"The classes are {format_list(classes, 20)}. For example: "
        f"{format_options(weights={classes[0]: 3})}"
    )
    if isinstance(weights, Mapping):
        assignments = [(str(name), str(weight)) for name, weight in weights.items()]
    else:
        text = weights if isinstance(weights, str) else ",".join(weights)
        *parts, remainder = re.split(r"=([^,=]*)(?:,|$)", text)
        if remainder.strip():
            cause = f"{remainder!r} in {option} is not of the form CLASS=WEIGHT."
            raise InputError(cause, remedy, code="invalid_weights")
        assignments = list(zip(parts[::2], parts[1::2], strict=True))
    weight_by_class: dict[str, float] = {}
    for name, weight_text in assignments:
        label = find_label(name, classes)
        if label is None or label in weight_by_class:
            cause = f"{option} names {name.strip()!r}, which is not a class or is repeated."
            raise InputError(cause, remedy, code="unknown_class")
        number = pl.Series([weight_text.strip().removesuffix("%")])
        weight = number.cast(pl.Float64, strict=False)[0]
        if weight is None or not 0 <= weight < math.inf:
            cause = f"The weight of {label} must be a non-negative number, got {weight_text!r}."
            raise InputError(cause, remedy, code="invalid_weights")
        weight_by_class[label] = weight
    total = sum(weight_by_class.values())
    if not 0 < total < math.inf:
        cause = f"The sum of {option} must be positive and finite, got {total:g}."
        raise InputError(cause, remedy, code="invalid_weights")
    return {name: weight / total for name, weight in sorted(weight_by_class.items()) if weight}
