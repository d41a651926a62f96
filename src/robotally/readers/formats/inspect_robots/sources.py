"""Combine the trials of all inspect-robots logs into one source."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.text import format_count, format_list
from robotally.episodes.fields import FIELDS, FILE
from robotally.episodes.source import Source
from robotally.readers.formats._labels import build_label_column
from robotally.readers.formats.inspect_robots.schema import FORMAT, EvalSpec, Log, read_log
from robotally.readers.formats.inspect_robots.trials import (
    Trial,
    format_scorer_option,
    iter_trials,
    select_success_scorer,
)
from robotally.readers.options import SourceOptions


def build_source(paths: Sequence[Path], options: SourceOptions) -> Source:
    """Read the logs and the action files in `paths`."""
    live_paths = [path for path in paths if path.name.endswith(".live.json")]
    logs = {
        path: read_log(path) for path in sorted({*paths} - {*live_paths}) if path.suffix == ".json"
    }
    diagnostics = [
        Diagnostic("run_in_progress", f"{path.name} is a run in progress; not read.", file=path)
        for path in live_paths
    ]
    scorers_by_path = {path: log.list_scorers() for path, log in logs.items()}
    all_scorers = sorted({name for names in scorers_by_path.values() for name in names})
    mapped_scorers = {
        field: options.map[field]
        for field in ("outcome", "success")
        if options.map.get(field) in all_scorers
    }
    trials: list[Trial] = []
    used_scorers: set[str] = set()
    policies = _build_policy_names([log.eval for log in logs.values()])
    for (path, log), policy in zip(logs.items(), policies, strict=True):
        scorers = scorers_by_path[path]
        scorer = next(iter(mapped_scorers.values()), None) or select_success_scorer(log, scorers)
        trials += iter_trials(path, log, policy, scorer)
        diagnostics += _iter_log_diagnostics(path, log, scorer, scorers)
        used_scorers.update(filter(None, [scorer]))
    action_files = {trial.action_file for trial in trials if trial.action_file}
    if orphans := sorted({path for path in paths if path.suffix == ".jsonl"} - action_files):
        message = (
            f"Not read: {format_count(len(orphans), 'file')} of inspect-robots actions, such as "
            f"{orphans[0]}, whose log is not in the input. They contain commands and no outcomes."
        )
        values = {"file_count": len(orphans)}
        diagnostics.append(Diagnostic("orphan_action_files", message, values=values))
    default_columns = {"outcome": format_list(sorted(used_scorers))} if used_scorers else {}
    return Source(
        next(iter(logs), paths[0]),
        FORMAT,
        _build_table(trials, all_scorers),
        columns=mapped_scorers or default_columns,
        diagnostics=list(dict.fromkeys(diagnostics)),
        files=sorted({*paths, *action_files}),
    )


def _build_table(trials: Sequence[Trial], scorers: Sequence[str]) -> pl.DataFrame:
    score_columns = {
        name: build_label_column(trial.scores.get(name) for trial in trials)
        for name in scorers
        if name[:1].isalpha() and name not in (*FIELDS, "episode_length", "success")
    }
    field_columns = {
        name: pl.Series(
            [getattr(trial, name) for trial in trials], dtype=FIELDS.get(name, pl.String)
        )
        for name in Trial.__struct_fields__
        if name not in ("scores", "action_file")
    }
    table = pl.DataFrame(score_columns | field_columns).rename({"file": FILE})
    table = table.with_columns(
        rate_source=pl.when(pl.col("rate_hz") > 0).then(pl.lit("control_hz"))
    )
    return table.select(c.name for c in table if c.count() or c.name == "outcome")


def _build_policy_names(specs: Sequence[EvalSpec]) -> list[str]:
    """Append to each policy name the checkpoint and the settings that vary between its logs."""
    settings_by_log = [
        {
            key: str(value)
            for key, value in {**spec.policy_config, "checkpoint": spec.policy_checkpoint}.items()
            if isinstance(value, str | int | float)
        }
        for spec in specs
    ]
    values_by_setting: dict[tuple[str, str], set[str]] = defaultdict(set)
    for spec, settings in zip(specs, settings_by_log, strict=True):
        for key, value in settings.items():
            values_by_setting[spec.policy, key].add(value)
    names = []
    for spec, settings in zip(specs, settings_by_log, strict=True):
        qualifier = ", ".join(
            f"{key}={value}"
            for key, value in sorted(settings.items())
            if len(values_by_setting[spec.policy, key]) > 1
        )
        names.append(f"{spec.policy} ({qualifier})" if qualifier else spec.policy)
    return names


def _iter_log_diagnostics(
    path: Path, log: Log, scorer: str | None, scorers: Sequence[str]
) -> Iterator[Diagnostic]:
    status = log.error or log.status
    if not any(scene.epochs for scene in log.samples):
        yield Diagnostic("empty_run", f"{path.name} has no trials ({status}).", file=path)
        return
    if scorer in scorers:
        yield Diagnostic(
            "success_scorer",
            f"In inspect-robots logs, success is the {scorer} score. Errored trials, which "
            "inspect-robots excludes from its own metrics, count as errors.",
            values={"scorer": scorer},
        )
    elif scorers:
        yield Diagnostic(
            "unknown_success_scorer",
            f"{path.name} has the scorers {format_list(scorers)}, none of which is known to mean "
            f"success. Select one with {format_scorer_option()}.",
            values={"scorers": scorers},
            file=path,
        )
    if log.status != "success":
        message = f"The run in {path.name} did not complete normally ({status})."
        yield Diagnostic("unfinished_run", message, file=path)
