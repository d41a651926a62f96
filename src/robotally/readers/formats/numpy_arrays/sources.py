"""Find the outcomes in NumPy files."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.source import Source
from robotally.readers.formats._records import read_episode_files
from robotally.readers.formats._run_names import separate_runs
from robotally.readers.formats._secondary import Rank
from robotally.readers.formats._sources import (
    build_outcome_column,
    check_episode_count,
    read_with_rank,
)
from robotally.readers.formats.numpy_arrays.arrays import (
    StoredArray,
    build_pickle_error,
    open_arrays,
)
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.headers import HEADER_ALIASES
from robotally.readers.tabular import read_frame

FORMAT = "NumPy array"

_OUTCOME_NAMES = frozenset([*HEADER_ALIASES["success"], "successes", "outcome", "outcomes"])
# Names of arrays that can consist of 0 and 1 without being outcomes.
_OTHER_NAME = re.compile(r"done|termin|truncat|mask|action|grip|reward|contact|valid|fail|label")
_SCALAR_KINDS = "biufU"

type _EpisodeRecords = dict[Path, dict[str, Any]]


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read each of `paths`. A file without outcomes has a deferred error."""
    episode_records: _EpisodeRecords = {}
    runs = []
    for path in paths:
        read = partial(_iter_sources, path, options, episode_records)
        runs += [(source, path.stem) for source in read_with_rank(read, path, FORMAT, Rank.ARRAY)]
    runs += read_episode_files(episode_records, FORMAT, options)
    return separate_runs(runs, options)


def _iter_sources(
    path: Path, options: SourceOptions, episode_records: _EpisodeRecords
) -> Iterator[Source]:
    """Yield the source of `path`, or add it to `episode_records` if it holds one episode."""
    with open_arrays(path) as arrays:
        name = _select_outcome_array(path, arrays)
        values = arrays[name].load_values()
        check_episode_count(values.size, path)
        columns = {
            key: array.load_values()
            for key, array in arrays.items()
            if array.shape == values.shape and array.dtype.kind in _SCALAR_KINDS and key != name
        }
        # Stable-Baselines3's evaluations.npz has one row for each checkpoint.
        timesteps = arrays.get("timesteps")
        has_checkpoints = values.ndim == 2 and timesteps and timesteps.shape == values.shape[:1]
        training_steps = timesteps.load_values() if timesteps and has_checkpoints else None
    if values.dtype.names and values.ndim == 1:
        fields = [key for key in values.dtype.names if values[key].dtype.kind in _SCALAR_KINDS]
        frame = pl.DataFrame({key: values[key].tolist() for key in fields if values[key].ndim == 1})
        yield from read_frame(frame, path, FORMAT, options)
        return
    flags = _convert_to_flags(path, values)
    if flags.ndim == 0:
        episode_records[path] = {key: v.item() for key, v in columns.items()} | {
            "success": bool(flags)
        }
        return
    if options.rows != "episodes" and training_steps is None and _may_be_steps(flags, arrays):
        raise InputError(
            f"The flags in {name}, of shape {flags.shape}, may be those of steps or of episodes.",
            f"If each is an episode, pass {format_options(rows='episodes')}. Otherwise save one "
            "flag for each episode.",
            path,
            code="ambiguous_array",
        )
    cells = {key: array.ravel().tolist() for key, array in columns.items()}
    frame = pl.DataFrame({**cells, "success": flags.ravel()})
    if flags.ndim == 2:
        row, column = np.indices(flags.shape).reshape(2, -1)
        frame = frame.with_columns(array_row=row, array_column=column)
    if training_steps is not None:
        steps = pl.Series(training_steps.tolist()).gather(frame["array_row"])
        frame = frame.with_columns(
            training_step=steps, policy=f"{path.absolute().parent.name}@" + steps.cast(pl.String)
        )
        frame = frame.drop("results", strict=False)
    if columns:
        yield from read_frame(frame, path, FORMAT, replace(options, rows="episodes"))
        return
    table = frame.with_columns(
        build_outcome_column(pl.col("success")),
        episode=f"{path.stem}/" + pl.int_range(pl.len()).cast(pl.String),
    )
    message = (
        f"Each value in {path.name}, of shape {flags.shape}, is read as one episode; 1 is success."
    )
    diagnostic = Diagnostic("array_outcomes", message, values={"shape": flags.shape}, file=path)
    yield Source(path, FORMAT, table.drop("success"), diagnostics=[diagnostic])


def _select_outcome_array(path: Path, arrays: Mapping[str, StoredArray]) -> str:
    names = [name for name in arrays if normalize_column_name(name) in _OUTCOME_NAMES]
    if len(arrays) == 1 and not _OTHER_NAME.search(f"{path.stem} {next(iter(arrays))}".lower()):
        names = list(arrays)
    if len(names) != 1:
        if any(array.dtype.hasobject for array in arrays.values()):
            raise build_pickle_error(path)
        cause = f"Expected one array named success or successes, and found {len(names)}."
        raise InputError(cause, "Save the outcomes under that name.", path, code="no_outcome_array")
    array = arrays[names[0]]
    if len(array.shape) > 2:
        cause = f"Outcomes must have one or two dimensions, got the shape {array.shape}."
        raise InputError(cause, "Save one flag for each episode.", path, code="no_outcome_array")
    return names[0]


def _convert_to_flags(path: Path, values: NDArray[Any]) -> NDArray[np.bool_]:
    if values.dtype.kind not in "biuf" or not values.size or not np.isin(values, (0, 1)).all():
        cause = "The array has values other than 0 and 1, or none, so it holds no outcomes."
        raise InputError(cause, "Save one flag for each episode.", path, code="no_outcome_array")
    return values.astype(bool)


def _may_be_steps(flags: NDArray[np.bool_], arrays: Mapping[str, StoredArray]) -> bool:
    """Return whether `flags` has an axis along which a success flag of steps could run.

    Such a flag stays true once it is true, or is true only once. A vector for each flag, such as
    an action, is evidence of steps too.
    """
    if any(array.shape[:-1] == flags.shape for array in arrays.values()):
        return True
    if flags.all() or not flags.any():
        return False
    for axis, length in enumerate(flags.shape):
        is_latched = (np.diff(flags.astype(np.int8), axis=axis) >= 0).all()
        is_pulse = flags.ndim == 2 and flags.sum(axis=axis).max() == 1
        if length > 2 and (is_latched or is_pulse):
            return True
    return False
