"""The presenter of `report`: one document from the presentations of several analyses."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from robotally.analyses.report.estimation import ReportEstimate
from robotally.analyses.success import SuccessEstimate
from robotally.analyses.trend.estimation import TrendEstimate
from robotally.core.diagnostics import Diagnostic
from robotally.document.model import Document, UnansweredQuestion
from robotally.presenters.assembly import (
    PresentedAnalysis,
    build_chart_context,
    build_section,
    describe_exclusions,
    describe_method,
    format_methods_preamble,
    format_summary,
    present_estimate,
)
from robotally.presenters.episode_list import build_episode_view
from robotally.presenters.spec import AnalysisSpec

_INCOMPARABLE_TOTALS = (
    "The policies did not all run the same suites and conditions, so compare their success rates "
    "within each, not in all."
)


def present_parts(
    report: ReportEstimate, specs: Mapping[str, AnalysisSpec[..., Any]]
) -> list[PresentedAnalysis]:
    """Present each estimate of `report`, in reading order."""
    # The comparison follows the score that it tests.
    first = ["success", "compare", "trend"]
    if "throughput" in report.estimates:
        first = ["throughput", "capacity", "compare", "trend", "items", "success"]
    order = dict.fromkeys([*first, "robustness", "motion", "unusual", *report.estimates])
    return [
        _add_cautions(present_estimate(specs[name], report.estimates[name]))
        for name in order
        if name in report.estimates
    ]


def build_report_document(
    report: ReportEstimate,
    parts: Sequence[PresentedAnalysis],
    specs: Mapping[str, AnalysisSpec[..., Any]],
) -> Document:
    """Combine `parts`. A diagnostic that several of them have is stated once."""
    episodes, table = report.episodes, report.episodes.table
    shared_diagnostics = _find_shared_diagnostics(report, parts)
    get_context = cache(partial(build_chart_context, parts, report.reference))
    sections = [
        build_section(
            part,
            get_context,
            [d for d in part.diagnostics if d not in shared_diagnostics],
            _count_headlines(part, report),
        )
        for part in parts
    ]
    # The leader comes first; then a trend and the effect of a perturbation, or the next section.
    others = [section.name for section in sections[1:] if section.headline_count]
    effects = [name for name in ("trend", "robustness") if name in others]
    key_names = [sections[0].name, *(effects or others[:1])]
    sections = [replace(section, is_key=section.name in key_names) for section in sections]
    tables = {f"{p.spec.name}.{name}": t for p in parts for name, t in p.tables.items()}
    counts = {
        "policies": table["policy"].n_unique(),
        "tasks": table.select("suite", "task").n_unique(),
        "conditions": table["condition"].n_unique(),
    }
    settings = {
        "reference": report.reference,
        **counts,
        "analyses": {part.spec.name: part.method for part in parts},
        "not_run": {name: missing.description for name, missing in report.missing_inputs.items()},
    }
    return Document(
        name="report",
        title="Robot policy evaluation",
        is_composite=True,
        summary=format_summary(episodes),
        sections=sections,
        scope=[
            *([f"{len(episodes):,} used"] if episodes.excluded else []),
            *(f"{counts[name]:,} {name}" for name in ("tasks", "conditions") if counts[name] > 1),
        ],
        tables={name: result_table.frame for name, result_table in tables.items()},
        key_columns={name: result_table.keys for name, result_table in tables.items()},
        method=describe_method("report", settings, episodes),
        shared_diagnostics=shared_diagnostics,
        unanswered=[
            UnansweredQuestion(specs[name].question, f"That needs {missing.description}.")
            for name, missing in report.missing_inputs.items()
        ],
        methods_preamble=format_methods_preamble(episodes),
        get_colors=lambda: get_context().palette.colors,
        build_episode_view=lambda: build_episode_view(
            episodes,
            [part.presentation for part in parts],
            {key for part in parts for key in part.public_key_names},
        ),
        input_files=episodes.files,
    )


def _add_cautions(part: PresentedAnalysis) -> PresentedAnalysis:
    if isinstance(part.estimate, SuccessEstimate) and not part.estimate.totals_are_comparable:
        findings = [*part.presentation.findings]
        findings[0] = f"{findings[0]} {_INCOMPARABLE_TOTALS}"
        return replace(part, presentation=replace(part.presentation, findings=findings))
    return part


def _find_shared_diagnostics(
    report: ReportEstimate, parts: Sequence[PresentedAnalysis]
) -> list[Diagnostic]:
    # Each part accounts for the episodes that it excluded, even if another excluded as many.
    counts = Counter(d for part in parts for d in part.presentation.diagnostics)
    counts.update(d for part in parts for d in part.estimate.episodes.diagnostics)
    repeated = [diagnostic for diagnostic, count in counts.items() if count > 1]
    episodes = report.episodes
    return list(dict.fromkeys([*repeated, *describe_exclusions(episodes), *episodes.diagnostics]))


def _count_headlines(part: PresentedAnalysis, report: ReportEstimate) -> int:
    """Return how many findings of `part` open the report."""
    names = report.estimates.keys()
    if isinstance(part.estimate, TrendEstimate) and not part.estimate.has_significant_change:
        return 0
    match part.spec.name:
        case "success" if "throughput" in names:
            return 0  # the outcome of a run says less than the items that it moved
        case "motion" if "robustness" in names:
            return 0  # its means pool the conditions
        case "items" if part.method["single_goal"] and names & {"motion", "robustness"}:
            return 0  # the durations say the same more simply
    return part.spec.headline_count
