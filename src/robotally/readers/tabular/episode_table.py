"""Read a table in which each row is an episode, a stage of one, or a count of several."""

from collections.abc import Mapping

import polars as pl

from robotally.core.errors import InputError
from robotally.core.text import format_count, format_list
from robotally.episodes.columns import normalize_column_name
from robotally.episodes.fields import (
    FIELDS_BY_NAME,
    FILE,
    GENERATED_ID_PREFIX,
    LABELS,
    ROW,
    WORKSHEET,
)
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.parameters import RowKind
from robotally.readers.parsing.cells import (
    build_error_factory,
    convert_to_text,
    find_first_true,
    is_scalar_column,
    list_distinct_words,
)
from robotally.readers.parsing.headers import is_rate_header
from robotally.readers.parsing.outcome_columns import is_crash_header, resolve_outcomes
from robotally.readers.parsing.outcomes import TICK_MARKS, normalize_outcome_word, parse_outcome
from robotally.readers.parsing.values import has_fractions, parse_numbers
from robotally.readers.tabular.columns import Layout
from robotally.readers.tabular.counts import TRIAL, check_not_dates, expand_counts, split_fractions
from robotally.readers.tabular.implicit_fields import assign_implicit_fields, combine_duration_parts
from robotally.readers.tabular.non_data_rows import read_data_rows
from robotally.readers.tabular.rates import recover_counts
from robotally.readers.tabular.table import NotEpisodesError, TableLog, build_ambiguity_error
from robotally.readers.tabular.totals import find_total_rows
from robotally.readers.tabular.wide import REPEAT, unpivot_columns

_RESULT_FIELDS = {"outcome", "success", "successes", "items_moved", "duration_s", "steps"}
_ITEM_AMOUNTS = ("items_moved", "duration_s", "items_total")
_CROSS_MARKS = ("x", "X")


def read_episode_table(
    layout: Layout, kind: RowKind, options: SourceOptions, is_label_sheet: bool = False
) -> Source:
    """Return the episodes of a table of `kind`. A label sheet may give start and end times."""
    table, log = layout.table, TableLog(layout.table)
    key_headers = [header for header in layout.key_headers if header not in layout.id_parts]
    layout = assign_implicit_fields(layout, options, log).restrict_fields(kind, log)
    rows = read_data_rows(layout, options, log)
    row_count, headers = rows.height, dict(layout.fields)
    if layout.id_parts:
        headers["episode"] = ",".join(layout.id_parts)
    if is_label_sheet and "end_s" in headers and "start_s" not in headers and "start" in headers:
        rows, headers["start_s"] = rows.rename({"start": "start_s"}), headers.pop("start")
    if "episode" in rows.columns and not rows["episode"].count():
        rows = rows.drop("episode")
    if combined := combine_duration_parts(rows, layout, options, log):
        rows, headers["duration_s"] = combined
    if rows.height and (unpivoted := unpivot_columns(rows, options, log)):
        rows, headers = unpivoted[0], headers | unpivoted[1]
        headers |= {
            name: options.map[name] for name in ("success", "outcome") if name in options.map
        }
    rows = _split_item_fractions(rows)
    recovered = None if is_label_sheet else recover_counts(rows, log)
    rows = rows if recovered is None else recovered
    if not is_label_sheet:
        _check_not_summary(rows, headers, layout, options)
    expanded = expand_counts(rows, headers, options, log) if rows.height else None
    if expanded is not None:
        rows = expanded
    else:
        if "successes" in rows.columns:
            rows = rows.drop("success", strict=False).rename({"successes": "success"})
        if table.is_text:
            rows = _resolve_blank_outcomes(rows, options, is_label_sheet, log)
        rows = _drop_item_totals(rows, options, log)
    if kind == "stages":
        rows = _combine_stages(rows, list(map(layout.get_column_name, key_headers)), options, log)

    spare = ["trials", "failures", *([] if is_label_sheet else ["start_s", "end_s"])]
    rows = rows.rename(
        {n: f"{headers[n]} column" for n in spare if n in rows.columns and n in headers}
    )
    extras = [
        c for c in rows.columns if c not in (*FIELDS_BY_NAME, "success", *spare) and c[0] != "_"
    ]
    reason = "not a field; kept for grouping and filtering"
    extras = [name.removesuffix(" column") for name in extras if rows[name].count()]
    log.add_unused("column", extras, "extra_column", reason, is_reported=False)
    if table.worksheet:
        name = pl.lit(table.worksheet)
        rows = rows.with_columns(
            name.alias(WORKSHEET), *([] if "sheet" in rows.columns else [name.alias("sheet")])
        )
    return Source(
        path=table.path,
        format=f"{table.format} of {'runs' if expanded is None else 'counts'}",
        episodes=_assign_ids(rows),
        columns={
            n: h
            for n, h in headers.items()
            if n in (*rows.columns, *options.map) or expanded is not None
        },
        diagnostics=log.diagnostics,
        is_spreadsheet=True,
        from_counts=expanded is not None,
        decimal_comma=table.decimal_comma,
        is_result_table=recovered is not None,
        row_kind="episodes" if expanded is None else "counts",
        row_count=row_count
        - sum(len(u.names) for u in log.unused if u.reason == "a total of other rows"),
        unused=log.unused,
    )


