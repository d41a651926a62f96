"""Read the `data` directories of compatible datasets. `episode_index` delimits the episodes."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from robotally.core.errors import InputError
from robotally.core.text import format_count
from robotally.episodes.batch import BATCH_ROWS, Batch, Ints
from robotally.readers.formats._datasets import parquet
from robotally.readers.formats._datasets.parquet import PATH
from robotally.readers.formats.lerobot import meta
from robotally.readers.formats.lerobot.boundaries import (
    BOUNDARY_COLUMNS,
    aggregate_boundaries,
    check_boundaries,
)
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.json_documents import RESTORE_REMEDY
from robotally.readers.parsing.signals import SignalColumns

_KEY = "_episode"  # the dataset's index times _KEY_STRIDE, plus episode_index
_KEY_STRIDE = 2**32
_SUCCESS_COLUMNS = (
    "next.success",
    "success",
    "is_success",
    "next.is_success",
    "is_episode_successful",
)
_ORDER_COLUMNS = ("frame_index", "index", "timestamp")


class StepData:
    """The steps of `datasets`. Construction verifies that every listed episode is complete.

    Attributes:
        episodes: One row per listed episode, with its labels, `steps` and outcome.
        dataset_indices: The index in `datasets` of each episode.
        time_spans: Each episode's `steps` and its `first` and `last` timestamp in seconds.
        first_row: The first step, without images.
        widths: The numeric columns.
        success_column: The per-step success flag, if there is one.
        columns: The source column of each field, for `Source.columns`.
        unlisted_count: The number of episodes in the data that the index omits.
        diagnostics: Warnings about episodes that may contain several rollouts.
    """

    def __init__(self, datasets: Sequence[meta.Dataset], options: SourceOptions) -> None:
        self._datasets = datasets
        self._key_offsets = {
            str(file): index * _KEY_STRIDE
            for index, dataset in enumerate(datasets)
            for file in dataset.data_files
        }
        key = pl.col(meta.DATASET) * _KEY_STRIDE + pl.col("episode_index")
        listed = meta.read_episode_index(datasets).with_columns(key.alias(_KEY)).sort(_KEY)
        files = [file for dataset in datasets for file in dataset.data_files]
        if not files:
            raise self._build_incomplete_error(listed.with_columns(steps=0))
        features = datasets[0].info.features
        images = [name for name, feature in features.items() if feature.dtype in ("image", "video")]
        self.first_row = parquet.run_query(
            files[:1], lambda scan: scan.drop(PATH, *images, strict=False).head(1)
        )
        self.widths = parquet.get_numeric_widths(self.first_row)
        mapped = options.map.get("success", options.map.get("outcome"))
        candidates = _SUCCESS_COLUMNS if mapped is None else [mapped]
        self.success_column = next(
            (name for name in candidates if self.widths.get(name, 0) in (None, 1)), None
        )
        fields = ["outcome", *{"success"} & {*options.map}]
        self.columns = dict.fromkeys(fields, self.success_column) if self.success_column else {}

        self._segments = parquet.run_query(files, self._summarize_segments).sort(_KEY, PATH)
        stored = self._segments.group_by(_KEY, maintain_order=True).agg(
            pl.col("steps").sum(),
            pl.col("_success", "_last", *BOUNDARY_COLUMNS).max(),
            pl.col("_first").min(),
            pl.col("_task_index").first(),
        )
        table = listed.drop("steps", strict=False).join(
            stored, on=_KEY, how="left", maintain_order="left"
        )
        incomplete = table.filter(pl.col("steps").ne_missing(pl.col("length")))
        if incomplete.height:
            raise self._build_incomplete_error(incomplete)
        self.diagnostics = check_boundaries(table, self._get_data_file)
        self.unlisted_count = stored.height - table.height
        self._keys = table[_KEY]
        self.dataset_indices = table[meta.DATASET]
        self.time_spans = table.select("steps", first="_first", last="_last")
        self.episodes = meta.select_label_columns(table.select(pl.exclude("^_.*$"))).with_columns(
            episode=table["episode_index"].cast(pl.String), task=self._resolve_tasks(table)
        )
        if self.success_column is not None:
            self.episodes = self.episodes.drop("success", strict=False).with_columns(
                outcome=table["_success"]
            )

    def iter_batches(self, rows: Ints, signals: SignalColumns, has_clock: bool) -> Iterator[Batch]:
        """Yield `signals` for the `rows` of `episodes`, with timestamps if `has_clock`."""
        columns = sorted({column for signal in signals.values() for column, _ in signal})
        orders = (self._select_scalar(name) for name in _ORDER_COLUMNS if name in self.widths)
        extras = {"_order": next(orders, pl.lit(0))}
        if has_clock:
            extras["_t"] = self._select_scalar("timestamp")
        keys = self._keys.to_numpy()

        def select_columns(scan: pl.LazyFrame) -> pl.LazyFrame:
            vectors = (
                parquet.cast_column(name, self.widths[name], parquet.get_float_type(scan, name))
                for name in columns
            )
            return scan.select(self._build_key(), *vectors, **extras)

        for segments in self._partition_segments(rows):
            files = [Path(file) for file in segments[PATH].unique(maintain_order=True)]
            table = _filter_and_sort(parquet.run_query(files, select_columns), segments[_KEY])
            offsets = parquet.compute_run_offsets(table[_KEY])
            arrays = {name: parquet.to_matrix(table[name]) for name in columns}
            yield Batch(
                np.searchsorted(keys, table[_KEY].gather(offsets[:-1]).to_numpy()),
                offsets,
                {
                    name: [arrays[column][:, element or 0] for column, element in coordinates]
                    for name, coordinates in signals.items()
                },
                table["_t"].cast(pl.Float64).to_numpy() if has_clock else None,
            )

    def _partition_segments(self, rows: Ints) -> list[pl.DataFrame]:
        """Keep the episodes that start in one file together, so that the file is read once."""
        segments = self._segments.filter(pl.col(_KEY).is_in(self._keys.gather(rows).implode()))
        steps_before = pl.col("steps").cum_sum() - pl.col("steps")
        return (
            segments.with_columns(first_file=pl.col(PATH).first().over(_KEY))
            .sort("first_file", _KEY, PATH)
            .with_columns(batch=steps_before // BATCH_ROWS)
            .with_columns(pl.col("batch").first().over("first_file"))
            .partition_by("batch")
        )

    def _build_key(self) -> pl.Expr:
        key = self._select_scalar("episode_index").cast(pl.Int64)
        if len(self._datasets) > 1:
            key += pl.col(PATH).replace_strict(self._key_offsets, return_dtype=pl.Int64)
        return key.alias(_KEY)

    def _select_scalar(self, name: str) -> pl.Expr:
        """Some writers wrap each scalar in a list."""
        if self.widths.get(name) is None:
            return pl.col(name)
        return parquet.cast_column(name, 1).arr.first()

    def _select_optional(self, name: str | None) -> pl.Expr:
        if name is None or self.widths.get(name, 0) not in (None, 1):
            return pl.lit(None, pl.Float64)
        return self._select_scalar(name).cast(pl.Float64)

    def _summarize_segments(self, scan: pl.LazyFrame) -> pl.LazyFrame:
        """Return one row for each segment: the steps of one episode in one file."""
        steps = scan.select(
            PATH,
            self._build_key(),
            frame=self._select_optional("frame_index" if "frame_index" in self.widths else "index"),
            done=self._select_optional("next.done"),
            success=self._select_optional(self.success_column),
            t=self._select_optional("timestamp"),
            task=self._select_optional("task_index"),
        )
        return steps.group_by(PATH, _KEY).agg(
            *aggregate_boundaries("next.done" in self.widths),
            steps=pl.len().cast(pl.Int64),
            _success=pl.col("success").max() >= 1,
            _first=pl.col("t").min(),
            _last=pl.col("t").max(),
            _task_index=pl.col("task").first().cast(pl.Int64),
        )

    def _resolve_tasks(self, table: pl.DataFrame) -> pl.Series:
        """Of several listed tasks, which can include annotations, use the first frame's."""
        if (table["tasks"].list.len().fill_null(0) == 1).all():
            return table["tasks"].list.first()
        tasks_by_dataset = [meta.read_tasks(dataset) for dataset in self._datasets]
        indices = zip(self.dataset_indices, table["_task_index"], strict=True)
        tasks = [tasks_by_dataset[dataset].get(task) for dataset, task in indices]
        return pl.Series(tasks, dtype=pl.String).fill_null(table["tasks"].list.first())

    def _get_data_file(self, episode: dict[str, Any]) -> Path:
        return meta.build_data_path(self._datasets[episode[meta.DATASET]], episode)

    def _build_incomplete_error(self, incomplete: pl.DataFrame) -> InputError:
        episode = incomplete.row(0, named=True)
        file = self._get_data_file(episode)
        index, length, step_count = episode["episode_index"], episode["length"], episode["steps"]
        if length is None or index is None:
            cause = "The episode index has a null episode_index or length."
            return InputError(cause, RESTORE_REMEDY, file, code="schema_mismatch")
        status = f"has {step_count or 0:,} of" if file.exists() else "is missing, with"
        cause = f"The file {status} the {length:,} steps of episode {index}."
        if incomplete.height > 1:
            cause += f" In total, {format_count(incomplete.height, 'episode')} are incomplete."
        values = {"episode": index, "step_count": step_count or 0, "length": length}
        return InputError(cause, RESTORE_REMEDY, file, code="incomplete_episode", values=values)


def _filter_and_sort(table: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    """Return the steps of the episodes `keys` in order, without a copy if they already are."""
    if not table[_KEY].rle().struct.field("value").is_in(keys.implode()).all():
        table = table.filter(pl.col(_KEY).is_in(keys.implode()))
    key_steps, order_steps = np.diff(table[_KEY].to_numpy()), np.diff(table["_order"].to_numpy())
    if ((key_steps > 0) | ((key_steps == 0) & (order_steps >= 0))).all():
        return table
    return table.sort(_KEY, "_order", maintain_order=True)
