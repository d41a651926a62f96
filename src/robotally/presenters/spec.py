"""What ties an analysis's requirements, computation and presenter together."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from robotally.analyses.estimate import Estimate
from robotally.analyses.requirements import Requirement
from robotally.core.diagnostics import Diagnostic
from robotally.document.model import MixCalculator, NextStep
from robotally.document.style import Palette
from robotally.document.tables import TableView

if TYPE_CHECKING:  # Altair takes longer to import than most analyses take to run
    from robotally.document.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Presentation:
    """All the text and table views of one estimate."""

    findings: Sequence[str]  # the most important first
    views: Sequence[TableView] = ()
    diagnostics: Sequence[Diagnostic] = ()  # without those of the estimate's episodes
    method: Mapping[str, Any] = field(default_factory=dict)  # JSON values; "by" lists key columns
    methods_text: str = ""  # a paragraph that a paper can quote
    next_steps: Sequence[NextStep] = ()
    passed: bool | None = None  # the outcome of a gate; None if there is no gate
    ranked_policies: Sequence[str] = ()  # best first; if there are many, these get the colors
    build_mix_calculator: Callable[[], MixCalculator | None] = lambda: None
    # What a page shows when a mark, a row or a `Finding` is selected: a row for each policy and
    # task, the most relevant first. It is filtered by its key columns. A row with a `metric`
    # column opens its episodes in descending order of that metric, or ascending if `_is_decrease`.
    build_task_view: Callable[[], TableView | None] = lambda: None
    # The tables of a short summary; by default the first of `views`.
    build_summary_views: Callable[[], Sequence[TableView]] | None = None
    # Columns to add to the page's list of episodes; the frame also has the `IDENTITY` columns.
    build_episode_columns: Callable[[], TableView | None] = lambda: None


@dataclass(frozen=True)
class ChartContext:
    """What the charts of one analysis may use of the document that contains them."""

    palette: Palette
    estimates: Mapping[str, Estimate]  # of all analyses in the document, by name


@dataclass(frozen=True, kw_only=True)
class AnalysisSpec[**Options, EstimateT: Estimate]:
    """One analysis. Its presenter package defines it as `SPEC`."""

    name: str  # of the command and the function
    title: str
    question: str = ""
    requirements: Sequence[Requirement] = ()  # `check` and `report` test them in order
    compute: Callable[Options, EstimateT]
    present: Callable[[EstimateT], Presentation]
    # It must import its `charts` module only when it is called.
    build_figures: Callable[[EstimateT, ChartContext], Iterable[Figure]] | None = None
    headline_count: int = 2  # how many of its findings open a report