def _split_item_fractions(rows: pl.DataFrame) -> pl.DataFrame:
    """Split "6/10" under a header of items into `items_moved` and `items_total`."""
    for name in ("items_moved", "items_total"):
        if name not in rows.columns:
            continue
        check_not_dates(rows, name)
        if has_fractions(rows[name]):
            moved, total = split_fractions(rows, name)
            if name == "items_moved" and "items_total" in rows.columns:
                stated = parse_numbers(
                    rows["items_total"], build_error_factory(rows, "items_total")
                )
                if (index := find_first_true(stated != total)) is not None:
                    cause = f"is {rows[name][index]!r}, but items_total is {stated[index]:g}."
                    raise build_error_factory(rows, name)(
                        index, cause, "Correct one of them.", "invalid_count"
                    )
            return rows.with_columns(items_moved=moved, items_total=total)
    return rows


def _check_not_summary(
    rows: pl.DataFrame, headers: Mapping[str, str], layout: Layout, options: SourceOptions
) -> None:
    """Reject a table whose rows are rates or means, or that is not about episodes at all."""
    columns, path = {*rows.columns}, layout.table.path
    if "episode" in columns or options.rows == "episodes":
        return
    has_rates = not _RESULT_FIELDS & columns and (
        any(map(is_rate_header, layout.table.headers))
        or any(c.dtype == pl.String and c.str.contains(r"\d\s?%").any() for c in rows.head(100))
    )
    sizes = (
        convert_to_text(rows["trials"]).cast(pl.Float64, strict=False)
        if "trials" in columns
        else pl.Series([0])
    )
    is_plural = normalize_column_name(headers.get("trials", "")).endswith(
        ("episodes", "trials", "rollouts", "runs")
    )
    has_sizes = bool((sizes > 1).any()) and (is_plural or sizes.n_unique() == 1)
    if "success" in columns and not has_fractions(rows["success"]):
        cells = convert_to_text(rows["success"]).str.replace(",", ".")
        values = cells.cast(pl.Float64, strict=False)
        is_rate = ((values > 0) & (values < 1)) | cells.str.ends_with("%")
        labels = [name for name in LABELS if name in columns]
        is_one_row_each = bool(labels) and not rows.select(labels).is_duplicated().any()
        has_rates = bool(is_rate.any()) and (
            has_sizes or is_one_row_each or 2 * is_rate.sum() >= cells.count()
        )
        is_split = not is_one_row_each and rows.height > 1 and sizes.n_unique() > 1
        if (
            has_sizes
            and not has_rates
            and values.count()
            and (values <= 1).all()
            and not is_split
            and options.rows is None
        ):
            raise build_ambiguity_error(
                f"{headers['success']!r} may hold rates, from which no interval can be computed.",
                [("counts of successes", {"map": {"successes": headers["success"]}})],
                "ambiguous_rates",
                path,
            )
    elif has_sizes and not {"outcome", "success", "successes"} & columns:
        has_rates = True
    if has_rates:
        raise NotEpisodesError(
            "The table holds rates or means, not counts of trials, so no interval can be computed.",
            'Give one row for each run, or counts such as "47/50".',
            path,
            code="rates_without_counts",
        )
    if not (_RESULT_FIELDS | {*LABELS} - {"suite"}) & columns:
        raise NotEpisodesError(
            "No column names an episode, a policy or an outcome. The columns are "
            f"{format_list(layout.table.headers, 20)}.",
            "Name the columns policy and outcome.",
            path,
            code="not_episode_table",
        )


