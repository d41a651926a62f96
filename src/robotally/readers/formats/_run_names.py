"""Name the policies of result files so that two runs of the same tasks are never pooled."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.fields import LABELS
from robotally.episodes.source import Source
from robotally.readers.formats._policy_directories import find_policy_directories
from robotally.readers.formats._sources import build_unused_source
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.path_labels import build_directory_names

# Two outcome sequences are copies if independent runs would be equal less often than this.
_MAX_CHANCE_PROBABILITY = 1e-6


def separate_runs(runs: Sequence[tuple[Source, str]], options: SourceOptions) -> list[Source]:
    """Return the sources of `runs`, without copies and with their policies distinguished.

    Each run is a source and a name that is unique in its directory, such as its file's stem.
    Runs of one policy, or of one directory if they name no policy, stay together if no two have
    a task in common. Otherwise they may be of different checkpoints, and each becomes a policy.
    """
    sources = _drop_copies([source for source, _ in runs])
    active = [index for index, source in enumerate(sources) if source.episodes.height]
    homes = {i: (sources[i].policy_directory or sources[i].path.parent).absolute() for i in active}
    directories = find_policy_directories([(homes[i], sources[i].episodes) for i in active])
    members: dict[object, set[int]] = defaultdict(set)
    owners: dict[object, int] = {}
    overlapping: set[int] = set()
    mixed_directories = set()
    for index, directory in zip(active, directories, strict=True):
        table = sources[index].episodes
        sources[index] = replace(sources[index], policy_directory=directory)
        labels = (name if name in table.columns else pl.lit(None).alias(name) for name in LABELS)
        for policy, *cell in table.with_columns(labels).select(LABELS).unique().iter_rows():
            members[policy or directory].add(index)
            if (owner := owners.setdefault((policy or directory, *cell), index)) != index:
                overlapping |= {owner, index}
                mixed_directories |= set() if policy else {directory}
    # In a directory that holds several policies, no two runs are known to share one.
    separated = sorted(overlapping.union(*(members[path] for path in mixed_directories)))
    is_named = "policy" in {*options.set, *options.map} or "{policy}" in (options.from_path or "")
    if is_named or not separated:
        return sources
    paths = {index: homes[index] / runs[index][1].replace("/", "_") for index in separated}
    names = build_directory_names(set(paths.values()))
    diagnostic = Diagnostic(
        "runs_separated",
        f"The runs {format_list(sorted(names.values()))} have tasks in common and may be of "
        "different checkpoints, so each is a policy. To pool them, pass "
        f"{format_options(set={'policy': Placeholder('NAME')})} or "
        f"{format_option_name('from_path')}.",
        values={"runs": sorted(names.values())},
    )
    for index, path in paths.items():
        source = sources[index]
        table = source.episodes
        if "policy" in table.columns:
            table = table.with_columns(pl.col("policy").cast(pl.String) + f" ({names[path]})")
        diagnostics = [*source.diagnostics, diagnostic]
        sources[index] = replace(
            source, episodes=table, policy_directory=path, diagnostics=diagnostics
        )
    return sources


def build_copy_source(copy: Source, original: Path) -> Source:
    """Return the empty source that accounts for `copy`, which repeats the run in `original`."""
    reason = f"it repeats the episodes of {original}"
    source = build_unused_source(copy.path, copy.format, "duplicate_run", reason)
    return replace(source, files=copy.files)


def _drop_copies(sources: list[Source]) -> list[Source]:
    originals: dict[object, Path] = {}
    for index, source in enumerate(sources):
        table = source.episodes
        column = next((name for name in ("outcome", "success") if name in table.columns), None)
        if column is None or source.from_counts or len(sources) == 1:
            continue
        labels = [name for name in LABELS if name in table.columns]
        if _compute_log_orderings(table, column, labels) < -math.log(_MAX_CHANCE_PROBABILITY):
            continue
        digest = hash(table.select(column, *labels).hash_rows().to_numpy().tobytes())
        # Equal outcomes in another directory are another policy's, such as a quantized model's.
        key = (source.path.absolute().parent, table.height, digest)
        if key in originals:
            sources[index] = build_copy_source(source, originals[key])
        originals.setdefault(key, source.path)
    return sources


def _compute_log_orderings(table: pl.DataFrame, column: str, labels: Sequence[str]) -> float:
    """Return the log of the number of ways to order the outcomes in `column` within each task."""
    outcome = pl.col(column)
    cells = table.group_by(labels or pl.lit(0)).agg(
        counts=outcome.unique_counts(), run_count=outcome.rle().len()
    )
    return sum(
        math.lgamma(sum(counts) + 1) - sum(math.lgamma(count + 1) for count in counts)
        for counts, run_count in cells.select("counts", "run_count").iter_rows()
        if run_count > len(counts)  # sorted outcomes are equal whenever their counts are
    )
