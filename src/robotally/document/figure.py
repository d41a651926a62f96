"""A figure: panels that a page lays out responsively, and that a file holds as one chart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import altair as alt
import polars as pl

from robotally.core.text import wrap_paragraph
from robotally.document.style import VEGA_CONFIG

_FIGURE_WIDTH = 680  # pixels


@dataclass(frozen=True)
class Panel:
    """A `chart` without data or width, and the `frame` whose columns it draws.

    The chart's expressions may use `panelWidth`, since `width` is undefined in a row of panels.
    """

    title: str
    frame: pl.DataFrame
    chart: alt.LayerChart
    min_width: int = 0  # pixels; a narrower page scrolls the panel horizontally

    def bind_data(self, data: pl.DataFrame | alt.NamedData) -> alt.LayerChart:
        """Return a copy of the chart with `data`, skipping the slow validation of `properties`."""
        chart = self.chart.copy(deep=False)
        chart["data"] = data
        return chart


class VideoLink(NamedTuple):
    """A video that a page links to, if it exists."""

    label: str
    video: str  # a URL, or a path relative to the directory of `source_file`
    source_file: str | None


@dataclass(frozen=True)
class Figure:
    """Panels with a title, a caption and a legend.

    `choices` maps each column in which the reader selects a value to its initial value. A row
    that is null in such a column belongs to every choice. The last choice titles the x axis.
    """

    name: str
    title: str
    caption: str
    panels: Sequence[Panel]
    columns: int = 1  # the maximum number of panels in a row
    colors: Mapping[str, str] = field(default_factory=dict)  # the legend
    shapes: Mapping[str, str] = field(default_factory=dict)
    choices: Mapping[str, str] = field(default_factory=dict)
    videos: Sequence[VideoLink] = ()

    @property
    def panels_per_row(self) -> int:
        return min(self.columns, len(self.panels))

    def build_chart(self) -> alt.ConcatChart:
        """Return the whole figure as one chart, with its data, title and legend."""
        selection = [pl.col(name).fill_null(value) == value for name, value in self.choices.items()]
        width = max(_FIGURE_WIDTH // self.panels_per_row - 60, self.panels[0].min_width)
        charts = []
        for panel in self.panels:
            chart = panel.bind_data(panel.frame.filter(True, *selection))
            chart["width"] = width
            if panel.title:
                chart["title"] = alt.Title(_wrap_lines(panel.title, width // 6), fontSize=12)
            charts.append(chart)
        title = " · ".join([self.title, *list(self.choices.values())[:-1]])
        return alt.ConcatChart(
            concat=charts,
            columns=self.panels_per_row,
            title=alt.Title(
                _wrap_lines(title, 80), subtitle=_wrap_lines(self.caption, 115), offset=14
            ),
            spacing=28,
            params=[alt.VariableParameter(name="panelWidth", value=width)],
            config=VEGA_CONFIG | {"legend": VEGA_CONFIG["legend"] | self._layout_legend()},
        )

    def _layout_legend(self) -> dict[str, Any]:
        """Choose as many legend columns as fit the figure; a longer label is truncated."""
        max_length = max(map(len, [" ", *self.colors, *self.shapes]))
        # A legend of colors and one of shapes are side by side.
        width = (_FIGURE_WIDTH - 160) // (2 if self.colors and self.shapes else 1)
        column_count = min(max(width // (7 * max_length + 30), 1), 4)
        return {"columns": column_count, "labelLimit": width - 30}


def _wrap_lines(text: str, width: int) -> list[str]:
    return wrap_paragraph(text, width, break_long_words=True).split("\n")
