"""`robotally.explore`: read episodes, and serve the explorer."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import polars as pl

from robotally.core.errors import InputError, import_extra
from robotally.core.options import format_option_name
from robotally.core.parallel.processes import share_process_pool
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, KEY
from robotally.explorer.catalog import Catalog
from robotally.explorer.measurements import measure_for_explorer
from robotally.explorer.spool import spool_text_tables
from robotally.kinematics.metrics import PUBLISHED_METRICS, MetricSelection, resolve_metrics
from robotally.readers.normalization.explorer_labels import apply_label_file
from robotally.readers.parameters import Readable, ReadOptions
from robotally.readers.pipeline import read
from robotally.storage.labels import LABEL_FILE_SUFFIX, LabelFile, is_label_file


def explore(
    *inputs: Readable | Episodes,
    output: str | os.PathLike[str] | None = None,
    hide_policy: bool = False,
    baseline: str = BASELINE,
    metrics: MetricSelection = None,
    host: str = "127.0.0.1",
    port: int = 8751,
    **options: Unpack[ReadOptions],
) -> None:
    """Print the address of the episode explorer, and serve it until the process is interrupted.

    Args:
        inputs: Episodes, or the paths and data frames that `robotally.read` takes.
        output: The label file to create or continue. The default is `labels` if that is a label
            file, and otherwise NAME.rtlabels in the working directory, after the first input.
        hide_policy: Whether to shuffle the episodes and withhold whatever names their policy.
        baseline: The unperturbed condition, whose episodes make the band behind each trace.
        metrics: The motion metrics of the list; by default the published ones.
        host: The address to listen on. Any other than loopback requires a token.
        port: The port to listen on; 0 selects a free one.
        options: The reading options of `robotally.read`.
    """
    for module in ("fastapi", "uvicorn"):
        import_extra(module, "explorer")
    from robotally.explorer.server import serve_explorer
    from robotally.web.server import open_listener

    with open_listener(host, port) as listener, share_process_pool():
        catalog = load_catalog(
            *inputs,
            output=output,
            hide_policy=hide_policy,
            baseline=baseline,
            metrics=metrics,
            **options,
        )
        serve_explorer(catalog, host, listener)


def load_catalog(
    *inputs: Readable | Episodes,
    output: str | os.PathLike[str] | None = None,
    hide_policy: bool = False,
    baseline: str = BASELINE,
    metrics: MetricSelection = None,
    **options: Unpack[ReadOptions],
) -> Catalog:
    """Read and measure `inputs`. The arguments are those of `explore`."""
    specs = resolve_metrics(metrics, PUBLISHED_METRICS)
    labels = Path(options.get("labels") or "")
    label_path = Path(output or (labels if is_label_file(labels) else _get_default_path(inputs)))
    _check_label_path(label_path)
    if is_label_file(labels) and labels.resolve() == label_path.resolve():
        options["labels"] = None  # the catalog keeps these labels apart, so that they can be undone
    where, max_steps = options.pop("where", None), options.pop("max_steps", None)
    episodes = spool_text_tables(read(*inputs, **options))
    labelled = apply_label_file(episodes, label_path) if label_path.exists() else episodes
    labelled = read(labelled, where=where, max_steps=max_steps)
    table = episodes.table.filter(pl.col(KEY).is_in(labelled.table[KEY].implode()))
    episodes = read(
        replace(episodes, table=table, diagnostics=labelled.diagnostics), max_steps=max_steps
    )
    measurements = measure_for_explorer(labelled, specs)
    return Catalog(episodes, measurements, LabelFile(label_path), baseline, hide_policy)


def _get_default_path(inputs: Sequence[object]) -> str:
    paths = [Path(item).resolve() for item in inputs if isinstance(item, str | os.PathLike)]
    name = (paths[0].stem if paths[0].is_file() else paths[0].name) if paths else ""
    return f"{name or 'episodes'}{LABEL_FILE_SUFFIX}"


def _check_label_path(path: Path) -> None:
    remedy = f"Set {format_option_name('output')} to another path."
    if not is_label_file(path):
        cause = f"The name of a label file must end in {LABEL_FILE_SUFFIX}."
        raise InputError(cause, remedy, path, code="invalid_label_path")
    if not path.parent.is_dir():
        raise InputError("Its directory does not exist.", remedy, path, code="unwritable_output")
