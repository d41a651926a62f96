"""Read the pipe tables of Markdown documents through the table reader."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from robotally.core.diagnostics import Diagnostic
from robotally.core.encoding import read_text
from robotally.core.errors import InputError
from robotally.episodes.account import Unused
from robotally.episodes.source import Source
from robotally.readers.formats._run_names import separate_runs
from robotally.readers.formats._secondary import Rank
from robotally.readers.formats._sources import read_with_rank
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.outcomes import parse_outcome
from robotally.readers.tabular import read_grid

FORMAT = "Markdown table"
MAX_FILE_BYTES = 2**22
MAX_TABLE_COUNT = 200

_OWN_OUTPUT = re.compile(r"(?m)^- Input: .*, SHA-256 [0-9a-f]{64}$")
# A table is decoded only if it has one of these, or the options name its columns.
_OUTCOME_HINT = re.compile(r"(?i)succe|fail|pass|outcome|result|verdict|[✅❌✓✗✔✘]|\d ?/ ?\d")


class _Table(NamedTuple):
    heading: str  # the nearest one above the table
    first_line: int
    rows: list[list[str]]


def build_sources(paths: Sequence[Path], options: SourceOptions) -> list[Source]:
    """Read each of `paths`. A document without results has a deferred error."""
    runs: list[tuple[Source, str]] = []
    for path in paths:
        names: list[str] = []
        sources = read_with_rank(
            partial(_read_document, path, options, names), path, FORMAT, Rank.PROSE
        )
        runs += zip(sources, names if len(sources) > 1 else [path.stem], strict=True)
    return separate_runs(runs, options)


def _read_document(path: Path, options: SourceOptions, names: list[str]) -> list[Source]:
    """Return the sources of `path`, and append the name of each to `names`."""
    if path.stat().st_size > MAX_FILE_BYTES:
        cause = f"The document exceeds the limit of {MAX_FILE_BYTES >> 20} MB."
        raise InputError(cause, "Save its table as CSV.", path, code="file_too_large")
    text = read_text(path, options.encoding)
    if _OWN_OUTPUT.search(text):
        raise InputError("robotally wrote this file.", "Read its inputs.", path, code="own_output")
    tables = list(_iter_tables(text)) if "|" in text and _has_hint(text, options) else []
    if len(tables) > MAX_TABLE_COUNT:
        cause = f"The document has more than {MAX_TABLE_COUNT} tables."
        raise InputError(cause, "Split it.", path, code="too_many_tables")
    results: list[tuple[_Table, Source]] = []
    errors: dict[int, InputError] = {}
    for table in tables:
        try:
            if not _has_hint(str(table.rows), options):
                raise _build_no_table_error(path)
            sources = read_grid(table.rows, path, FORMAT, options, table.first_line)
            results += [(table, source) for source in sources if _has_results(source, options)]
        except InputError as error:
            if error.row is not None and _has_outcome_word(table):
                raise
            errors[table.first_line] = error
    if not results:
        specific_errors = (error for error in errors.values() if error.code != "no_result_table")
        raise next(specific_errors, _build_no_table_error(path))
    # Counts beside the episodes are their summary, or are quoted from elsewhere.
    kept = [(table, source) for table, source in results if not source.from_counts] or results
    used_lines = {table.first_line for table, _ in kept}
    unused = [
        Unused("worksheet", str(path), (f"table at line {line}",), "unused_table", reason)
        for line in (table.first_line for table in tables if table.first_line not in used_lines)
        if (
            reason := errors[line].cause.rstrip(".")
            if line in errors
            else "not a table of episodes"
        )
    ]
    headings = [table.heading for table, _ in kept]
    for table, _ in kept:
        is_unique = table.heading and headings.count(table.heading) == 1
        names.append(table.heading if is_unique else f"{path.stem} line {table.first_line}")
    first, *others = (source for _, source in kept)
    diagnostics = list(first.diagnostics)
    if len(kept) < len(results):
        message = f"{path.name} has tables of episodes, so its tables of counts are not read."
        diagnostics.append(Diagnostic("count_tables_skipped", message, file=path))
    return [replace(first, diagnostics=diagnostics, unused=[*first.unused, *unused]), *others]


def _has_hint(text: str, options: SourceOptions) -> bool:
    return bool(options.map or options.success_means or _OUTCOME_HINT.search(text))


def _has_outcome_word(table: _Table) -> bool:
    """Distinguish a table of trials with an invalid cell from one whose results are prose."""
    cells = {cell for row in table.rows[1:] for cell in row if not cell.isdigit()}
    return any(parse_outcome(cell) in ("success", "failure") for cell in cells)


def _has_results(source: Source, options: SourceOptions) -> bool:
    """An outcome column of prose, as in a log of experiments, holds no results."""
    table = source.episodes
    if options.success_means or {"items_moved", "score"} & {*table.columns}:
        return bool(table.height)
    columns = (table[name] for name in ("outcome", "success") if name in table.columns)
    words = {word for column in columns for word in column.drop_nulls().unique()}
    return any(parse_outcome(str(word)) not in (None, "unlabelled") for word in words)


def _build_no_table_error(path: Path) -> InputError:
    cause = "The document has no table with outcomes or counts."
    remedy = "Use a pipe table with a header row and one row for each trial."
    return InputError(cause, remedy, path, code="no_result_table")


def _iter_tables(text: str) -> Iterator[_Table]:
    heading, previous_type = "", ""
    table = _Table("", 0, [])
    for token in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(text):
        match token.type, previous_type:
            case "table_open", _:
                # Number the header as the delimiter row, so that data rows get their own lines.
                table = _Table(heading, (token.map or [0])[0] + 2, [])
            case "tr_open", _:
                table.rows.append([])
            case "inline", "heading_open":
                heading = _extract_text(token)
            case "inline", "th_open" | "td_open":
                table.rows[-1].append(_extract_text(token))
            case "table_close", _:
                yield table
        previous_type = token.type


def _extract_text(token: Token) -> str:
    """Return the text without markup. Struck-out text is a value that was corrected."""
    parts, is_struck = [], False
    for child in token.children or []:
        if child.type in ("s_open", "s_close"):
            is_struck = child.type == "s_open"
        elif child.type in ("text", "code_inline") and not is_struck:
            parts.append(child.content)
        elif child.type == "html_inline":
            parts.append(" ")
    return " ".join("".join(parts).split())
