"""What an analysis needs of its episodes. Each function returns None if some episodes have it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import polars as pl

from robotally.analyses.estimate import Estimate
from robotally.core.options import Placeholder, format_options
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, IS_LABELLED, SOURCE
from robotally.episodes.labels import find_label
from robotally.episodes.source import Source


class MissingInput(NamedTuple):
    """Why an analysis cannot run."""

    code: str
    description: str  # completes "That needs ..."


type Requirement = Callable[[Episodes], MissingInput | None]


class Analysis(Protocol):
    """What `check` and `report` use of another analysis."""

    @property
    def compute(self) -> Callable[..., Estimate]: ...

    @property
    def requirements(self) -> Sequence[Requirement]: ...


def find_missing_input(
    episodes: Episodes, requirements: Sequence[Requirement]
) -> MissingInput | None:
    """Return the first of `requirements` that `episodes` do not meet."""
    return next(filter(None, (requirement(episodes) for requirement in requirements)), None)


def require_outcomes(episodes: Episodes) -> MissingInput | None:
    """Some episode is labelled."""
    if episodes.table.select(IS_LABELLED.any()).item():
        return None
    column = format_options(map={"outcome": Placeholder("COLUMN")})
    sheet = format_options(labels=Placeholder("SHEET"))
    return MissingInput("outcomes", f"outcomes: {column} or {sheet}")


def require_durations(episodes: Episodes) -> MissingInput | None:
    """Some episode has a duration, a control rate or a clock."""
    table = episodes.table
    has_clock = any(source.has_clock for source in _get_trajectory_sources(episodes))
    if table["duration_s"].count() or table["rate_hz"].count() or has_clock:
        return None
    column = format_options(map={"duration_s": Placeholder("COLUMN")})
    return MissingInput("durations", f"durations: {column}")


def require_item_counts(episodes: Episodes) -> MissingInput | None:
    """Some episode counts the items loaded and moved."""
    absent = [name for name in ("items_total", "items_moved") if not episodes.table[name].count()]
    return MissingInput("item_counts", f"item counts: {format_list(absent)}") if absent else None


def require_item_events(episodes: Episodes) -> MissingInput | None:
    """Runs of several items have item events."""
    if episodes.events.is_empty() and (episodes.table["items_total"] > 1).any():
        option = format_options(events=Placeholder("FILE"))
        return MissingInput("item_events", f"item events: {option}")
    return None


def require_trajectories(episodes: Episodes) -> MissingInput | None:
    """Some source has signals, and every source with signals has a clock or a control rate."""
    unclocked = [i for i, s in enumerate(episodes.sources) if s.signals and not s.has_clock]
    if episodes.table.filter(pl.col(SOURCE).is_in(unclocked))["rate_hz"].null_count():
        option = format_options(rate=Placeholder("HZ"))
        return MissingInput("control_rate", f"a clock or a control rate: {option}")
    if _get_trajectory_sources(episodes):
        return None
    description = "trajectories: positions of the end effector, joints or gripper"
    return MissingInput("trajectories", description)


def require_trajectories_or_durations(episodes: Episodes) -> MissingInput | None:
    """The trajectories are usable or, if there are none, there are durations."""
    has_trajectories = bool(_get_trajectory_sources(episodes))
    return require_trajectories(episodes) if has_trajectories else require_durations(episodes)


def require_perturbations(episodes: Episodes) -> MissingInput | None:
    """There is a baseline condition and another one."""
    conditions = episodes.table["condition"].unique()
    if len(conditions) < 2:
        return MissingInput("perturbations", "perturbed conditions beside a baseline")
    if find_label(BASELINE, conditions) is None:
        option = format_options(baseline=Placeholder("NAME"))
        return MissingInput("baseline", f"a condition named {BASELINE}: {option}")
    return None


def require_two_policies(episodes: Episodes) -> MissingInput | None:
    """There is more than one policy."""
    if episodes.table["policy"].n_unique() > 1:
        return None
    return MissingInput("second_policy", "a second policy")


def _get_trajectory_sources(episodes: Episodes) -> list[Source]:
    sources = (episodes.sources[index] for index in episodes.table[SOURCE].unique())
    return [source for source in sources if source.signals]
