"""The built-in metrics. To add one, write its function and add its `MetricSpec` to `METRICS`.

A function takes a `Block` that has the metric's signals, and returns an array of shape (episodes,).
"""

from collections.abc import Mapping, Sequence
from itertools import starmap
from math import inf

import numpy as np
import polars as pl

from robotally.core.entry_points import METRIC_GROUP, load_entry_points
from robotally.core.errors import InputError
from robotally.core.text import format_list
from robotally.episodes.batch import Floats, Signal
from robotally.kinematics.block import Block
from robotally.kinematics.chunks import CHUNK_JUMP_SPEC
from robotally.kinematics.columns import CLOCK_DURATION
from robotally.kinematics.custom import MetricFunction, build_custom_spec
from robotally.kinematics.events.metrics import EVENT_SPECS
from robotally.kinematics.regrasps import RegraspCounter
from robotally.kinematics.sparc import compute_spectral_arc_length
from robotally.kinematics.spec import MetricSpec

MAX_IDLE_SPEED = 0.005  # m/s

DURATION = pl.coalesce("duration_s", CLOCK_DURATION, pl.col("steps") / pl.col("rate_hz"))


def compute_mean_jerk(block: Block, signal: Signal = "ee") -> Floats:
    """Return the mean norm of the third difference of `signal`, divided by the period cubed."""
    counts = block.jerk_sample_counts
    scale = np.where(counts > 0, block.rate**3 / counts, np.nan)
    return block.segments.sum_rows(block.get_norms(signal).third) * scale


def compute_p95_jerk(block: Block) -> Floats:
    """Return the linear 0.95 quantile of the end effector's jerk, in m/s³."""
    third = block.get_norms("ee").third
    return block.segments.compute_quantiles(third, block.jerk_sample_counts, 0.95) * block.rate**3


def compute_joint_jerk(block: Block) -> Floats:
    """Return the mean jerk in joint space, in rad/s³."""
    return compute_mean_jerk(block, "joints")


def compute_ee_path(block: Block) -> Floats:
    """Return the end effector's path length, in m."""
    return block.compute_path_length("ee")


def compute_joint_path(block: Block) -> Floats:
    """Return the path length in joint space, in rad."""
    return block.compute_path_length("joints")


def compute_gripper_travel(block: Block) -> Floats:
    """Return the total variation of the gripper opening, in its unit."""
    return block.compute_path_length("gripper")


def compute_ldlj(block: Block) -> Floats:
    """Return the log dimensionless jerk, -ln(T³ / peak speed² x the integral of squared jerk).

    The sampling period cancels in that product.
    """
    sum_of_squares, step_counts = block.ee_third_sum_of_squares, block.segments.row_counts - 1
    max_step = np.maximum.reduceat(block.get_step_lengths("ee"), block.segments.first_rows)
    # At constant velocity the jerk is rounding error, whose logarithm is meaningless.
    is_zero = sum_of_squares <= block.jerk_sample_counts * (1e-11 * max_step) ** 2
    ldlj = -np.log(step_counts**3.0 * sum_of_squares / max_step**2)
    return np.where(is_zero | np.isnan(block.rate), np.nan, ldlj)


def compute_sparc(block: Block) -> Floats:
    """Return the spectral arc length of the end effector's speed."""
    return compute_spectral_arc_length(block.get_step_lengths("ee"), block.segments, block.rate)


def compute_idle_share(block: Block) -> Floats:
    """Return the share of steps in which the end effector is slower than `MAX_IDLE_SPEED`."""
    speed = block.get_step_lengths("ee") * block.segments.repeat_values(block.rate)
    idle_counts = block.segments.count_rows(speed < MAX_IDLE_SPEED) - 1  # a last row is no step
    is_undefined = np.isnan(block.rate + block.compute_path_length("ee"))
    return np.where(is_undefined, np.nan, idle_counts / (block.segments.row_counts - 1))


