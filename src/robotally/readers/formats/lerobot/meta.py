"""Read a dataset's `meta` directory."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl
import polars.selectors as cs

from robotally.core.errors import InputError
from robotally.readers.formats._datasets.parquet import PATH, run_query
from robotally.readers.formats._labels import build_label_table
from robotally.readers.parsing.json_documents import (
    RESTORE_REMEDY,
    Count,
    load_json,
    load_json_lines,
)

DATASET = "_dataset"  # the column with the index of each episode's dataset

_TEMPLATE_FIELD = re.compile(r"\{(\w+)(?::0(\d)d)?\}")
_INTERNAL_COLUMNS = r"^(stats/|videos/|data/|meta/|dataset_(from|to)_index$|episode_index$|length$)"


class Feature(msgspec.Struct):
    """An entry of `features` in `info.json`."""

    dtype: str
    names: Any = None


class Info(msgspec.Struct):
    """The content of `info.json`."""

    codebase_version: str
    fps: Annotated[float, msgspec.Meta(gt=0)]
    features: dict[str, Feature] = {}
    total_episodes: int | None = None
    robot_type: str | None = None
    chunks_size: Annotated[int, msgspec.Meta(gt=0)] = 1000
    data_path: str = ""
    video_path: str | None = None


class _IndexEntry(msgspec.Struct):
    episode_index: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    length: Count
    tasks: list[str] | str = []


class _Task(msgspec.Struct):
    task_index: Count
    task: str


@dataclass(frozen=True)
class Dataset:
    """A dataset's directory, `info.json`, step files and episode index files."""

    root: Path
    info: Info
    data_files: list[Path]
    index_files: list[Path]

    @property
    def files(self) -> list[Path]:
        return [self.root / "meta" / "info.json", *self.index_files, *self.data_files]


def open_dataset(root: Path) -> Dataset:
    """Read `info.json`, and list the files of the dataset in the directory `root`."""
    path = root / "meta" / "info.json"
    info = load_json(path, Info)
    if not info.codebase_version.startswith(("v2.", "v3.")):
        raise InputError(
            f"Unsupported LeRobot format {info.codebase_version}.",
            "robotally reads v2.0, v2.1 and v3.0.",
            path,
            code="unsupported_version",
            values={"version": info.codebase_version},
        )
    index_files = [root / "meta" / "episodes.jsonl"]
    if info.codebase_version.startswith("v3."):
        index_files = _list_parquet_files(root / "meta" / "episodes")
    return Dataset(root, info, _list_parquet_files(root / "data"), index_files)


def read_episode_index(datasets: Sequence[Dataset]) -> pl.DataFrame:
    """Return the declared episodes: DATASET, episode_index, length, tasks, video and labels."""
    for dataset in datasets:
        if dataset.info.total_episodes == 0:
            cause = "The LeRobot dataset has no episodes."
            raise InputError(cause, file=dataset.root, code="no_episodes")
        if not dataset.index_files:
            path = dataset.root / "meta" / "episodes"
            raise InputError("The directory is missing.", RESTORE_REMEDY, path, code="missing_file")
    numbers = {str(f): number for number, d in enumerate(datasets) for f in d.index_files}
    files = [file for dataset in datasets for file in dataset.index_files]
    if files[0].suffix == ".jsonl":
        index = pl.concat(map(_read_jsonl_index, files), how="diagonal")
    else:
        index = run_query(files, _drop_statistics)
    index = index.with_columns(
        pl.col(PATH).replace_strict(numbers, return_dtype=pl.Int64).alias(DATASET)
    )
    _validate_index(index, datasets)
    return index.drop(PATH).with_columns(video=_build_video_paths(datasets, index))


def select_label_columns(index: pl.DataFrame) -> pl.DataFrame:
    """Return the scalar columns of `index` that are not LeRobot's own bookkeeping."""
    return index.select(~cs.matches(_INTERNAL_COLUMNS) - cs.nested())


def read_tasks(dataset: Dataset) -> dict[int, str]:
    """Return the instruction of each `task_index`."""
    directory = dataset.root / "meta"
    if dataset.info.codebase_version.startswith("v2."):
        return {t.task_index: t.task for t in load_json_lines(directory / "tasks.jsonl", _Task)}
    # The instruction is the pandas index, whose column name varies between versions.
    tasks = run_query(
        [directory / "tasks.parquet"], lambda scan: scan.select("task_index", cs.string())
    )
    return dict(tasks[:, :2].iter_rows())


