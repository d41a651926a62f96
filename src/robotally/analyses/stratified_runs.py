"""Runs indexed by system and class, which `items`, `compare` and `plan` start from.

A system is a policy with one serving arrangement. A class is a stratum: a task of a suite under a
condition. A cell is one system's runs of one class. A split is one value of the `by` fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from robotally.analyses.design import InferenceDesign
from robotally.analyses.grouping import group_rows, sort_by_labels
from robotally.core.diagnostics import ExclusionReason
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.episodes.batch import Bools, Floats, Ints
from robotally.episodes.collection import Episodes
from robotally.episodes.labels import find_label
from robotally.stats.samples import expand_ranges

CLASS_FIELDS = ("suite", "task", "condition")
SERVED_NAME = pl.format("{} ({})", "policy", pl.col("serving").fill_null("serving not stated"))

_SYSTEM_NAME = (
    pl.when(pl.col("serving").n_unique().over("policy") > 1).then(SERVED_NAME).otherwise("policy")
)
_OTHER_POLICY = ExclusionReason("other_policy", "of other policies")


@dataclass(frozen=True)
class StratifiedRuns:
    """Runs grouped into cells. Each system and each class belongs to one split."""

    by: Sequence[str]  # key columns
    table: pl.DataFrame  # the runs, sorted by `_cell`
    cells: pl.DataFrame  # sorted by `_system` and `_class`
    systems: pl.DataFrame  # `by`, policy, serving, `_name`, `_split` and `_study`
    classes: pl.DataFrame  # `by`, suite, task, condition, `_label` and `_split`

    @classmethod
    def from_table(
        cls,
        table: pl.DataFrame,
        by: Sequence[str],
        names: Sequence[str] = (),
        study_key_count: int = 0,
    ) -> Self:
        """Index the episode table `table`.

        Args:
            table: Episodes.
            by: The key columns that define splits.
            names: The order of the systems; by default their natural order.
            study_key_count: How many of the first keys of `by` identify separate simulated studies,
                each with its own family of tests.
        """
        name_keys = ["_name"] if "_name" in table.columns else []
        systems, system = group_rows(table, [*by, "policy", "serving", *name_keys])
        class_table = table
        if "condition" not in by and _is_condition_serving(table, systems):
            class_table = table.with_columns(condition=pl.lit(None, pl.String))
        classes, stratum = group_rows(class_table, list(dict.fromkeys([*by, *CLASS_FIELDS])))
        systems = add_system_names(systems).with_row_index("_index")
        systems = systems.with_columns(
            _split=_number_groups(by), _study=_number_groups(by[:study_key_count])
        )
        if names:
            position = pl.col("_name").replace_strict({name: i for i, name in enumerate(names)})
            systems = systems.sort("_split", position)
            system = np.argsort(systems["_index"].to_numpy())[system]
        varying = [f for f in CLASS_FIELDS if f not in by and classes[f].n_unique() > 1]
        label = pl.concat_str(varying or ["task"], separator=" / ")
        classes = classes.with_columns(_split=_number_groups(by), _label=label)
        keys, cell = np.unique(system * classes.height + stratum, return_inverse=True)
        system, stratum = np.divmod(keys, classes.height)
        cells = systems[system].with_columns(
            *classes.drop(*by, "_split")[stratum], _system=system, _class=stratum
        )
        table = table.with_columns(_cell=cell)
        table = table if table["_cell"].is_sorted() else table.sort("_cell", maintain_order=True)
        return cls(by, table, cells, systems, classes)

    @property
    def system_keys(self) -> list[str]:
        """The columns that identify a system in a result table."""
        return [*self.by, "policy", "serving"]

    @property
    def system_labels(self) -> list[pl.Expr]:
        """`system_keys`, and the system's name."""
        return [*map(pl.col, self.system_keys), pl.col("_name").alias("name")]

    @property
    def class_keys(self) -> list[str]:
        """The further columns that identify a cell."""
        return [name for name in CLASS_FIELDS if name not in self.by]

    @cached_property
    def cell_of_run(self) -> Ints:
        return _to_indices(self.table["_cell"])

    @cached_property
    def system_of_run(self) -> Ints:
        return self.system_of_cell[self.cell_of_run]

    @cached_property
    def system_of_cell(self) -> Ints:
        return _to_indices(self.cells["_system"])

    @cached_property
    def class_of_cell(self) -> Ints:
        return _to_indices(self.cells["_class"])

    @cached_property
    def split_of_system(self) -> Ints:
        return _to_indices(self.systems["_split"])

    @cached_property
    def study_of_system(self) -> Ints:
        return _to_indices(self.systems["_study"])

    @cached_property
    def split_of_class(self) -> Ints:
        return _to_indices(self.classes["_split"])

    @cached_property
    def names(self) -> list[str]:
        return self.systems["_name"].to_list()

    @cached_property
    def design(self) -> InferenceDesign:
        cell = self.cell_of_run
        return InferenceDesign.from_table(self.table, self.class_of_cell[cell], cell)

    def get_values(self, column: str | pl.Expr) -> Floats:
        """Return `column` as a float for each run; NaN for null."""
        values = self.table.with_columns(_value=column)["_value"]
        return np.asarray(values.cast(pl.Float64).to_numpy())

    def match_cells(self, a: Ints, b: Ints) -> tuple[Ints, Ints, Ints]:
        """Return the cells of systems `a[i]` and `b[i]` in each class that they share, and i."""
        size = np.bincount(self.system_of_cell)
        cells_a, pair = expand_ranges((np.cumsum(size) - size)[a], size[a])
        keys = self.system_of_cell * self.classes.height + self.class_of_cell
        expected = b[pair] * self.classes.height + self.class_of_cell[cells_a]
        cells_b = np.minimum(np.searchsorted(keys, expected), len(keys) - 1)
        is_shared = keys[cells_b] == expected
        return cells_a[is_shared], cells_b[is_shared], pair[is_shared]

    def select_shared_cells(self, cells: Ints) -> Ints:
        """Return those of `cells` whose class occurs in `cells` for every system that occurs."""
        systems = np.unique(self.system_of_cell[cells])
        system_count = np.bincount(self.split_of_system[systems], minlength=self.systems.height)
        classes = self.class_of_cell[cells]
        is_shared: Bools = (
            np.bincount(classes)[classes] == system_count[self.split_of_class[classes]]
        )
        return cells[is_shared]


