"""Render a figure as SVG, PDF or PNG."""

import subprocess
import sys
from functools import cache

import vl_convert
from altair.utils.schemapi import debug_mode

from robotally.core.errors import InputError
from robotally.document.figure import Figure

_PRINT_PPI = 216  # three pixels for each point


def render_image(figure: Figure, suffix: str) -> bytes:
    """Render `figure` in the format `suffix`. The chart contains its data; nothing is fetched."""
    _check_address_space()
    with debug_mode(False):
        spec = figure.build_chart().to_dict(validate=False)
    svg = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    if suffix == ".pdf":
        return vl_convert.svg_to_pdf(svg)
    return vl_convert.svg_to_png(svg, ppi=_PRINT_PPI) if suffix == ".png" else svg.encode()


@cache
def _check_address_space() -> None:
    """V8 aborts the process if it cannot reserve its heap, so probe any limit in a child."""
    if sys.platform != "linux":
        return
    import resource

    if resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY:
        return
    probe = "import vl_convert; vl_convert.vegalite_to_svg({'mark': 'point'})"
    if subprocess.run([sys.executable, "-P", "-c", probe], capture_output=True).returncode:
        raise InputError(
            "The image renderer cannot reserve its address space under this process's limit.",
            "Remove the limit (ulimit -v), or write the figures as .html.",
            code="address_space_limit",
        )
