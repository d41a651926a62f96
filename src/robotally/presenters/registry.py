"""The analyses that `check` lists and `report` runs."""

import importlib
from typing import Any

from robotally.presenters.spec import AnalysisSpec

# Each is a package of `robotally.presenters` that defines `SPEC`.
ANALYSIS_NAMES = (
    "success",
    "throughput",
    "items",
    "motion",
    "robustness",
    "diagnose",
    "compare",
    "unusual",
    "trend",
    "capacity",
)


def load_specs() -> dict[str, AnalysisSpec[..., Any]]:
    """Import every registered analysis."""
    return {
        name: importlib.import_module(f"robotally.presenters.{name}").SPEC
        for name in ANALYSIS_NAMES
    }