def build_data_path(dataset: Dataset, episode: dict[str, Any]) -> Path:
    """Return the file that `data_path` assigns to `episode`, a row of the episode index."""
    template = dataset.info.data_path or "data"
    return dataset.root / _fill_template(template, dataset.info, episode, "data")


def _validate_index(index: pl.DataFrame, datasets: Sequence[Dataset]) -> None:
    counts = index.group_by(DATASET).agg(pl.len(), pl.col("episode_index").n_unique())
    counts_by_dataset = {number: tuple(row) for number, *row in counts.iter_rows()}
    for number, dataset in enumerate(datasets):
        row_count, unique_count = counts_by_dataset.get(number, (0, 0))
        total, path = dataset.info.total_episodes, dataset.index_files[-1]
        if row_count < (total or 1):
            raise InputError(
                f"The index lists {row_count:,} episodes, but info.json declares {total}.",
                f"{RESTORE_REMEDY} If you removed episodes, correct total_episodes.",
                path,
                code="missing_episodes",
                values={"listed": row_count, "total_episodes": total},
            )
        if unique_count < row_count:
            cause, remedy = "The index lists an episode twice.", "Make episode_index unique."
            raise InputError(cause, remedy, path, code="duplicate_episode")


def _list_parquet_files(directory: Path) -> list[Path]:
    """`os.walk` is three times as fast as `rglob`, which matters for thousands of datasets."""
    paths = (
        f"{parent}/{name}"
        for parent, _, names in os.walk(directory)
        for name in names
        if name.endswith(".parquet") and not name.startswith(".")
    )
    return list(map(Path, sorted(paths)))


def _drop_statistics(scan: pl.LazyFrame) -> pl.LazyFrame:
    return scan.select(
        pl.col("episode_index", "length").cast(pl.Int64),
        pl.col("tasks").cast(pl.List(pl.String)),
        ~cs.matches(r"^(stats/.*|episode_index|length|tasks)$") - cs.nested(),
    )


def _read_jsonl_index(path: Path) -> pl.DataFrame:
    entries = load_json_lines(path, _IndexEntry)
    table = pl.DataFrame(
        {
            "episode_index": [entry.episode_index for entry in entries],
            "length": [entry.length for entry in entries],
            "tasks": [[e.tasks] if isinstance(e.tasks, str) else e.tasks for e in entries],
        },
        schema={"episode_index": pl.Int64, "length": pl.Int64, "tasks": pl.List(pl.String)},
    )
    labels = build_label_table(load_json_lines(path, dict[str, Any]))
    return table.with_columns(
        *labels.drop(table.columns, strict=False), pl.lit(str(path)).alias(PATH)
    )


def _build_video_paths(datasets: Sequence[Dataset], index: pl.DataFrame) -> pl.Series:
    """Return the first camera's files. In v3.0, the fragment `#t=from,to` delimits the episode."""
    info = datasets[0].info
    camera = next((key for key, feature in info.features.items() if feature.dtype == "video"), None)
    if camera is None or not info.video_path:
        return pl.Series([None] * index.height, dtype=pl.String)
    prefix, paths = f"videos/{camera}", []
    for episode in index.select(DATASET, "episode_index", cs.starts_with(f"{prefix}/")).to_dicts():
        name = _fill_template(info.video_path, info, {**episode, "video_key": camera}, prefix)
        start, end = (episode.get(f"{prefix}/{bound}_timestamp") for bound in ("from", "to"))
        fragment = "" if start is None or end is None else f"#t={start:.3f},{end:.3f}"
        paths.append(f"{datasets[episode[DATASET]].root}/{name}{fragment}")
    return pl.Series(paths)


def _fill_template(template: str, info: Info, episode: dict[str, Any], prefix: str) -> str:
    """Avoid `str.format`, whose field syntax would give a file access to Python attributes."""
    values = {"episode_chunk": episode["episode_index"] // info.chunks_size, **episode}

    def format_field(match: re.Match[str]) -> str:
        value = values.get(match[1], values.get(f"{prefix}/{match[1]}", match[0]))
        return str(value).zfill(int(match[2] or 0))

    return _TEMPLATE_FIELD.sub(format_field, template)
