"""Render a document for a notebook. It has no script, so it shows offline and when saved."""

from base64 import b64encode

from robotally.document.model import Document
from robotally.renderers.images import render_image
from robotally.renderers.templating import render_html_template


def render_notebook(document: Document) -> str:
    """Return an HTML fragment with the findings, figures, tables and notes."""
    images = {
        section.name: [
            (figure, b64encode(render_image(figure, ".svg")).decode())
            for figure in section.build_figures()
        ]
        for section in document.sections
    }
    return render_html_template("notebook.html", document=document, images=images)
