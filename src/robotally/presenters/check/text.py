"""The sentences of `check`, and the reading options that it suggests."""

from collections.abc import Iterator, Sequence

from robotally.analyses.check import CheckEstimate
from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder
from robotally.core.text import format_count, format_list
from robotally.episodes.source import Source
from robotally.presenters.diagnostics import describe_mixed_step_limits

_MAX_CANDIDATE_COUNT = 3
_LIBERO_STATE_WIDTH = 8  # position, axis-angle and two fingers


def build_findings(estimate: CheckEstimate, ready_analyses: Sequence[str]) -> list[str]:
    """State what was read, and which analyses can run."""
    episodes = estimate.episodes
    policies = format_count(episodes.table["policy"].n_unique(), "policy", "policies")
    return [
        f"Found {format_count(len(episodes), 'episode')} of {policies} from "
        f"{format_count(len(episodes.files), 'file')}.",
        f"They support {format_list(ready_analyses, 20)}."
        if ready_analyses
        else "No analysis can run yet.",
    ]


def build_diagnostics(estimate: CheckEstimate) -> Iterator[Diagnostic]:
    """Yield the problems found in trajectories and step limits."""
    if error := estimate.trajectory_check.error:
        yield Diagnostic(
            "invalid_trajectories",
            f"Motion cannot be measured. {error}",
            values={"error_code": error.code},
            file=error.file,
            row=error.row,
        )
    yield from estimate.trajectory_check.diagnostics
    yield from describe_mixed_step_limits(estimate.mixed_step_limits)


def suggest_options(estimate: CheckEstimate) -> tuple[dict[str, object], list[Diagnostic]]:
    """Return reading options that may make more analyses possible, and what to confirm first."""
    episodes = estimate.episodes
    options: dict[str, object] = {}
    column_map: dict[str, str] = {}
    advice = []
    for name, words in list(estimate.outcome_candidates.items())[:_MAX_CANDIDATE_COUNT]:
        message = f"The column {name!r} may be the outcome: it holds {format_list(words, 8)}."
        advice.append(Diagnostic("possible_outcome_column", message, values={"column": name}))
        column_map.setdefault("outcome", name)
        options["success_means"] = Placeholder("WORD")
    if estimate.has_directory_grid:
        options["from_path"] = "{policy}/{condition}"
        message = "The directories form a grid, so their second level may be conditions or tasks."
        advice.append(Diagnostic("directory_grid", message))
    for source in episodes.sources:
        if source.unused_columns and not {"ee", "joints"} & {*source.signals}:
            signal_map, diagnostic = _suggest_signal_map(source)
            column_map = column_map if "ee" in column_map else column_map | signal_map
            advice.append(diagnostic)
    options = {"map": column_map, **options} if column_map else options
    has_unclocked_steps = any(s.trajectories and not s.has_clock for s in episodes.sources)
    has_rate = episodes.table["rate_hz"].count()
    if has_unclocked_steps and not has_rate and (options or estimate.lacks_control_rate):
        options["rate"] = Placeholder("HZ")
        message = "There is no clock. Replace HZ with the control rate; LIBERO's is 20."
        advice.append(Diagnostic("no_control_rate", message))
    return options, advice


def _suggest_signal_map(source: Source) -> tuple[dict[str, str], Diagnostic]:
    widths = source.unused_columns
    columns = (f"{name}[0:{width}]" if width > 1 else name for name, width in widths.items())
    message = (
        "No end effector or joints were recognized. The other per-step columns are "
        f"{format_list(columns, 15)}."
    )
    signal_map = {"ee": "X,Y,Z"}
    for name, width in widths.items():
        if width >= 3 and ("state" in name.casefold() or "obs" in name.casefold()):
            signal_map = {"ee": f"{name}[0:3]"}
            if width == _LIBERO_STATE_WIDTH:
                signal_map["fingers"] = f"{name}[6:8]"
            message += (
                f" The suggested options assume that {name} starts with a position; if it holds "
                "joints, map those."
            )
            break
    return signal_map, Diagnostic("unrecognized_signals", message, values={"columns": dict(widths)})
