"""Read Isaac Lab Arena's episode records."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from robotally.episodes.fields import ROW
from robotally.episodes.source import Source
from robotally.readers.formats._labels import build_label_table
from robotally.readers.formats._sources import build_outcome_column, drop_null_columns
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import Count, load_json_lines

FORMAT = "Isaac Lab Arena results"
MAX_VARIATION_COUNT = 100  # scalar columns

_DEFAULT_JOB_NAMES = ("policy_runner", "default")


class _Progress(msgspec.Struct):
    overall_score: float | None = None


class _Record(msgspec.Struct, gc=False):
    job_name: str
    episode_in_env: Count
    env_id: Count = 0
    success: bool | None = None  # None if the task defines no success
    episode_length: Count | None = None
    language_instruction: str | None = None
    timestamp: str | None = None
    progress: _Progress | None = None
    variations: dict[str, Any] = {}


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read each of `paths`."""
    records_by_path = {path: load_json_lines(path, _Record) for path in paths}
    policies = _derive_policies([record for rs in records_by_path.values() for record in rs])
    return [
        Source(path, FORMAT, _build_table(path, records, policies))
        for path, records in records_by_path.items()
    ]


def _derive_policies(records: Sequence[_Record]) -> dict[str, str | None]:
    """Return each job's policy: its name, without the task of a name such as `{task}_{policy}`.

    The task is removed only if every instruction has several jobs, with a common prefix.
    """
    jobs_by_instruction: dict[str | None, set[str]] = defaultdict(set)
    for record in records:
        jobs_by_instruction[record.language_instruction].add(record.job_name)
    groups = list(jobs_by_instruction.values())
    is_grid = len(groups) > 1 and all(len(jobs) > 1 for jobs in groups)
    policies: dict[str, str | None] = {}
    for jobs in groups:
        prefix_length = 0
        if is_grid:
            prefix_length = commonprefix(sorted(jobs)).rfind("_") + 1  # noqa: RUF071 (not paths)
        policies |= {job: job[prefix_length:] or job for job in jobs}
    if len(policies) == 1 and policies.keys() & _DEFAULT_JOB_NAMES:
        return dict.fromkeys(policies)
    return policies


def _build_table(
    path: Path, records: Sequence[_Record], policies: Mapping[str, str | None]
) -> pl.DataFrame:
    schema = {
        **dict.fromkeys(("job_name", "policy", "task", "timestamp"), pl.String),
        **dict.fromkeys(("env_id", "episode_in_env", "steps"), pl.Int64),
        "success": pl.Boolean,
        "score": pl.Float64,
    }
    rows = [
        (
            record.job_name,
            policies[record.job_name],
            record.language_instruction,
            record.timestamp,
            record.env_id,
            record.episode_in_env,
            record.episode_length,
            record.success,
            record.progress.overall_score if record.progress else None,
        )
        for record in records
    ]
    # Indices restart in each rebuild and each appended run; the timestamp is unique.
    run_id = pl.col("timestamp").fill_null(pl.lit(path.stem))
    end_time = pl.col("timestamp").str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", strict=False)
    table = pl.DataFrame(rows, schema, orient="row").with_columns(
        build_outcome_column(pl.col("success")),
        pl.int_range(1, pl.len() + 1).alias(ROW),
        episode=pl.format("env{}/ep{}/{}", "env_id", "episode_in_env", run_id),
        order=end_time.dt.epoch("us") / 1e6,
    )
    variations = build_label_table(_flatten_variations(record.variations) for record in records)
    variations = variations.select(variations.columns[:MAX_VARIATION_COUNT])
    return drop_null_columns(table.drop("success", "timestamp").hstack(variations))


def _flatten_variations(variations: Mapping[str, Any]) -> dict[str, Any]:
    """Give each element of a vector its own key."""
    flat: dict[str, Any] = {}
    for key, value in variations.items():
        if isinstance(value, list):
            items = enumerate(value[:MAX_VARIATION_COUNT])
            flat |= {f"variations.{key}.{index}": item for index, item in items}
        else:
            flat[f"variations.{key}"] = value
    return flat
