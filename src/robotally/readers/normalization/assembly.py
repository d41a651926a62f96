"""Assemble `Episodes` from sources: the steps that are the same for every format."""

from collections import Counter
from collections.abc import Collection, Sequence

import polars as pl

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.parallel.threads import map_columns
from robotally.core.text import format_list
from robotally.episodes.account import Account
from robotally.episodes.collection import EVENTS_SCHEMA, Episodes
from robotally.episodes.columns import find_varying_columns
from robotally.episodes.fields import (
    FIELD_SPECS,
    FIELDS,
    FILE,
    GENERATED_ID_PREFIX,
    IDENTITY,
    INDEX,
    KEY,
    LABELS,
    ROW,
    SOURCE,
)
from robotally.episodes.source import Source
from robotally.readers.normalization.copies import DUPLICATE, drop_copies
from robotally.readers.normalization.declared_options import apply_rate, apply_units, needs_rate
from robotally.readers.normalization.fields import convert_episodes, convert_optional_fields
from robotally.readers.normalization.identity import ORIGINAL, mark_duplicates
from robotally.readers.normalization.integrity import check_integrity, correct_crashes
from robotally.readers.normalization.label_sheet import apply_label_sheet
from robotally.readers.normalization.libero_plus import parse_variant_names
from robotally.readers.normalization.policy_names import (
    assign_implied_policies,
    describe_implied_policies,
)
from robotally.readers.normalization.run_sheets import join_run_sheets
from robotally.readers.normalization.spelling import unify_spellings
from robotally.readers.normalization.summaries import drop_summaries
from robotally.readers.normalization.tables import TABLE, AssemblyLog, assign_origins
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.cells import build_error_factory, find_first_true
from robotally.readers.parsing.outcomes import parse_outcome

_DEFAULTS = {field.name: field.default for field in FIELD_SPECS if field.default}
_DITTO_MARKS = ['"', "''", "〃", "”", "ditto"]


def assemble_episodes(inputs: Sequence[tuple[Source, SourceOptions]]) -> Episodes:
    """Combine sources, each with its options. Those with one options object share a label sheet."""
    sources = apply_units(inputs)
    log = AssemblyLog([diagnostic for source in sources for diagnostic in source.diagnostics])
    table = assign_implied_policies(_concatenate_episodes(inputs, log))
    for options in {id(options): options for _, options in inputs}.values():
        if options.labels is not None:
            members = [index for index, (_, own) in enumerate(inputs) if own is options]
            table, sheet = apply_label_sheet(table, members, options)
            sources.append(sheet)
            log.diagnostics += sheet.diagnostics
    log.diagnostics += _check_success_words(table, {w for _, o in inputs for w in o.success_means})

    table, origins = assign_origins(table, sources)
    table = drop_copies(join_run_sheets(table, origins, log), origins, log)
    table, spelling_diagnostics = unify_spellings(_fill_defaults(_split_libero_names(table)))
    _validate_episodes(table)
    table, crash_diagnostics = correct_crashes(table)
    table, item_diagnostics = _derive_outcomes_from_items(table)
    table = mark_duplicates(drop_summaries(table, origins, log), sources, origins, log)
    events = _collect_events(table, sources)
    if not (is_original := table[KEY] == table[ORIGINAL]).all():
        log.excluded[DUPLICATE] += table.height - int(is_original.sum())
        table = table.filter(is_original)

    diagnostics = [
        *log.diagnostics,
        *describe_implied_policies(table, sources),
        *spelling_diagnostics,
        *item_diagnostics,
        *crash_diagnostics,
        *check_integrity(table),
    ]
    are_tables = all(source.row_kind for source, _ in inputs if source.episodes.height)
    account = Account(
        row_count=sum(source.row_count for source, _ in inputs) if are_tables else 0,
        episode_count=table.height,
        policy_count=table.select(pl.col("policy").unique()).height,
        unused=[*(entry for source in sources for entry in source.unused), *log.unused],
    )
    excluded = sum((Counter(source.excluded) for source in sources), Counter()) + log.excluded
    table = _sort_canonically(convert_optional_fields(table))
    return Episodes(
        table, events, sources, list(dict.fromkeys(diagnostics)), dict(excluded), account
    )


def _concatenate_episodes(
    inputs: Sequence[tuple[Source, SourceOptions]], log: AssemblyLog
) -> pl.DataFrame:
    tables = []
    groups_without_rate = {id(options) for source, options in inputs if needs_rate(source)}
    for index, (source, options) in enumerate(inputs):
        if source.episodes.height:
            table = convert_episodes(source, options)
            table, diagnostics = apply_rate(
                table, source, options.rate, id(options) in groups_without_rate
            )
            tables.append(table.with_columns(pl.lit(index, pl.UInt32).alias(SOURCE)))
            log.diagnostics += diagnostics
    table = pl.concat(tables, how="diagonal").with_row_index(KEY)
    if "outcome" in table.columns and (table["outcome"] == "unlabelled").any():
        table = table.with_columns(pl.col("outcome").replace("unlabelled", None))
    return table


def _check_success_words(table: pl.DataFrame, success_means: Collection[str]) -> list[Diagnostic]:
    if not success_means:
        return []
    words = table.get_column("outcome_word", default=pl.Series(dtype=pl.String))
    words = words.drop_nulls().unique().sort()
    unmatched = [
        w
        for w in sorted(success_means)
        if all(parse_outcome(word, [w]) != "success" for word in words)
    ]
    message = (
        f"No outcome is {format_list(map(repr, unmatched))}. The outcome words are "
        f"{format_list(words, 12) or 'none'}."
    )
    diagnostic = Diagnostic(
        "unmatched_success_word", message, severity="warning", values={"words": unmatched}
    )
    return [diagnostic] if unmatched else []