def _resolve_blank_outcomes(
    rows: pl.DataFrame, options: SourceOptions, is_label_sheet: bool, log: TableLog
) -> pl.DataFrame:
    """Interpret blanks in an outcome column that marks only successes, or only failures."""
    names = [name for name in ("success", "outcome") if name in rows.columns]
    if len(names) != 1 or not (rows[names[0]].has_nulls() or "failures" in rows.columns):
        return rows
    name, marks = names[0], convert_to_text(rows[names[0]])
    if "failures" in rows.columns:
        is_failed = (
            convert_to_text(rows["failures"]).replace(["0", "no", "false"], None).is_not_null()
        )
        if (is_failed & marks.is_null()).any() and not (is_failed & marks.is_not_null()).any():
            successes = marks.replace(list(_CROSS_MARKS), "yes")
            return rows.with_columns(
                pl.when(is_failed).then(pl.lit("failure")).otherwise(successes).alias(name)
            )
    is_blank = marks.is_null()
    for column in rows:
        if is_crash_header(column.name) and is_scalar_column(column):
            is_blank &= convert_to_text(column).is_null()
    words = marks.drop_nulls().unique().to_list()
    outcomes = {parse_outcome(word, options.success_means) for word in words}
    if is_label_sheet or not is_blank.any() or outcomes != {"success"}:
        return rows
    if not options.success_means and not {*map(normalize_outcome_word, words)} <= TICK_MARKS:
        index = find_first_true(is_blank) or 0
        raise build_ambiguity_error(
            "The outcome column holds only successes and blanks. If a blank means that the run has"
            " no outcome, write n/a.",
            [("blanks that are failures", {"success_means": sorted(words)})],
            "ambiguous_blank_outcome",
            rows[FILE][index],
            rows[ROW][index],
        )
    count = int(is_blank.sum())
    message = (
        f"{rows[FILE][0]} marks only successes, so its {format_count(count, 'blank outcome')} "
        "count as failures."
    )
    log.add_note("blanks_are_failures", message, episode_count=count)
    return rows.with_columns(pl.when(is_blank).then(pl.lit("failure")).otherwise(marks).alias(name))


def _drop_item_totals(rows: pl.DataFrame, options: SourceOptions, log: TableLog) -> pl.DataFrame:
    """Drop a row without an outcome whose items and duration are the sums of other rows."""
    if not {*_ITEM_AMOUNTS} <= {*rows.columns}:
        return rows
    verdicts = [rows[name] for name in ("outcome", "success") if name in rows.columns]
    if any(not v.has_nulls() and all(map(parse_outcome, list_distinct_words(v))) for v in verdicts):
        return rows
    amounts = [rows[name] for name in _ITEM_AMOUNTS]
    return rows.filter(~find_total_rows(rows, amounts, options.rows == "episodes", log))


def _combine_stages(
    rows: pl.DataFrame, keys: list[str], options: SourceOptions, log: TableLog
) -> pl.DataFrame:
    """Return one row for each episode, with the outcome of its first unsuccessful stage."""
    if "episode" not in rows.columns or not {"outcome", "success"} & {*rows.columns}:
        cause = "A table of stages needs an episode id and an outcome in each row."
        raise InputError(cause, "Add those columns.", log.table.path, code="missing_column")
    keys = list(dict.fromkeys([FILE, "episode", *(key for key in keys if key in rows.columns)]))
    rows = resolve_outcomes(rows, options.success_means)
    rank = pl.col("outcome").replace_strict({"success": 0, "unlabelled": 1}, default=2)
    others = [
        c.name
        for c in rows
        if c.name not in (*keys, ROW, "outcome", "outcome_word") and is_scalar_column(c)
    ]
    constants = [n for n in others if rows.n_unique([*keys, n]) == rows.n_unique(keys)]
    episodes = rows.group_by(keys, maintain_order=True).agg(
        pl.col(ROW, *constants).first(), pl.col("outcome", "outcome_word").get(rank.arg_max())
    )
    log.add_note(
        "stages_combined",
        f"The rows of {rows[FILE][0]} are stages: an episode is a success if all of its stages "
        "are.",
    )
    varying = [name for name in others if name not in constants]
    log.add_unused("column", varying, "varying_column", "differs between stages", is_reported=False)
    return episodes


def _assign_ids(rows: pl.DataFrame) -> pl.DataFrame:
    """Give a row without an id its position and a digest of its table's content."""
    suffixes = [name for name in (REPEAT, TRIAL) if name in rows.columns]
    if "episode" in rows.columns:
        ids = pl.concat_str("episode", *suffixes, separator="/") if suffixes else pl.col("episode")
    else:
        content = rows.select(c.name for c in rows if c.name != FILE and is_scalar_column(c))
        digests = rows.select(FILE, digest=content.hash_rows() % 2**32).group_by(FILE).sum()
        texts = {file: f" of {digest % 2**32:08x}" for file, digest in digests.rows()}
        position = pl.concat_str(pl.col(ROW).rank("dense").over(FILE), *suffixes, separator="/")
        ids = (
            GENERATED_ID_PREFIX
            + position
            + pl.col(FILE).replace_strict(texts, return_dtype=pl.String)
        )
    return rows.with_columns(episode=ids).drop(suffixes)
