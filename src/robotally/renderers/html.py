"""Render a document as one self-contained HTML page."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import altair as alt
import polars as pl
from altair.utils.schemapi import debug_mode
from markupsafe import Markup

from robotally.document.figure import Figure
from robotally.document.model import Document, Finding
from robotally.document.style import VEGA_CONFIG
from robotally.document.tables import TableView
from robotally.renderers.page_tables import encode_page_tables
from robotally.renderers.settings import iter_settings
from robotally.renderers.templating import render_html_template
from robotally.renderers.vega_bundle import get_vega_bundle
from robotally.renderers.video_links import resolve_video_link

PAGE_SIZE = 100  # rows


def render_html(document: Document, output_directory: Path) -> str:
    """Render the page. Links to videos are relative to `output_directory`."""
    figures = {section.name: section.build_figures() for section in document.sections}
    with debug_mode(False):
        panels = {
            f"{name}-{figure.name}": _encode_panels(figure)
            for name, section_figures in figures.items()
            for figure in section_figures
        }
    views = {s.name: _collapse_views(s.views, bool(figures[s.name])) for s in document.sections}
    episode_view = document.build_episode_view()
    own_diagnostics = (d for section in document.sections for d in section.diagnostics)
    diagnostics = dict.fromkeys([*document.shared_diagnostics, *own_diagnostics])
    return render_html_template(
        "page.html",
        document=document,
        figures=figures,
        views=views,
        table_data=encode_page_tables(document, views, episode_view, output_directory),
        has_episodes=episode_view is not None,
        PAGE_SIZE=PAGE_SIZE,
        take_first_page=lambda view: replace(view, frame=view.frame.head(PAGE_SIZE)),
        encode_selection=_encode_selection,
        warnings=[str(d) for d in diagnostics if d.severity == "warning"],
        note_groups=list(_iter_note_groups(document, is_key=True)),
        other_note_groups=list(_iter_note_groups(document, is_key=False)),
        settings=iter_settings(document),
        colors=document.get_colors(),
        resolve_video=partial(resolve_video_link, output_directory=output_directory),
        data={"config": VEGA_CONFIG, "figures": panels},
        vega_bundle=Markup(get_vega_bundle() if panels else ""),
    )


def _encode_selection(finding: str) -> str:
    selection = finding.selection if isinstance(finding, Finding) else {}
    return json.dumps({key: str(value) for key, value in selection.items() if value is not None})


def _iter_note_groups(document: Document, is_key: bool) -> Iterator[tuple[str, list[str]]]:
    """Yield, by heading, the diagnostics that bear on the findings or else the others."""
    groups = [("About the data", list(document.shared_diagnostics) if is_key else [])]
    for section in document.sections:
        own = [
            diagnostic
            for diagnostic in section.diagnostics
            if is_key == (not document.is_composite or section.is_key_diagnostic(diagnostic))
        ]
        groups.append((section.title, own))
    for heading, diagnostics in groups:
        if diagnostics:
            yield heading if document.is_composite else "", list(map(str, diagnostics))


def _collapse_views(views: Sequence[TableView], has_figures: bool) -> list[TableView]:
    """Collapse all views but the first if figures show the same data."""
    return [
        replace(view, detail=True) if has_figures and index and not view.always_expanded else view
        for index, view in enumerate(views)
    ]


def _encode_panels(figure: Figure) -> list[dict[str, Any]]:
    panel_by_chart = {id(panel.chart): panel for panel in figure.panels}
    specs = {
        chart_id: panel.bind_data(alt.NamedData("rows")).to_dict(
            validate=False, context={"top_level": False}
        )
        for chart_id, panel in panel_by_chart.items()
    }
    return [
        {
            "spec": specs[id(panel.chart)],
            "columns": {column.name: _encode_column(column) for column in panel.frame},
            "minWidth": panel.min_width,
        }
        for panel in figure.panels
    ]


def _encode_column(column: pl.Series) -> Mapping[str, list[Any]]:
    """Dictionary-encode text, and round floats to six significant figures."""
    if column.dtype == pl.String:
        levels = column.unique(maintain_order=True).to_list()
        index_by_level = {level: index for index, level in enumerate(levels)}
        return {"levels": levels, "values": [index_by_level[text] for text in column]}
    if column.dtype == pl.Float64:
        column = column.set(~column.is_finite(), None).round_sig_figs(6)
    return {"values": column.to_list()}
