"""Name a policy after its file or its directory, where nothing else names it."""

import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.options import Placeholder, format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.fields import FIELDS_BY_NAME, FILE, IMPLIED_POLICY, SOURCE, WORKSHEET
from robotally.episodes.source import Source
from robotally.readers.normalization.fields import DIRECTORY
from robotally.readers.parsing import names
from robotally.readers.parsing.path_labels import build_directory_names, build_file_template

_ROLE_SUFFIX = re.compile(r"(?i)[ _-](?:results?|runs|eval|trials|episodes|rollouts|steps)$")


def assign_implied_policies(table: pl.DataFrame) -> pl.DataFrame:
    """Fill `policy` and IMPLIED_POLICY for the files that name no policy.

    Files that are called after known policies, such as act.csv beside pi0.csv, keep those names.
    """
    absent = [name for name in ("policy", IMPLIED_POLICY) if name not in table.columns]
    table = table.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
    if not table["policy"].null_count():
        return table
    is_unnamed = (
        pl.col("policy").is_null().all().over(SOURCE, FILE, *{WORKSHEET} & {*table.columns})
    )
    locations = table.filter(is_unnamed).select(FILE, DIRECTORY).unique().rows()
    directory_names = build_directory_names({Path(directory) for _, directory in locations})
    name = pl.col(DIRECTORY).replace({str(path): name for path, name in directory_names.items()})
    stems = {file: _ROLE_SUFFIX.sub("", Path(file).stem) for file, _ in locations}
    stems = {
        file: stem for file, stem in stems.items() if names.matches_name(names.KNOWN_POLICY, stem)
    }
    directories = {directory for file, directory in locations if file in stems}
    if len(directories) == 1 and len({*stems.values()}) > 1:
        name = pl.col(FILE).replace_strict(stems, default=name)
    implied = pl.when(is_unnamed).then(name)
    return table.with_columns(
        pl.coalesce(IMPLIED_POLICY, implied), policy=pl.coalesce("policy", implied)
    )


def describe_implied_policies(table: pl.DataFrame, sources: Sequence[Source]) -> list[Diagnostic]:
    """Report which names came from paths, and which files are pooled under one of them."""
    if not table[IMPLIED_POLICY].count():
        return []
    is_from_path = pl.col("policy") == pl.col(IMPLIED_POLICY)
    if WORKSHEET in table.columns:
        is_from_path &= pl.col("policy").ne_missing(pl.col(WORKSHEET))
    unnamed = table.filter(is_from_path)
    if unnamed.is_empty():
        return []
    policies = unnamed["policy"].unique().sort().to_list()
    message = (
        f"No policy is named, so the path names it: {format_list(policies)}. To name it, pass "
        f"{format_options(set={'policy': Placeholder('NAME')})} or "
        f"{format_option_name('from_path')}."
    )
    table_indices = [index for index, source in enumerate(sources) if source.is_spreadsheet]
    rows = unnamed.filter(pl.col(SOURCE).is_in(table_indices))
    candidates = [
        column.name
        for column in rows.head(2000)
        if column.name not in FIELDS_BY_NAME
        and column.name[0] != "_"
        and 1 < column.n_unique() <= 20
        and column.str.contains(r"^\pL").all()
        and not column.is_in(["true", "false"]).any()
    ]
    if candidates:
        message += (
            f" If it is in a column, such as {format_list(map(repr, candidates), 4)}, pass "
            f"{format_options(map={'policy': candidates[0]})}."
        )
    values = {"policies": policies, "columns": candidates}
    diagnostics = [Diagnostic("policy_from_directory", message, values=values)]
    files = rows.group_by("policy", FILE).len().filter(pl.col("len") > 1)
    pooled = files.filter(pl.len().over("policy") > 1)[FILE].unique().sort().to_list()
    if pooled:
        option = format_options(from_path=build_file_template("policy", pooled))
        message = (
            f"{format_list(Path(file).name for file in pooled)} count as one policy. If each is a "
            f"policy of its own, pass {option}."
        )
        diagnostics.append(
            Diagnostic("files_pooled", message, severity="warning", values={"files": pooled})
        )
    return diagnostics
