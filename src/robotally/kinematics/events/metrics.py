"""Event counts and times as motion metrics."""

from dataclasses import replace
from functools import partial

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.episodes.batch import Floats
from robotally.episodes.collection import Episodes
from robotally.kinematics.spec import EpisodesFunction, MetricSpec


def _compute_metric(name: str, episodes: Episodes) -> tuple[Floats, list[Diagnostic]]:
    # Every motion analysis imports this module, and few detect events.
    from robotally.kinematics.events.detection import detect_events
    from robotally.kinematics.events.diagnostics import build_detection_diagnostics

    detection = detect_events(episodes)
    values = detection.episodes[name].cast(pl.Float64).to_numpy()
    return values, list(build_detection_diagnostics(episodes.table, detection))


def _declare_metric(name: str, label: str, unit: str = "") -> MetricSpec:
    compute = EpisodesFunction(partial(_compute_metric, name))
    return MetricSpec(name, label, unit, (), compute, scale="absolute")


EVENT_SPECS = (
    replace(_declare_metric("picks", "Picks"), direction=None),
    _declare_metric("missed_grasps", "Missed grasps"),
    _declare_metric("slips", "Slips"),
    replace(_declare_metric("releases", "Releases"), direction=None),
    replace(_declare_metric("placements", "Placements"), direction="higher"),
    _declare_metric("stalls", "Stalls"),
    _declare_metric("stall_time_s", "Stall time", "s"),
    replace(_declare_metric("time_to_first_pick_s", "Time to first pick", "s"), scale="ratio"),
)