# fmt: off
METRICS = {spec.name: spec for spec in [
    MetricSpec("duration_s", "Duration", "s", (), DURATION),
    MetricSpec("jerk_mean", "Mean jerk", "m/s³", ("ee",), compute_mean_jerk),
    MetricSpec("jerk_p95", "P95 jerk", "m/s³", ("ee",), compute_p95_jerk),
    MetricSpec("joint_jerk_mean", "Joint jerk", "rad/s³", ("joints",), compute_joint_jerk),
    MetricSpec("path_length", "Path length", "m", ("ee",), compute_ee_path, needs_clock=False),
    MetricSpec("joint_path_length", "Joint path", "rad", ("joints",), compute_joint_path,
               needs_clock=False),
    MetricSpec("gripper_travel", "Gripper travel", "m", ("gripper",), compute_gripper_travel,
               needs_clock=False),
    MetricSpec("ldlj", "LDLJ", "", ("ee",), compute_ldlj, direction="higher", bounds=(-inf, 0)),
    MetricSpec("sparc", "SPARC", "", ("ee",), compute_sparc, direction="higher", bounds=(-inf, 0)),
    MetricSpec("regrasps", "Regrasps", "", ("gripper",), RegraspCounter, scale="absolute",
               needs_clock=False),
    MetricSpec("idle_share", "Idle share", "", ("ee",), compute_idle_share, bounds=(0, 1),
               scale="absolute"),
]}
# fmt: on
SINGLE_PASS_METRICS = tuple(METRICS)  # the others take further passes over the trajectories
METRICS |= {spec.name: spec for spec in (*EVENT_SPECS, CHUNK_JUMP_SPEC)}
PUBLISHED_METRICS = tuple(METRICS)[:7]  # those of "Is Success All You Need?"
_GROUPS = {"all": tuple(METRICS), "published": PUBLISHED_METRICS}
_GROUPS |= {"events": tuple(spec.name for spec in EVENT_SPECS)} | {n: (n,) for n in METRICS}


type MetricItem = str | MetricSpec | Mapping[str, MetricFunction]
type MetricSelection = MetricItem | Sequence[MetricItem] | None


def resolve_metrics(selection: MetricSelection, default: Sequence[str]) -> list[MetricSpec]:
    """Expand `selection` to specs: the built-in ones in the order of `METRICS`, then custom ones.

    Args:
        selection: Names of built-in or plugin metrics, "published", "events" or "all", which
            commas may separate; specs; and mappings from a name to a function of one trajectory.
        default: The names to use if `selection` is empty.
    """
    items = [selection] if isinstance(selection, str | MetricSpec | Mapping) else selection or []
    names: set[str] = set()
    custom_specs: list[MetricSpec] = []
    for item in items:
        match item:
            case str():
                for name in map(str.strip, item.split(",")):
                    if (built_in_names := _GROUPS.get(name.casefold())) is not None:
                        names.update(built_in_names)
                    else:
                        custom_specs.append(_load_plugin_spec(name))
            case MetricSpec():
                custom_specs.append(item)
            case Mapping():
                custom_specs += starmap(build_custom_spec, item.items())
            case _:
                raise InputError(
                    f"A metric must be a name or a mapping, got {item!r}.",
                    'Name a custom metric, as in {"height": function}.',
                    code="invalid_custom_metric",
                )
    selected = names if names or custom_specs else default
    specs = [spec for name, spec in METRICS.items() if name in selected]
    for spec in custom_specs:
        if METRICS.get(spec.name, spec) is not spec or spec.name in (s.name for s in specs):
            cause = f"There is already a metric named {spec.name!r}."
            raise InputError(cause, "Rename the custom metric.", code="invalid_custom_metric")
        specs.append(spec)
    return specs


def _load_plugin_spec(name: str) -> MetricSpec:
    """Return the metric that another package registers: a spec, or a function of one trajectory."""
    plugins = load_entry_points(METRIC_GROUP)
    if name not in plugins:
        raise InputError(
            f"There is no metric {name!r}.",
            f"Choose from {format_list([*_GROUPS, *plugins], 40)}.",
            code="unknown_metric",
            values={"metric": name},
        )
    plugin = plugins[name]
    return plugin if isinstance(plugin, MetricSpec) else build_custom_spec(name, plugin)
