"""Give each episode a unique identity: qualify ids that are reused, and merge true duplicates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_options
from robotally.core.text import format_list
from robotally.episodes.batch import SIGNALS
from robotally.episodes.collection import Episodes
from robotally.episodes.columns import find_varying_columns, normalize_column_name
from robotally.episodes.fields import (
    FIELDS,
    FIELDS_BY_NAME,
    FILE,
    IDENTITY,
    INDEX,
    KEY,
    LABELS,
    REPEAT_COLUMNS,
    ROW,
    SOURCE,
)
from robotally.episodes.source import Source
from robotally.readers.normalization.tables import TABLE, AssemblyLog, Origin
from robotally.readers.parsing.names import OBSERVER, matches_name
from robotally.readers.parsing.path_labels import build_directory_names, build_file_template

ORIGINAL = "_original"  # the KEY of the row that is kept for the same episode

_TRAJECTORY = "trajectory"
_CONTENT = (
    "outcome", "duration_s", "items_total", "items_moved", "assists", "variant", "start",
    "block", "serving", "steps",
)  # fmt: skip
_FINGERPRINT_TOLERANCE = 1e-6  # relative; allows for a change of floating-point format


def mark_duplicates(
    table: pl.DataFrame, sources: Sequence[Source], origins: Sequence[Origin], log: AssemblyLog
) -> pl.DataFrame:
    """Add ORIGINAL. Rows of one identity must agree, and the one that is kept gets all values."""
    if not _has_repeated_identity(table):
        return table.with_columns(pl.col(KEY).alias(ORIGINAL))
    table = _qualify_by_columns(table, origins)
    table = _qualify_by_table(table, sources, origins, log)
    repeated = table.filter(pl.len().over(IDENTITY) > 1)
    if repeated.is_empty():
        return table.with_columns(pl.col(KEY).alias(ORIGINAL))
    extras = [name for name in table.columns if name not in FIELDS and name[0] != "_"]
    for names, keys in [(_CONTENT, IDENTITY), ([*extras, "order"], [*IDENTITY, TABLE])]:
        for name in names:
            _check_equal(repeated, name, keys, origins)
    _check_equal(_add_fingerprints(repeated, sources), _TRAJECTORY, IDENTITY, origins)
    _check_repeated_rows(repeated, origins)

    # The source with the most signals comes first, and keeps the trajectory.
    signal_counts = pl.Series([len(source.signals) for source in sources]).gather(repeated[SOURCE])
    repeated = repeated.sort(-signal_counts, FILE, ROW, KEY)
    # `initial_row` describes one source's rows, not the episode.
    shared = [n for n in table.columns if n[0] != "_" and n not in (*IDENTITY, "initial_row")]
    repeated = repeated.with_columns(
        pl.col(shared).drop_nulls().first().over(IDENTITY),
        pl.col(KEY).first().over(IDENTITY).alias(ORIGINAL),
    )
    unique = table.join(repeated, on=KEY, how="anti").with_columns(pl.col(KEY).alias(ORIGINAL))
    return pl.concat([unique, repeated])


def _has_repeated_identity(table: pl.DataFrame, keys: Sequence[str] = ()) -> bool:
    columns = table.select("episode", *find_varying_columns(table, [*LABELS, *keys]))
    hashes = np.sort(columns.hash_rows().to_numpy())
    return bool((hashes[1:] == hashes[:-1]).any())


def _append_to_ids(table: pl.DataFrame, condition: pl.Expr, suffix: pl.Expr) -> pl.DataFrame:
    qualified = pl.concat_str("episode", suffix, separator=" ").fill_null(pl.col("episode"))
    return table.with_columns(episode=pl.when(condition).then(qualified).otherwise("episode"))


def _qualify_by_columns(table: pl.DataFrame, origins: Sequence[Origin]) -> pl.DataFrame:
    """Where an id is reused for another seed, day or position, append that value to the id."""
    columns = {normalize_column_name(name): name for name in table.columns if name[0] != "_"}
    for name in (columns[key] for key in REPEAT_COLUMNS if key in columns):
        # Between tables, a field that differs is a conflict, but another seed is another run.
        keys = [*IDENTITY, FILE] if name in FIELDS else IDENTITY
        text = pl.col(name).cast(pl.String).str.strip_suffix(".0")
        table = _append_to_ids(
            table, text.drop_nulls().n_unique().over(keys) > 1, f"{name}=" + text
        )
    # In a sheet, trial numbers may restart for each value of any column of categories.
    is_sheet = pl.col(TABLE).is_in([o.index for o in origins if o.source.row_kind == "episodes"])
    keys = [*IDENTITY, TABLE]
    extras = [c.name for c in table if c.name not in FIELDS_BY_NAME and c.name[0] != "_"]
    for name in sorted(extras, key=lambda name: table[name].n_unique()):
        if not _has_repeated_identity(table.filter(is_sheet), [TABLE]):
            break
        value = pl.col(name)
        is_category = value.is_not_null().all() & (2 * value.n_unique() <= pl.len() + 1)
        # It must explain every repeated id; otherwise it only happens to differ.
        explains = (value.n_unique().over(keys) > 1) | (pl.len().over(keys) == 1)
        table = table.with_columns(_explains=explains)
        is_key = is_sheet & (is_category & pl.col("_explains").all()).over(TABLE)
        _check_separate_runs(table.filter(is_key, pl.len().over(keys) > 1), name, keys, origins)
        table = _append_to_ids(
            table, is_key & (value.n_unique().over(keys) > 1), f"{name}=" + value
        )
    return table.drop("_explains", strict=False)


def _check_separate_runs(
    rows: pl.DataFrame, name: str, keys: Sequence[str], origins: Sequence[Origin]
) -> None:
    """Reject rows with one id that are two records of a run, such as the scores of two raters."""
    if rows.is_empty():
        return
    result = pl.struct("outcome", "duration_s", "items_moved").hash()
    groups = rows.group_by(keys).agg(agrees=result.n_unique() == 1, size=pl.len())
    shares = rows.select(result).to_series().value_counts(normalize=True)["proportion"].to_numpy()
    chance = float(np.mean([(shares**size).sum() for size in groups["size"].head(1000)]))
    # A one-sided z-test, at about the 0.1% level, of more agreement than independent runs have.
    excess = int(groups["agrees"].sum()) - chance * groups.height
    is_beyond_chance = excess > 3 * (groups.height * chance * (1 - chance)) ** 0.5 + 0.5
    if is_beyond_chance or matches_name(OBSERVER, name):
        header = origins[rows[TABLE][0]].source.columns.get("episode", "episode")
        options = {"map": {"episode": f"{name},{header}"}}
        raise InputError(
            f"Rows with the same id differ in {name!r}, and may be several records of one run.",
            "Keep one row for each run. If they are different runs, pass "
            f"{format_options(**options)}.",
            *rows.select(FILE, ROW).row(0),
            code="repeated_row",
            values={"options": [options]},
        )


def _qualify_by_table(
    table: pl.DataFrame, sources: Sequence[Source], origins: Sequence[Origin], log: AssemblyLog
) -> pl.DataFrame:
    """Where plain tables that are not copies share an id, append the table's name to it."""
    kinds = pl.Series([origin.source.row_kind for origin in origins], dtype=pl.String)
    rows = table.with_columns(_kind=kinds.gather(table[TABLE])).drop_nulls("_kind")
    rows = rows.filter(pl.col(TABLE).n_unique().over(IDENTITY) > 1)
    if rows.is_empty():
        return table
    # Step tables hold the same episode if its trajectory is equal or, without one, all counts are.
    rows = _add_fingerprints(rows, sources, pl.col("_kind") == "steps").sort(_TRAJECTORY, TABLE)
    digest = pl.struct("episode", "steps", "outcome").hash().sum().over(TABLE)
    is_new = (
        pl.col(_TRAJECTORY).diff().over(IDENTITY)
        > _FINGERPRINT_TOLERANCE * pl.col(_TRAJECTORY).abs()
    )
    rows = rows.with_columns(_is_new=is_new.fill_null(True), _digest=digest).with_columns(
        _content=pl.when(pl.col("_kind") != "steps")
        .then(pl.col(TABLE).cast(pl.UInt64) + 2**32)
        .when(pl.col(_TRAJECTORY).is_null())
        .then("_digest")
        .otherwise(pl.col("_is_new").cum_sum().over(IDENTITY).cast(pl.UInt64))
    )
    rows = rows.filter(pl.col("_content").n_unique().over(IDENTITY) > 1)
    if rows.is_empty():
        return table
    involved = [origins[index] for index in rows[TABLE].unique().sort()]
    paths = {origin.index: origin.directory / origin.path.name for origin in involved}
    file_names = build_directory_names({*paths.values()})
    suffixes = {
        origin.index: " ".join(
            [f"file={file_names[paths[origin.index]]}"] * (len(file_names) > 1)
            + [f"sheet={origin.worksheet}"] * bool(origin.worksheet)
        )
        for origin in involved
    }
    if len({*suffixes.values()}) < len(suffixes):  # several tables of one document
        suffixes = {index: f"table={index + 1}" for index in suffixes}
    first_table = pl.col(TABLE).min().over(*IDENTITY, "_content")
    rows = rows.select(KEY, _suffix=first_table.replace_strict(suffixes, return_dtype=pl.String))
    message = f"{format_list(involved)} reuse episode ids, and are counted as different runs."
    spans_directories = len({origin.directory for origin in involved}) > 1
    if spans_directories:
        option = format_options(from_path=build_file_template("condition", list(file_names)))
        message += f" If they are different conditions, pass {option}."
    values = {"tables": list(map(str, involved))}
    log.diagnostics.append(
        Diagnostic(
            "ids_reused",
            message,
            severity="warning" if spans_directories else "note",
            values=values,
        )
    )
    table = table.join(rows, on=KEY, how="left", maintain_order="left")
    return _append_to_ids(table, pl.lit(True), pl.col("_suffix")).drop("_suffix")


