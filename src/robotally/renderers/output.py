"""Write a document to files, in the formats that their suffixes name."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output
from robotally.core.text import format_count, format_list
from robotally.document.model import Document, InputDigest
from robotally.renderers.signature import add_signature, is_own_output

NAME_PLACEHOLDER = "{name}"  # in a file name: write each table or figure to a file of its own

_DOCUMENT_SUFFIXES = (".html", ".htm", ".md", ".tex", ".xlsx", ".json", ".txt")
_IMAGE_SUFFIXES = (".svg", ".pdf", ".png")
_SINGLE_ITEM_SUFFIXES = (".csv", *_IMAGE_SUFFIXES)  # such a file holds one table or figure
_MAX_DIGEST_COUNT = 20

type _RenderItem = Callable[[], bytes]


def check_output_format(path: Path) -> None:
    """Raise an `InputError` unless `path` names a format that can be written."""
    suffix, suffixes = path.suffix.lower(), (*_DOCUMENT_SUFFIXES, *_SINGLE_ITEM_SUFFIXES)
    if suffix not in suffixes:
        remedy = f"The formats are {format_list((s for s in suffixes if s != '.htm'), 20)}."
        raise InputError("The suffix names no format.", remedy, path, code="unknown_output_format")
    if NAME_PLACEHOLDER in path.name and suffix not in (*_SINGLE_ITEM_SUFFIXES, ".tex"):
        cause, remedy = f"One {suffix} file holds everything.", f"Omit {NAME_PLACEHOLDER}."
        raise InputError(cause, remedy, path, code="unexpected_name_placeholder")


def save_document(document: Document, paths: Sequence[Path]) -> list[Path]:
    """Write `document` to all of `paths` or to none, and return the files written.

    CSV, SVG, PDF and PNG hold one table or figure: the one that the file is named after, or else
    the first. "{name}" in a file name writes each of them. No output replaces an input, and no
    generated name replaces a file that robotally did not write.
    """
    for path in paths:
        check_output_format(path)
    if not all(map(_holds_items, paths)):
        document = replace(document, input_digests=_hash_inputs(document.input_files))
    contents: dict[Path, bytes] = {}
    for path in paths:
        if _holds_items(path):
            contents |= _render_items(document, path)
        else:
            contents[path] = _render_document(document, path)
    with ExitStack() as stack:
        for path, content in contents.items():
            stack.enter_context(open_atomic_output(path, document.input_files)).write_bytes(content)
    return list(contents)


def _holds_items(path: Path) -> bool:
    return path.suffix.lower() in _SINGLE_ITEM_SUFFIXES or NAME_PLACEHOLDER in path.name


def _render_document(document: Document, path: Path) -> bytes:
    # The renderers are imported late, because most of them import a large library.
    match path.suffix.lower():
        case ".xlsx":
            from robotally.renderers.spreadsheet import render_workbook

            return render_workbook(document)
        case ".json":
            from robotally.renderers.json import render_json

            text = render_json(document) + "\n"
        case ".txt":
            from robotally.renderers.terminal import render_text

            text = render_text(document, 100, complete=True) + "\n"
        case ".md":
            from robotally.renderers.markdown import render_markdown

            text = render_markdown(document)
        case ".tex":
            from robotally.renderers.latex import render_latex

            text = render_latex(document)
        case _:
            from robotally.renderers.html import render_html

            text = render_html(document, path.parent)
    return text.encode(errors="backslashreplace")


def _render_items(document: Document, path: Path) -> dict[Path, bytes]:
    """Render the tables or figures that `path` selects."""
    suffix = path.suffix.lower()
    kind = "figure" if suffix in _IMAGE_SUFFIXES else "table"
    if not (items := _list_items(document, suffix)):
        remedy = "Write it as .html or .md."
        raise InputError(f"This result has no {kind}.", remedy, path, code="nothing_to_write")
    if NAME_PLACEHOLDER not in path.name:
        # In a report, "leaderboard" stands for "throughput.leaderboard".
        name = next((n for n in items if path.stem in (n, n.partition(".")[2])), next(iter(items)))
        if others := [other for other in items if other != name]:
            logging.getLogger("robotally").warning(
                f"A {path.suffix} file holds one {kind}, and this one has {name}. For the "
                f"{format_count(len(others), 'other')} ({format_list(others, 30)}), name the file "
                f"after one, as in {others[0]}{path.suffix}, or write them all with "
                f"'{NAME_PLACEHOLDER}{path.suffix}'."
            )
        return {path: add_signature(items[name](), suffix)}
    contents = {}
    for name, render_item in items.items():
        file = path.with_name(path.name.replace(NAME_PLACEHOLDER, name))
        contents[file] = add_signature(render_item(), suffix)
        if file.is_file() and not is_own_output(file, contents[file]):
            raise InputError(
                f"The {kind} {name} would replace this file, which is not an earlier output of it.",
                f"Move the file, or add a prefix, as in 'result-{NAME_PLACEHOLDER}{path.suffix}'.",
                file,
                code="output_replaces_other_file",
            )
    return contents


def _list_items(document: Document, suffix: str) -> Mapping[str, _RenderItem]:
    if suffix == ".csv":
        from robotally.renderers.spreadsheet import render_csv

        return {name: partial(render_csv, table) for name, table in document.tables.items()}
    if suffix == ".tex":
        from robotally.renderers.latex import render_latex_table

        views = document.get_named_views()
        return {name: partial(render_latex_table, view, name) for name, (_, view) in views.items()}
    from robotally.renderers.images import render_image

    figures = document.build_named_figures()
    return {name: partial(render_image, figure, suffix) for name, figure in figures.items()}


def _hash_inputs(input_files: Sequence[Path]) -> list[InputDigest]:
    """Hash each file. For many files, return one hash of their sorted digests, one per line."""
    files = [path for path in input_files if path.is_file()]
    with ThreadPoolExecutor(2) as executor:
        digests = list(executor.map(_hash_file, files))
    if len(files) <= _MAX_DIGEST_COUNT:
        return list(map(InputDigest, map(str, files), digests, strict=True))
    combined = hashlib.sha256("".join(f"{digest}\n" for digest in sorted(digests)).encode())
    return [InputDigest(f"{len(files):,} files", combined.hexdigest())]


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