def parse_policy_names(policies: str | Sequence[str]) -> list[str]:
    """Return a list of names. A single string is split at commas, since one policy is too few."""
    names = [policies] if isinstance(policies, str) else list(policies)
    return names[0].split(",") if len(names) == 1 else names


def select_policies(episodes: Episodes, requested: Sequence[str]) -> tuple[Episodes, list[str]]:
    """Return the episodes of the `requested` policies or systems, and the systems' names.

    If `requested` is empty, return all episodes and no names.
    """
    if not requested:
        return episodes, []
    episodes = replace(episodes, table=add_system_names(episodes.table))
    systems = sort_by_labels(episodes.table.select("policy", name="_name").unique(), ["name"])
    names: list[str] = []
    for name in requested:
        label = find_label(name, [*systems["name"], *systems["policy"]])
        if label is None:
            remedy = f"Choose from {format_list(systems['name'], 30)}."
            if any(name in path.parent.parts for path in episodes.files):
                option = format_options(from_path="{policy}/*")
                remedy += f" If that directory names the policy, add {option}."
            values = {"policy": name, "choices": systems["name"].to_list()}
            cause = f"There is no policy {name!r}."
            raise InputError(cause, remedy, code="unknown_policy", values=values)
        matches = systems.filter(pl.any_horizontal(pl.all() == label))["name"].to_list()
        if set(matches) & set(names):
            cause = f"The policy {name!r} is named twice."
            raise InputError(cause, "Name different policies.", code="repeated_policy")
        names += matches
    return episodes.filter_rows(pl.col("_name").is_in(names), _OTHER_POLICY), names


def add_system_names(table: pl.DataFrame) -> pl.DataFrame:
    """Add `_name` unless it exists, so that a later filter does not change a name."""
    return table if "_name" in table.columns else table.with_columns(_name=_SYSTEM_NAME)


def _is_condition_serving(table: pl.DataFrame, systems: pl.DataFrame) -> bool:
    """Return whether conditions map one to one to serving arrangements, as in a latency sweep."""
    if systems.n_unique(["policy", "serving"]) == systems["policy"].n_unique():
        return False
    return (
        table.n_unique(["serving", "condition"])
        == table["serving"].n_unique()
        == table["condition"].n_unique()
    )


def _number_groups(keys: Sequence[str]) -> pl.Expr:
    return (pl.struct(keys).rle_id() if keys else pl.lit(0)).cast(pl.Int64)


def _to_indices(column: pl.Series) -> Ints:
    return column.to_numpy().astype(np.int64)