def _check_equal(
    repeated: pl.DataFrame, name: str, keys: Sequence[str], origins: Sequence[Origin]
) -> None:
    recorded, values = repeated.drop_nulls(name), pl.col(name)
    if recorded.schema[name] == pl.Float64:
        spread = (values.max() - values.min()).over(keys)
        differs = spread > _FINGERPRINT_TOLERANCE * values.abs().max().over(keys)
        differs = differs if name != "order" else spread > 0
    else:
        differs = values.n_unique().over(keys) > 1
    conflicts = recorded.filter(differs).sort(*IDENTITY, FILE, ROW)
    if conflicts.is_empty():
        return
    first = conflicts.row(0, named=True)
    second = conflicts.filter(values != first[name]).row(0, named=True)
    location = f"row {first[ROW]}" if first[ROW] is not None else "another entry"
    if first[FILE] == second[FILE]:
        options: dict[str, object] = {"map": {"episode": ""}}
        remedy = (
            "Remove the wrong one. If they are different runs, ignore the ids with "
            f"{format_options(**options)}."
        )
    else:
        location = f"{first[FILE]}, {location}" if first[ROW] is not None else first[FILE]
        paths = [origins[row[TABLE]].path for row in (first, second)]
        options = {"from_path": build_file_template("session", paths)}
        remedy = f"Remove one. If they are different runs, pass {format_options(**options)}."
    shown = "" if name == _TRAJECTORY else f" ({second[name]!r} and {first[name]!r})"
    raise InputError(
        f"Episode {first['episode']!r} of {', '.join(first[label] for label in LABELS)} is also "
        f"in {location}, with a different {name}{shown}.",
        remedy,
        second[FILE],
        second[ROW],
        code="conflicting_episodes",
        values={"episode": first["episode"], "field": name, "options": [options]},
    )


