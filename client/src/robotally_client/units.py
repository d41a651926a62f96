"""Units of signals. Metrics are in metres and radians wherever the unit is known."""

import math
from collections.abc import Mapping

from robotally_client.errors import InputError
from robotally_client.fields import SIGNALS, Signal
from robotally_client.text import format_list

_METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_RADIANS_PER_UNIT = {"rad": 1.0, "deg": math.pi / 180}
_ALIASES = {"°": "deg", "degrees": "deg", "radians": "rad", "metres": "m", "meters": "m"}

SI_SCALE_BY_UNIT = _METRES_PER_UNIT | _RADIANS_PER_UNIT
SI_UNITS: Mapping[Signal, str] = {"ee": "m", "joints": "rad", "fingers": "m"}

_UNITS_BY_SIGNAL = {
    "ee": _METRES_PER_UNIT,
    "joints": _RADIANS_PER_UNIT,
    "fingers": SI_SCALE_BY_UNIT,
    "gripper": SI_SCALE_BY_UNIT,
    "action": {},
    "chunk_start": {},
}


def parse_unit(signal: Signal, spelling: str | None) -> str | None:
    """Return the canonical unit for `spelling`, or None if it is not a unit of `signal`."""
    unit = (spelling or "").strip().casefold()
    unit = _ALIASES.get(unit, unit)
    return unit if unit in _UNITS_BY_SIGNAL[signal] else None


def validate_units(units: Mapping[str, str]) -> dict[Signal, str]:
    """Return the canonical unit of each signal in `units`. Other keys are ignored.

    Raises:
        InputError: A value is not a unit of its signal.
    """
    canonical_units = {}
    for signal in filter(units.__contains__, SIGNALS):
        unit = parse_unit(signal, str(units[signal]))
        if unit is None:
            raise InputError(
                f"{units[signal]!r} is not a unit of {signal}.",
                f"Its units are {format_list(_UNITS_BY_SIGNAL[signal]) or 'never converted'}.",
                code="unknown_unit",
                values={"name": signal, "unit": units[signal]},
            )
        canonical_units[signal] = unit
    return canonical_units