def _split_libero_names(table: pl.DataFrame) -> pl.DataFrame:
    """Align LIBERO-Plus's variants with their base tasks, however each source spells them."""
    if "task" not in table.columns:
        return table
    parsed = parse_variant_names(table["task"].unique().drop_nulls()).drop_nulls("task")
    if not parsed["condition"].count() and not parsed["task"].is_duplicated().any():
        return table
    parsed = parse_variant_names(table["task"])
    stated = [name for name in ("condition", "variant") if name in table.columns]
    parsed = parsed.with_columns(pl.coalesce(table[name], name) for name in stated)
    return table.with_columns(parsed.with_columns(pl.coalesce("task", table["task"])))


def _fill_defaults(table: pl.DataFrame) -> pl.DataFrame:
    """Add the absent fields, and the labels that a source need not give."""
    absent = [name for name in FIELDS if name not in table.columns]
    table = table.with_columns(pl.lit(_DEFAULTS.get(n), FIELDS[n]).alias(n) for n in absent)
    for name in ("episode", "policy", "task"):
        if 0 < table[name].null_count() < table.height:
            blank = table.filter(
                pl.col(name).is_null() & pl.col(name).is_not_null().any().over(TABLE, FILE),
                pl.col(ROW).is_not_null() | (name != "task"),
            )
            if blank.height:
                create_error = build_error_factory(blank.sort(FILE, ROW), name)
                raise create_error(
                    0, "is blank.", "Fill it in on every row, or remove the row.", "blank_label"
                )
    defaults: dict[str, str | pl.Expr] = {**_DEFAULTS, "episode": pl.col(INDEX).cast(pl.String)}
    return table.with_columns(
        pl.col(n).fill_null(v) for n, v in defaults.items() if table[n].null_count()
    )


def _validate_episodes(table: pl.DataFrame) -> None:
    for name in ("policy", "task", "condition"):
        if (index := find_first_true(table[name].is_in(_DITTO_MARKS))) is not None:
            raise build_error_factory(table, name)(
                index, "is a ditto mark.", "Write it out.", "ditto_mark"
            )
    invalid = table.filter(pl.col("items_moved") > pl.col("items_total")).sort(FILE, ROW)
    if invalid.height:
        moved, total, file, row = invalid.select("items_moved", "items_total", FILE, ROW).row(0)
        cause = f"items_moved is {moved}, which exceeds the items_total of {total}."
        raise InputError(cause, "Correct one of them.", file, row, code="invalid_count")


def _derive_outcomes_from_items(table: pl.DataFrame) -> tuple[pl.DataFrame, list[Diagnostic]]:
    """In a source with item counts and no outcomes, moving every item is success."""
    if not table["outcome"].null_count() or not table["items_moved"].count():
        return table, []
    is_complete = pl.col("items_moved") == pl.col("items_total")
    has_no_outcomes = (
        (pl.col("outcome").is_null() | (pl.col("outcome") == "error")).all().over(SOURCE)
    )
    is_derived = has_no_outcomes & pl.col("outcome").is_null() & is_complete.is_not_null()
    outcome = pl.when(is_complete).then(pl.lit("success")).otherwise(pl.lit("failure"))
    message = "There is no outcome column, so a run is a success when it moved every item."
    diagnostics = [Diagnostic("outcome_from_counts", message)] * table.select(
        is_derived.any()
    ).item()
    return table.with_columns(
        outcome=pl.when(is_derived).then(outcome).otherwise("outcome")
    ), diagnostics


def _collect_events(table: pl.DataFrame, sources: Sequence[Source]) -> pl.DataFrame:
    """Return the sources' events. Of an episode's duplicates, the first that has any gives them."""
    parts = [
        source.events.select(
            pl.lit(index, pl.UInt32).alias(SOURCE),
            pl.col(INDEX).cast(pl.UInt32),
            pl.col("time_s").cast(pl.Float64),
            pl.col("kind").cast(pl.String),
        )
        for index, source in enumerate(sources)
        if source.events is not None and source.events.height
    ]
    if not parts:
        return pl.DataFrame(schema=EVENTS_SCHEMA)
    events = pl.concat(parts).join(table.select(SOURCE, INDEX, KEY, ORIGINAL), on=[SOURCE, INDEX])
    events = events.filter(pl.col(KEY) == pl.col(KEY).min().over(ORIGINAL))
    return events.select(pl.col(ORIGINAL).alias(KEY), "time_s", "kind").sort(EVENTS_SCHEMA.names())


def _sort_canonically(table: pl.DataFrame) -> pl.DataFrame:
    """Sort by content, so that no sum or resample depends on the order of rows or files."""
    extras = sorted(name for name in table.columns if name not in FIELDS and name[0] != "_")
    table = table.with_columns(pl.col("outcome").fill_null("unlabelled"))
    keys = [pl.col(name) for name in find_varying_columns(table, LABELS)]
    is_generated = pl.col("episode").str.starts_with(GENERATED_ID_PREFIX)
    if table.select(is_generated.any()).item():  # those ids are row numbers
        content = find_varying_columns(table, [n for n in (*FIELDS, *extras) if n not in IDENTITY])
        keys += [pl.when(~is_generated).then("episode"), *map(pl.col, content)]
    else:
        keys.append(pl.col("episode"))
    order = table.select(pl.arg_sort_by(keys, nulls_last=True, maintain_order=True)).to_series()
    # Gathering from one chunk is five times as fast.
    columns = [table.select(name) for name in (*FIELDS, *extras, KEY, SOURCE, INDEX, FILE, ROW)]
    return pl.concat(
        map_columns(lambda c: c.rechunk()[order], columns, table.height), how="horizontal"
    )
