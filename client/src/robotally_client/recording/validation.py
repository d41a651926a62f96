"""Validate recorded values. A log is append-only, so an unreadable value must not enter it."""

import math
from collections.abc import Mapping
from typing import Any

from robotally_client.errors import InputError
from robotally_client.fields import FLOAT_FIELDS, INTEGER_FIELDS, LABELS, OUTCOMES
from robotally_client.text import format_list

_MAX_NUMBER = 1e12
_RESERVED_FIELDS = {"episode", "outcome", "success", "initial_row", "rate_hz", "rate_source"}


def validate_fields(fields: Mapping[str, object]) -> dict[str, Any]:
    """Convert numeric fields to numbers and all others to text. Omit those that are None."""
    validated: dict[str, Any] = {}
    for name, value in fields.items():
        if name in _RESERVED_FIELDS or name.startswith("_"):
            raise InputError(
                f"The field name {name!r} is reserved.",
                "Use another name.",
                code="reserved_field",
                values={"name": name},
            )
        if value is None:
            continue
        if name in LABELS:
            validated[name] = validate_label(name, value)
        elif name in INTEGER_FIELDS or name in FLOAT_FIELDS:
            validated[name] = validate_number(name, value)
        else:
            validated[name] = convert_to_text(value)
    return validated


def validate_label(name: str, value: object) -> str:
    """Return the identity field `name` as stripped text, which must not be empty."""
    if not (label := convert_to_text(value).strip()):
        raise InputError(
            f"{name} must not be blank, got {value!r}.",
            "Pass a name, or omit it.",
            code="blank_label",
            values={"name": name},
        )
    return label


def convert_to_text(value: object) -> str:
    """Return `str(value)` with lone surrogates escaped, so that it encodes as UTF-8."""
    return str(value).encode(errors="backslashreplace").decode()


def validate_number(name: str, value: Any) -> float:
    """Return `value` as a finite, non-negative number; as an int if `name` is a count."""
    is_integer_field = name in INTEGER_FIELDS
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number <= _MAX_NUMBER or (is_integer_field and not number.is_integer()):
        expected_type = "an integer" if is_integer_field else "a number"
        raise InputError(
            f"{name} must be {expected_type} from 0 to {_MAX_NUMBER:g}, got {value!r}.",
            code="invalid_number",
            values={"name": name},
        )
    return int(number) if is_integer_field else number


def validate_rate(rate: float) -> float:
    """Return the control `rate` in Hz as a positive float."""
    if not (rate_hz := validate_number("rate", rate)):
        raise InputError(
            f"rate must be positive, got {rate!r}.",
            "Pass the control rate in Hz.",
            code="invalid_number",
            values={"name": "rate"},
        )
    return rate_hz


def parse_outcome(value: object) -> str | None:
    """Convert an outcome name or a success flag to one of `OUTCOMES`; None is unlabelled."""
    if value is None or (isinstance(value, str) and value in OUTCOMES):
        return None if value == "unlabelled" else value
    if value in (0, 1):
        return "success" if value else "failure"
    raise InputError(
        f"{value!r} is not an outcome.",
        f"Pass True, False, or one of {format_list(OUTCOMES)}.",
        code="unknown_outcome",
    )
