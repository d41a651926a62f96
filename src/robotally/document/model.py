"""The document that presenters build and renderers write. It names no analysis."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.document.tables import TableView

if TYPE_CHECKING:  # Altair takes longer to import than most analyses take to run
    from robotally.document.figure import Figure


class Finding(str):
    """A finding about some of the episodes. A page links it to their tasks."""

    selection: Mapping[str, object]  # values of key columns; "metric" names a metric

    def __new__(cls, text: str, selection: Mapping[str, object]) -> Self:
        finding = super().__new__(cls, text)
        finding.selection = selection
        return finding


class NextStep(NamedTuple):
    """An analysis to suggest, on the same inputs."""

    analysis: str
    options: Mapping[str, object] = {}  # keyword arguments


class MixCalculator(NamedTuple):
    """The data with which a page computes the throughput of any mix of item classes."""

    classes: Sequence[str]
    initial_shares: Sequence[float]  # from 0 to 1, one for each class
    policies: Sequence[str]  # one for each row
    labels: Sequence[str]
    # For each row and class: units per hour and MTBF/A, each with its two limits; None if not run.
    scores: Sequence[Sequence[Sequence[float | None] | None]]
    total_row_count: int  # before truncation


@dataclass(frozen=True, kw_only=True)
class Section:
    """The part of a document that one analysis contributes."""

    name: str  # the anchor on a page, and the prefix of table and figure names in a report
    title: str
    question: str = ""
    findings: Sequence[str] = ()  # the most important first
    headline_count: int  # how many of `findings` open the document
    views: Sequence[TableView] = ()
    build_task_view: Callable[[], TableView | None] = lambda: None  # see `Presentation`
    build_summary_views: Callable[[], Sequence[TableView]] = tuple
    is_key: bool = False  # its first finding is among those that a page shows first
    methods_text: str = ""  # a paragraph that a paper can quote
    method: Mapping[str, Any] = field(default_factory=dict)  # JSON values
    diagnostics: Sequence[Diagnostic] = ()  # those that concern only this section
    build_figures: Callable[[], Sequence[Figure]] = tuple
    build_mix_calculator: Callable[[], MixCalculator | None] = lambda: None

    def is_key_diagnostic(self, diagnostic: Diagnostic) -> bool:
        """Return whether `diagnostic` is a warning, or limits a finding that opens the document.

        Exclusions are not, since the methods state them.
        """
        is_limit = self.headline_count > 0 and diagnostic.code != "episodes_excluded"
        return is_limit or diagnostic.severity == "warning"


class UnansweredQuestion(NamedTuple):
    """The question of an analysis that could not run."""

    question: str
    reason: str


class InputDigest(NamedTuple):
    """The hash of an input file, or of many."""

    path: str
    sha256: str


@dataclass(frozen=True, kw_only=True)
class Document:
    """Findings, the tables behind them, their limits, and their methods."""

    name: str
    title: str
    sections: Sequence[Section]
    is_composite: bool = False  # a report, whose sections are headed and prefixed by name
    summary: str = ""  # what was read
    preface: Sequence[str] = ()  # findings that precede those of the sections
    scope: Sequence[str] = ()  # the amount of data: "500 episodes", "5 tasks"
    tables: Mapping[str, pl.DataFrame]  # full precision; null, never NaN or infinity
    key_columns: Mapping[str, Sequence[str]]  # by table
    method: Mapping[str, Any]  # JSON values
    shared_diagnostics: Sequence[Diagnostic] = ()  # those that concern no single section
    unanswered: Sequence[UnansweredQuestion] = ()
    methods_preamble: str = ""
    next_steps: Sequence[NextStep] = ()
    get_colors: Callable[[], Mapping[str, str]] = dict  # by policy
    build_episode_view: Callable[[], TableView | None] = lambda: None  # a row for each episode
    input_files: Sequence[Path] = ()  # which no output may replace
    input_digests: Sequence[InputDigest] | None = None  # set when the document is saved
    command: str | None = None  # the command line that made the document

    @property
    def findings(self) -> list[str]:
        """The findings that open the document."""
        headlines = (s.findings[: s.headline_count] for s in self.sections)
        return [*self.preface, *(str(finding) for findings in headlines for finding in findings)]

    @property
    def diagnostics(self) -> list[Diagnostic]:
        """All diagnostics. In a report, a section's own have its name as a prefix."""
        unanswered = [
            Diagnostic("analysis_not_run", f"{question} {reason}")
            for question, reason in self.unanswered
        ]
        own = [
            diagnostic.add_prefix(f"{section.name}: " if self.is_composite else "")
            for section in self.sections
            for diagnostic in section.diagnostics
        ]
        return [*unanswered, *own, *self.shared_diagnostics]

    @property
    def key_diagnostics(self) -> list[Diagnostic]:
        """The diagnostics that bear on `findings`: in a report, not those of other sections."""
        if not self.is_composite:
            return self.diagnostics
        sections = [
            replace(
                section,
                diagnostics=[d for d in section.diagnostics if section.is_key_diagnostic(d)],
            )
            for section in self.sections
        ]
        return replace(self, sections=sections).diagnostics

    @property
    def methods_paragraphs(self) -> list[str]:
        """One paragraph for each section; the first starts with `methods_preamble`."""
        first, *others = [s.methods_text for s in self.sections if s.methods_text] or [""]
        return [f"{self.methods_preamble} {first}".strip(), *others]

    def qualify_name(self, section: Section, name: str) -> str:
        """Return the document-wide name of the table or figure `name` of `section`."""
        return f"{section.name}.{name}" if self.is_composite else name

    def get_named_views(self) -> dict[str, tuple[Section, TableView]]:
        """Return every view under a distinct name, from its title, that is safe in a file name."""
        views, counts = {}, Counter[str]()
        for section in self.sections:
            for view in section.views:
                slug = "-".join(re.findall("[a-z0-9]+", view.title.lower()))[:60] or "table"
                name = self.qualify_name(section, slug)
                counts[name] += 1
                views[name if counts[name] == 1 else f"{name}_{counts[name]}"] = section, view
        return views

    def build_named_figures(self) -> dict[str, Figure]:
        """Build every figure, under its document-wide name."""
        return {
            self.qualify_name(section, figure.name): figure
            for section in self.sections
            for figure in section.build_figures()
        }
