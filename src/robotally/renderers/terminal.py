"""Render a document for a terminal: findings, tables, notes and suggested commands."""

from collections.abc import Collection, Sequence

from robotally.core.text import escape_control_characters, format_count, wrap_paragraph
from robotally.document.model import Document
from robotally.renderers.text_table import layout_table

_MAX_ROW_COUNT = 80


def render_text(
    document: Document,
    width: int = 80,
    commands: Sequence[str] = (),
    *,
    bold: bool = False,
    complete: bool = False,
    expanded_sections: Collection[str] = (),
) -> str:
    """Render `document` as plain text.

    Args:
        document: The document to render.
        width: The maximum line length.
        commands: Command lines to suggest. They are never wrapped.
        bold: Whether to emphasize findings and headings with ANSI escapes.
        complete: Whether to include every table view and every row.
        expanded_sections: The sections of a report whose tables are shown; by default none.
    """

    def emphasize_text(text: str) -> str:
        return f"\x1b[1m{text}\x1b[0m" if bold and text else text

    findings = "\n".join(wrap_paragraph(finding, width) for finding in document.findings)
    blocks = [wrap_paragraph(document.summary, width), emphasize_text(findings)]
    for section in document.sections:
        if document.is_composite and not complete and section.name not in expanded_sections:
            continue
        for view in section.views:
            if view.frame.height and not view.publication_only and (complete or not view.detail):
                lines = layout_table(view, width, view.frame.height if complete else _MAX_ROW_COUNT)
                title = emphasize_text(wrap_paragraph(view.title, width))
                caption = wrap_paragraph(view.caption, width)
                blocks.append("\n".join([title, *lines, caption]).rstrip())
    diagnostics = (
        document.diagnostics if complete or expanded_sections else document.key_diagnostics
    )
    notes = [wrap_paragraph(str(diagnostic), width, "- ") for diagnostic in diagnostics]
    if omitted_count := len(document.diagnostics) - len(diagnostics):
        notice = (
            f"… and {format_count(omitted_count, 'note')} on details, in the page and the JSON."
        )
        notes.append(wrap_paragraph(notice, width))
    if notes:
        blocks.append("\n".join([emphasize_text("Notes"), *notes]))
    if lines := [f"  {escape_control_characters(command)}" for command in commands]:
        blocks.append("\n".join([emphasize_text("Next"), *lines]))
    return "\n\n".join(filter(None, blocks))
