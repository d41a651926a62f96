"""The episodes of one explorer, with their labels."""

import datetime
import secrets
import threading
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.core.text import format_list
from robotally.episodes.collection import Episodes
from robotally.episodes.fields import BASELINE, IDENTITY, KEY
from robotally.episodes.label_order import rank_labels
from robotally.episodes.labels import find_label
from robotally.explorer.blinding import clear_recorded_text, mask_policy_names, select_blind_columns
from robotally.explorer.columns import DETECTED_FAILURE, IS_REVIEWED, Column, build_columns
from robotally.explorer.measurements import MEASURED_ROW, Measurements
from robotally.kinematics.metrics import METRICS
from robotally.readers.normalization.explorer_labels import (
    LABEL_FIELDS,
    match_entries,
    merge_labels,
)
from robotally.storage.labels import LabelEntry, LabelFile

ID = "_id"  # an episode's row in `Catalog.table`, by which URLs refer to it

# The metrics that have the unit of each signal.
_PATH_METRICS = {"ee": "path_length", "joints": "joint_path_length", "gripper": "gripper_travel"}


class Catalog:
    """The state of the explorer. Any thread may read it while another saves a label.

    Attributes:
        table: One row for each episode, with its labels. It also has columns that are withheld.
        columns: The columns that a response may hold, by name.
        labels: KEY and the `LABEL_FIELDS` that the label file sets.
        units: The unit of each signal, or an empty string.
        baseline: The unperturbed condition, if there is one.
        instance: Distinguishes this process from earlier ones, whose ids may differ.
    """

    def __init__(
        self,
        episodes: Episodes,
        measurements: Measurements,
        label_file: LabelFile,
        baseline: str,
        hides_policy: bool,
    ) -> None:
        self.episodes, self.measurements, self.label_file = episodes, measurements, label_file
        self.hides_policy, self.instance = hides_policy, secrets.token_hex(8)
        self.baseline = _find_baseline(baseline, episodes.table["condition"].unique().sort())
        self.diagnostics = [*episodes.diagnostics, *measurements.diagnostics]
        table, columns = build_columns(episodes.table.with_row_index(MEASURED_ROW), measurements)
        labels = match_entries(table, label_file.entries.values()).select(KEY, *LABEL_FIELDS)
        if hides_policy:
            order = np.random.default_rng().permutation(table.height)
            table = clear_recorded_text(table[order]).with_row_index(ID)
            columns = [Column(ID, "Episode", "field", True), *select_blind_columns(table, columns)]
            labels = mask_policy_names(labels, table["policy"].unique())
        else:
            table = table.sort(rank_labels(table[name]) for name in IDENTITY).with_row_index(ID)
        self.units = {
            signal: measurements.get_unit(METRICS[name]) for signal, name in _PATH_METRICS.items()
        }
        self.columns = {column.name: column for column in columns}
        self._recorded_table, self._label_lock = table, threading.Lock()
        self._set_labels(labels)

    def get_row(self, episode_id: int) -> dict[str, Any]:
        """Return all values of an episode, including those that are withheld."""
        if not 0 <= episode_id < self.table.height:
            raise InputError(f"There is no episode {episode_id}.", code="unknown_episode")
        return self.table.row(episode_id, named=True)

    def get_labels(self, episode_id: int) -> dict[str, Any]:
        """Return the `LABEL_FIELDS` of an episode, with None for each that is unset."""
        rows = self.labels.filter(pl.col(KEY) == self.get_row(episode_id)[KEY]).drop(KEY)
        return rows.row(0, named=True) if rows.height else dict.fromkeys(LABEL_FIELDS)

    def save_labels(self, episode_id: int, changes: Mapping[str, Any]) -> None:
        """Write `changes` of `LABEL_FIELDS` to disk, then apply them. None removes a label."""
        with self._label_lock:
            row = self.get_row(episode_id)
            blank = LabelEntry(**{name: row[name] for name in (*IDENTITY, "steps")})
            entry = msgspec.structs.replace(
                self.label_file.entries.get(blank.identity, blank),
                **changes,
                policy_hidden=self.hides_policy,
                saved_at=datetime.datetime.now(datetime.UTC),
            )
            self.label_file.append_entry(entry)
            values = {KEY: row[KEY], **self.get_labels(episode_id), **changes}
            others = self.labels.filter(pl.col(KEY) != row[KEY])
            self._set_labels(pl.concat([others, pl.DataFrame([values], others.schema)]).rechunk())

    def _set_labels(self, labels: pl.DataFrame) -> None:
        self.labels = labels.filter(pl.any_horizontal(pl.col(LABEL_FIELDS).is_not_null()))
        is_reviewed = pl.col(KEY).is_in(self.labels[KEY].implode())
        table = merge_labels(self._recorded_table, self.labels)
        self.table = table.with_columns(
            self.measurements.classify_failures(table).alias(DETECTED_FAILURE),
            pl.when(is_reviewed).then(pl.lit("yes")).otherwise(pl.lit("no")).alias(IS_REVIEWED),
        )


def _find_baseline(name: str, conditions: pl.Series) -> str | None:
    baseline = find_label(name, conditions)
    if baseline is None and name != BASELINE:
        raise InputError(
            f"{format_option_name('baseline')} names {name!r}, which is not a condition.",
            f"Use one of {format_list(conditions, 20)}.",
            code="unknown_baseline",
        )
    return baseline
