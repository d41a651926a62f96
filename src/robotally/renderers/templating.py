"""The template environments. Every value that a template prints is escaped for its format."""

from collections.abc import Callable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from robotally._version import __version__
from robotally.core.text import escape_control_characters
from robotally.document.formatting import format_rows
from robotally.document.style import GREY

MAX_ROW_COUNT = 2000  # of a table in Markdown and LaTeX


def render_html_template(template: str, **values: object) -> str:
    """Render the HTML template named `template`."""
    return _get_html_environment().get_template(template).render(values)


def render_text_template(
    template: str,
    escape: Callable[[str], str],
    helpers: Mapping[str, Any] | None = None,
    **values: object,
) -> str:
    """Render a Markdown or LaTeX template. LaTeX uses braces, so tags are <% %> and << >>."""
    environment = _create_environment(
        finalize=lambda value: value if isinstance(value, Markup) else escape(str(value)),
        block_start_string="<%",
        block_end_string="%>",
        variable_start_string="<<",
        variable_end_string=">>",
        comment_start_string="<#",
        comment_end_string="#>",
    )
    environment.globals.update(helpers or {})
    return environment.get_template(template).render(values)


@cache
def _get_html_environment() -> jinja2.Environment:
    environment = _create_environment(
        autoescape=True,
        finalize=lambda value: escape_control_characters(value) if type(value) is str else value,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _create_environment(**options: Any) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("robotally.renderers"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )
    environment.globals.update(
        format_rows=format_rows,
        read_asset=_read_asset,
        version=__version__,
        GREY=GREY,
        MAX_ROW_COUNT=MAX_ROW_COUNT,
    )
    return environment


def _read_asset(name: str) -> Markup:
    return Markup((files("robotally.renderers") / "templates" / name).read_text(encoding="utf-8"))
