"""Assemble presented estimates into a `Document`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import polars as pl

from robotally._version import __version__
from robotally.analyses.estimate import Estimate, ResultTable, replace_non_finite
from robotally.analyses.grouping import get_field_name, is_selection_key
from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_count
from robotally.document.model import Document, Section
from robotally.document.style import Palette
from robotally.document.tables import TableView
from robotally.episodes.collection import Episodes
from robotally.presenters.episode_list import build_episode_view
from robotally.presenters.spec import AnalysisSpec, ChartContext, Presentation

if TYPE_CHECKING:
    from robotally.document.figure import Figure

_POLICY_COLUMNS = ("policy", "a", "b")


@dataclass(frozen=True)
class PresentedAnalysis:
    """An estimate with its presentation."""

    spec: AnalysisSpec[..., Any]
    estimate: Estimate
    presentation: Presentation

    @cached_property
    def public_key_names(self) -> dict[str, str]:
        """The public name of each `by` key: its field's, or `by_<field>` if that name is taken."""
        frames = [table.frame for table in self.estimate.result_tables.values()]
        names = {}
        for key in {column for frame in frames for column in frame.columns}:
            if (name := get_field_name(key)) != key:
                keyed = [frame for frame in frames if key in frame]
                while any(name in frame and not frame[name].equals(frame[key]) for frame in keyed):
                    name = f"by_{name}"
                names[key] = name
        return names

    @cached_property
    def tables(self) -> dict[str, ResultTable]:
        """The result tables with public key names, and with null for what is not finite."""
        tables = {}
        for table_name, (frame, keys) in self.estimate.result_tables.items():
            names = {key: name for key, name in self.public_key_names.items() if key in frame}
            frame = frame.drop(names.values(), strict=False).rename(names)
            public_keys = list(dict.fromkeys(names.get(key, key) for key in keys))
            tables[table_name] = ResultTable(replace_non_finite(frame), public_keys)
        return tables

    @cached_property
    def method(self) -> dict[str, Any]:
        """The settings and the accounting of episodes."""
        settings = dict(self.presentation.method)
        if "by" in settings:
            settings["by"] = [self.public_key_names.get(key, key) for key in settings["by"]]
        return describe_method(self.spec.name, settings, self.estimate.episodes)

    @cached_property
    def diagnostics(self) -> list[Diagnostic]:
        """The presenter's diagnostics, the exclusions, and the diagnostics of reading."""
        episodes = self.estimate.episodes
        own = [*self.presentation.diagnostics, *describe_exclusions(episodes)]
        return list(dict.fromkeys([*own, *episodes.diagnostics]))


def present_estimate[EstimateT: Estimate](
    spec: AnalysisSpec[..., EstimateT], estimate: EstimateT
) -> PresentedAnalysis:
    """Run the presenter of `spec` on `estimate`."""
    return PresentedAnalysis(spec, estimate, spec.present(estimate))


def build_document(analysis: PresentedAnalysis) -> Document:
    """Build the document of a single analysis."""
    presentation, episodes = analysis.presentation, analysis.estimate.episodes
    reference = presentation.method.get("reference")
    get_context = cache(partial(build_chart_context, [analysis], reference))
    section = build_section(analysis, get_context, analysis.diagnostics, len(presentation.findings))
    return Document(
        name=analysis.spec.name,
        title=analysis.spec.title,
        sections=[section],
        summary=format_summary(episodes),
        scope=[f"{len(episodes):,} used"] if episodes.excluded else [],
        tables={name: table.frame for name, table in analysis.tables.items()},
        key_columns={name: table.keys for name, table in analysis.tables.items()},
        method=analysis.method,
        methods_preamble=format_methods_preamble(episodes),
        next_steps=presentation.next_steps,
        get_colors=lambda: get_context().palette.colors,
        build_episode_view=partial(
            build_episode_view, episodes, [analysis.presentation], analysis.public_key_names
        ),
        input_files=episodes.files,
    )


