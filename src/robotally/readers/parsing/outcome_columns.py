"""Combine a table's outcome words and success flags into one outcome for each episode."""

from collections.abc import Sequence

import polars as pl

from robotally.core.errors import InputError
from robotally.core.options import Placeholder, format_options
from robotally.core.text import format_list
from robotally.episodes.fields import FILE, ROW
from robotally.readers.parsing.cells import build_error_factory, convert_to_text, find_first_true
from robotally.readers.parsing.names import matches_name
from robotally.readers.parsing.outcomes import parse_outcome

_CRASH_HEADER = (
    r"(?:(?:last|server|harness|system|runtime|infra|policy|info)_)?"
    r"(?:error|err|exception|exc|traceback|crash|crashed)(?:_(?:message|msg|text|type|reason|info))?"
)
# The error values of spreadsheet formulas, such as #DIV/0!.
_FORMULA_ERROR = r"^#(?:[A-Z/0]{3,12}[!?]|ERROR)$"


def is_crash_header(header: str) -> bool:
    """Return whether the column `header` holds the message of a crash."""
    return matches_name(_CRASH_HEADER, header)


def resolve_outcomes(table: pl.DataFrame, success_means: Sequence[str]) -> pl.DataFrame:
    """Replace the columns `outcome` and `success` with a canonical `outcome` and `outcome_word`.

    If `table` has both, `outcome` gives the kind of failure that `success` reports.
    """
    names = [name for name in ("outcome", "success") if name in table.columns]
    if not names:
        return table
    if any(table.schema[name].is_nested() for name in names):
        create_error = build_error_factory(table, names[0])
        raise create_error(0, "holds lists.", "Map another column.", "invalid_column_type")
    words = convert_to_text(table[names[0]])
    outcomes = parse_outcome_column(words, table, success_means)
    if len(names) == 2:
        flags = parse_outcome_column(convert_to_text(table["success"]), table, ())
        is_labelled = (outcomes != "unlabelled") & (flags != "unlabelled")
        index = find_first_true(is_labelled & ((outcomes == "success") != (flags == "success")))
        if index is not None:
            choices = (format_options(map={name: Placeholder("COLUMN")}) for name in names)
            raise build_error_factory(table, "outcome")(
                index,
                f"is {words[index]!r}, but success is {table['success'][index]!r}.",
                f"Correct one of them, or choose a column with {' or '.join(choices)}.",
                "conflicting_outcome_columns",
            )
        outcomes = flags.zip_with(outcomes == "unlabelled", outcomes)
    if "outcome_word" not in table.columns:
        table = table.with_columns(outcome_word=words)
    return table.drop("success", strict=False).with_columns(outcome=outcomes)


def parse_outcome_column(
    words: pl.Series, table: pl.DataFrame, success_means: Sequence[str]
) -> pl.Series:
    """Return the outcome of each of `words`. `table` locates an unknown word for the error."""
    distinct_words = words.drop_nulls().unique()
    if len(errors := distinct_words.filter(distinct_words.str.contains(_FORMULA_ERROR))):
        index = words.is_in(errors.implode()).arg_true()[0]
        raise build_error_factory(table, "The outcome")(
            index, f"is the formula error {words[index]}.", "Correct the formula.", "formula_error"
        )
    outcomes = {word: parse_outcome(word) for word in distinct_words}
    coded_outcomes = {word: parse_outcome(word, success_means) for word in outcomes}
    # Among several sources, one that says "success" or "true" does not use `success_means`.
    if None in outcomes.values() or "success" in coded_outcomes.values():
        outcomes = coded_outcomes
    if unknown_words := [word for word, outcome in outcomes.items() if outcome is None]:
        index = words.is_in(unknown_words).arg_true()[0]
        successes = sorted(word for word, outcome in outcomes.items() if outcome == "success")
        option = format_options(success_means=successes or Placeholder("WORD"))
        raise InputError(
            f"The outcome {words[index][:60]!r} is not a known word. The column holds "
            f"{format_list(sorted(repr(word[:30]) for word in outcomes), 12)}.",
            f"State which words mean success with {option}; any other word is then a failure.",
            table[FILE][index],
            table[ROW][index],
            code="unknown_outcome",
            values={"word": words[index], "options": [{"success_means": successes}]},
        )
    if not words.null_count() and all(word == outcome for word, outcome in outcomes.items()):
        return words
    return words.replace_strict(outcomes, default="unlabelled", return_dtype=pl.String)