def _check_repeated_rows(repeated: pl.DataFrame, origins: Sequence[Origin]) -> None:
    """Reject equal rows of one sheet that have no measurement: the numbering may have restarted."""
    is_sheet = pl.col(TABLE).is_in([o.index for o in origins if o.source.row_kind == "episodes"])
    is_unmeasured = pl.all_horizontal(pl.col("duration_s", "order", "steps").is_null())
    is_repeat = ~pl.struct(*IDENTITY, TABLE).is_first_distinct()
    if (rows := repeated.sort(ROW).filter(is_sheet, is_unmeasured, is_repeat)).height:
        options = {"map": {"episode": ""}}
        raise InputError(
            f"Episode {rows['episode'][0]!r} also has an earlier row, with the same values.",
            "Remove the repeated row. If they are different runs, pass "
            f"{format_options(**options)}.",
            *rows.select(FILE, ROW).row(0),
            code="repeated_row",
            values={"options": [options]},
        )


def _add_fingerprints(
    rows: pl.DataFrame, sources: Sequence[Source], selection: pl.Expr | None = None
) -> pl.DataFrame:
    """Add the sum of the magnitudes of one signal that all of the rows' sources have."""
    sums = np.full(rows.height, np.nan)
    indexed = rows.with_row_index("_position").filter(True if selection is None else selection)
    with_signals = [sources[index] for index in indexed[SOURCE].unique() if sources[index].signals]
    shared = [n for n in SIGNALS if with_signals and all(n in s.signals for s in with_signals)]
    if shared:
        positions = indexed["_position"].to_numpy()
        episodes = replace(Episodes(indexed.select(SOURCE, INDEX)), sources=sources)
        for _, indices, batch in episodes.iter_batches(shared[:1]):
            if shared[0] in batch.signals:
                magnitudes = np.abs(np.asarray(batch.signals[shared[0]], np.float64)).sum(axis=0)
                episode_sums = np.add.reduceat(magnitudes, batch.offsets[:-1])
                sums[positions[indices[indices >= 0]]] = episode_sums[indices >= 0]
    return rows.with_columns(pl.Series(_TRAJECTORY, sums).fill_nan(None))
