"""Colors and fonts. The colors are distinguishable under common color vision deficiencies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

INK, MUTED, GREY, RULE, NAVY = "#1c2733", "#566270", "#9aa5b1", "#e4e8ec", "#24466b"
# The Okabe-Ito palette without yellow and black, and two of Paul Tol's colors.
_POLICY_COLORS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#882255", "#999933",
)  # fmt: skip
DIVERGING_COLORS = ("#8e7cc3", "#f5f5f3", "#ee9a3a")  # decrease, no change, increase
SHAPES: tuple[str, ...] = ("circle", "square", "triangle-up", "diamond", "cross")
SHAPES += ("triangle-down", "triangle-left", "triangle-right")

VEGA_CONFIG: dict[str, Any] = {
    "font": "Helvetica Neue, Arial, Liberation Sans, sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "text": {"color": INK, "fontSize": 11},
    "title": {"anchor": "start", "color": INK, "fontSize": 15, "subtitleColor": MUTED},
    "axis": {
        "domain": False,
        "ticks": False,
        "gridColor": RULE,
        "labelColor": MUTED,
        "labelFontSize": 11,
        "labelLimit": 0,
        "labelPadding": 6,
        "titleColor": MUTED,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "axisQuantitative": {
        "tickCount": 5,
        "labelSeparation": 6,
        "labelFlush": False,
        "labelOverlap": True,
    },
    "axisDiscrete": {"labelColor": INK, "labelFontSize": 12, "labelLineHeight": 13},
    "legend": {
        "orient": "bottom",
        "title": None,
        "labelLimit": 0,
        "labelFontSize": 11,
        "symbolOpacity": 1,
        "columns": 4,
    },
}


@dataclass(frozen=True)
class Palette:
    """One color for each policy, throughout a document. Policies after the eighth are grey."""

    colors: Mapping[str, str]
    reference: str | None  # the reference policy, which is drawn in `INK`

    @classmethod
    def from_policies(cls, policies: Sequence[str], reference: str | None) -> Self:
        """Color the first of `policies`, which are in order of importance, in order of name."""
        colored = [name for name in policies if name != reference][: len(_POLICY_COLORS)]
        colors = {name: _POLICY_COLORS[sorted(colored).index(name)] for name in colored}
        return cls(colors | ({reference: INK} if reference else {}), reference)

    def get_legend(self, policies: Sequence[str]) -> dict[str, str]:
        """Return the color of each of `policies`."""
        return {name: self.colors.get(name, GREY) for name in policies}
