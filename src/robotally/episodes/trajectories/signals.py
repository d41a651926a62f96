"""Convert the signals of a reader to the form that the metrics use."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from robotally.episodes.batch import SIGNALS, Coordinates, Signal
from robotally.episodes.trajectories.segments import Segments
from robotally.episodes.trajectories.unwrap import unwrap_joints
from robotally_client.units import SI_SCALE_BY_UNIT


def list_recorded_forms(signals: Collection[Signal]) -> list[Signal]:
    """Return the signals to request from a reader: "fingers" can supply "gripper"."""
    return [name for name in SIGNALS if get_converted_name(name) in signals]


def get_converted_name(signal: Signal) -> Signal:
    """Return the key that `convert_signals` gives to `signal`."""
    return "gripper" if signal == "fingers" else signal


def select_signals(
    signals: Mapping[Signal, Coordinates], names: Iterable[Signal]
) -> dict[Signal, Coordinates]:
    """Return the entries of `signals` whose keys are in `names`, in the order of `signals`."""
    selected = set(names)
    return {name: values for name, values in signals.items() if name in selected}


def convert_signals(
    signals: Mapping[Signal, Coordinates], segments: Segments, units: Mapping[Signal, str]
) -> dict[Signal, Coordinates]:
    """Convert to metres and radians where `units` are known, and "fingers" to a "gripper" opening.

    Each signal has shape (coordinates, rows). Joints are unwrapped within each of `segments`.
    """
    converted: dict[Signal, Coordinates] = {}
    for name, values in signals.items():
        if (scale := SI_SCALE_BY_UNIT.get(units.get(name, ""), 1.0)) != 1:
            values = np.asarray(values, np.float64) * scale
        if name == "joints":
            converted[name] = unwrap_joints(values, segments, is_radians=name in units)
        elif name == "fingers":
            # A Panda's fingers have opposite signs in one simulator and equal signs in another.
            converted["gripper"] = [np.add(np.abs(values[0]), np.abs(values[1]), dtype=np.float64)]
        else:
            converted.setdefault(name, values)
    return converted