def build_section(
    analysis: PresentedAnalysis,
    get_context: Callable[[], ChartContext],
    diagnostics: Sequence[Diagnostic],
    headline_count: int,
) -> Section:
    """Build the section of `analysis`. Its figures are built only if a renderer needs them."""
    spec, presentation = analysis.spec, analysis.presentation

    def build_figures() -> list[Figure]:
        if spec.build_figures is None:
            return []
        from altair.utils.schemapi import debug_mode

        # Schema validation takes longer than the analyses, so only the tests do it.
        with debug_mode(False):
            return list(spec.build_figures(analysis.estimate, get_context()))

    views = [_clean_view(view) for view in presentation.views if view.frame.height]
    methods_sentences = [presentation.methods_text]
    if presentation.methods_text:
        methods_sentences += map(str, describe_exclusions(analysis.estimate.episodes))
    return Section(
        name=spec.name,
        title=spec.title,
        question=spec.question,
        findings=presentation.findings,
        headline_count=headline_count,
        views=views,
        build_task_view=lambda: (view := presentation.build_task_view()) and _clean_view(view),
        build_summary_views=presentation.build_summary_views or (lambda: views[:1]),
        methods_text=" ".join(methods_sentences),
        method=analysis.method,
        diagnostics=diagnostics,
        build_figures=build_figures,
        build_mix_calculator=presentation.build_mix_calculator,
    )


def build_chart_context(
    analyses: Sequence[PresentedAnalysis], reference: str | None
) -> ChartContext:
    """Assign colors to the policies. If there are too many, the best-ranked ones get them."""
    ranked = [policy for analysis in analyses for policy in analysis.presentation.ranked_policies]
    listed = [
        policy
        for analysis in analyses
        for frame, _ in analysis.tables.values()
        for column in _POLICY_COLUMNS
        if frame.schema.get(column) == pl.String
        for policy in frame[column].drop_nulls().unique(maintain_order=True)
    ]
    policies = list(dict.fromkeys([*ranked, *listed]))
    palette = Palette.from_policies(policies, reference if reference in policies else None)
    return ChartContext(palette, {analysis.spec.name: analysis.estimate for analysis in analyses})


def describe_method(name: str, settings: Mapping[str, Any], episodes: Episodes) -> dict[str, Any]:
    """Return the `method` of the result of the analysis `name`, which used `episodes`."""
    return {
        "analysis": name,
        "robotally": __version__,
        **settings,
        "read": format_summary(episodes),
        "episodes_read": _count_episodes_read(episodes),
        "episodes_used": len(episodes),
        "episodes_left_out": _count_exclusions(episodes, "description"),
        "sources": [
            {"path": str(source.path), "format": source.format, "columns": dict(source.columns)}
            for source in episodes.sources
        ],
    }


def describe_exclusions(episodes: Episodes) -> list[Diagnostic]:
    """Describe the excluded episodes; the diagnostic's values are their counts by reason code."""
    if not episodes.excluded:
        return []
    counts = _count_exclusions(episodes, "description")
    reasons = "; ".join(f"{count:,} {description}" for description, count in counts.items())
    values = _count_exclusions(episodes, "code")
    return [Diagnostic("episodes_excluded", f"Episodes left out: {reasons}.", values=values)]


def format_summary(episodes: Episodes) -> str:
    """Return the first line of a result, which states what was read."""
    return f"Read {episodes.account.summary}." if episodes.account.episode_count else ""


def format_methods_preamble(episodes: Episodes) -> str:
    """Return the sentence that opens the methods."""
    episode_count = _count_episodes_read(episodes)
    source = f" from {format_count(episode_count, 'episode')}" if episode_count else ""
    return f"Results were computed with robotally {__version__}{source}."


def _count_episodes_read(episodes: Episodes) -> int:
    return len(episodes) + sum(episodes.excluded.values())


def _count_exclusions(episodes: Episodes, attribute: str) -> dict[str, int]:
    counts = Counter[str]()
    for reason, count in episodes.excluded.items():
        counts[getattr(reason, attribute)] += count
    return dict(sorted(counts.items()))


def _clean_view(view: TableView) -> TableView:
    keys = [name for name in view.frame.columns if is_selection_key(name)]
    return replace(view, frame=replace_non_finite(view.frame), selection_keys=keys)
