"""Render a document as LaTeX that pdflatex compiles, with booktabs tables."""

import re
import unicodedata
from itertools import batched

from markupsafe import Markup

from robotally.core.text import escape_control_characters
from robotally.document.model import Document
from robotally.document.tables import TableView
from robotally.renderers.latex_table import LatexBlock, layout_latex_table
from robotally.renderers.templating import MAX_ROW_COUNT, render_text_template

# Line widths in points.
_DOCUMENT_LINE_WIDTH = 500
_ARTICLE_LINE_WIDTH = 345  # of LaTeX's article class
_FLOAT_LINE_COUNT = 44

# Superscripts and subscripts keep the size of the text, which is already the smallest legible one.
_SYMBOLS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    # After \\, LaTeX would parse these as its options.
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\texttt{\char18}",
    "–": "--{}",
    "—": "---{}",
    "−": "$-$",
    "…": r"\ldots{}",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "°": r"\raisebox{.5ex}{$\circ$}",
    "→": r"$\rightarrow$",
    "µ": r"$\mu$",
    "²": r"\raisebox{.6ex}{2}",
    "³": r"\raisebox{.6ex}{3}",
    "‘": "`{}",
    "’": "'{}",
    "“": "``{}",
    "”": "''{}",
    "\u00a0": "~",
    **{digit: rf"\raisebox{{-.4ex}}{{{value}}}" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{
        letter: "$\\"
        + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
        + "$"
        for letter in "αβγδεζηθικλμνξπρστυφχψω"
    },
    **{
        letter: "$\\"
        + unicodedata.name(letter).split()[-1].title().replace("Lamda", "Lambda")
        + "$"
        for letter in "ΓΔΘΛΞΠΣΥΦΨΩ"
    },
}
# The accented letters that LaTeX knows with no font encoding chosen.
_SUPPORTED_LETTERS = frozenset(
    "ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿ"
    "ĆćČčĚěĞğİıŁłŃńŇňŐőŒœŘřŚśŞşŠšŮůŰűŹźŻżŽž"
)
_MINUS_SIGN = re.compile(r"(?<![\w-])-(?=\d)")


def render_latex(document: Document) -> str:
    """Render a complete LaTeX document, whose tables repeat their headings on each page."""
    tables = []
    for name, (section, view) in document.get_named_views().items():
        view = view.truncate_rows(MAX_ROW_COUNT)
        has_topic = document.is_composite and section.title != view.title
        title = f"{section.title}: {view.title}" if has_topic else view.title
        blocks = layout_latex_table(view, _DOCUMENT_LINE_WIDTH)
        tables.append((Markup(name), title, view.caption, blocks))
    return _render_template("document.tex", document=document, tables=tables)


def render_latex_table(view: TableView, name: str) -> bytes:
    """Render floats for \\input, labelled `tab:<name>`. They need booktabs and graphicx."""
    view = view.truncate_rows(MAX_ROW_COUNT)
    floats = [
        (block, rows)
        for block in layout_latex_table(view, _ARTICLE_LINE_WIDTH)
        for rows in batched(block.rows, _count_float_rows(block), strict=False)
    ]
    return _render_template("table.tex", view=view, floats=floats, label=Markup(name)).encode()


def _count_float_rows(block: LatexBlock) -> int:
    line_count = 3 if any(column.wraps for column in block.columns) else 1
    return _FLOAT_LINE_COUNT // (line_count + block.stacks_qualifiers)


def _render_template(template: str, **values: object) -> str:
    return render_text_template(template, escape_latex, {"allow_breaks": _allow_breaks}, **values)


def _allow_breaks(text: str) -> Markup:
    """Escape `text`, and allow line breaks after the separators in a long name."""
    return Markup(re.sub(r"\\_|/", r"\g<0>\\allowbreak{}", escape_latex(text)))


def escape_latex(text: str) -> str:
    """Escape `text`. A character that pdflatex has no glyph for becomes its code point."""
    text = _MINUS_SIGN.sub("−", escape_control_characters(unicodedata.normalize("NFC", text)))
    return "".join(map(_escape_character, re.sub("-(?=-)", "-\0", text)))


def _escape_character(character: str) -> str:
    if character == "\0":
        return "{}"  # prevents the ligature of two hyphens
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if character.isascii() or character in _SUPPORTED_LETTERS:
        return character
    return f"{{[}}U+{ord(character):04X}{{]}}"
