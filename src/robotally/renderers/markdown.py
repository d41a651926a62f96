"""Render a document as GitHub Flavored Markdown."""

import re

from robotally.core.text import escape_control_characters
from robotally.document.model import Document
from robotally.renderers.templating import render_text_template

# Characters are escaped only where they could be markup, so that the source stays readable.
_MARKUP = re.compile(
    r"[\\`*<|~$]"
    r"|&(?=#?\w+;)"
    r"|(?<![^\W_])_|_(?![^\W_])"
    r"|(?<=\])[(\[:]"
    r"|\[(?=\^)"
    r"|^[-+](?![\d.])|^[=>#\[]|#$"
)
_MAX_SUMMARY_ROW_COUNT = 15
_LIST_NUMBER = re.compile(r"^(\d+)([.)])(?= |$)")


def render_markdown(document: Document) -> str:
    """Render the findings, tables, limits and methods."""
    return render_text_template("document.md", escape_markdown, document=document)


def render_summary(document: Document) -> str:
    """Render the findings, the main tables and the warnings, briefly enough for a pull request."""
    sections = [s for s in document.sections if s.is_key or not document.is_composite]
    views = [view for section in sections for view in section.build_summary_views()]
    return render_text_template(
        "summary.md",
        escape_markdown,
        document=document,
        views=[view.truncate_rows(_MAX_SUMMARY_ROW_COUNT) for view in views if view.frame.height],
        warnings=[d for d in document.diagnostics if d.severity == "warning"],
    )


def escape_markdown(text: str) -> str:
    """Escape `text` so that Markdown shows it literally."""
    escaped = _MARKUP.sub(r"\\\g<0>", escape_control_characters(text).strip())
    return _LIST_NUMBER.sub(r"\1\\\2", escaped)
