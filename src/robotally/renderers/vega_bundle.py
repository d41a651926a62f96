"""The chart libraries as one script. Bundling takes longer than most reports, so it is cached."""

import os
from contextlib import suppress
from pathlib import Path

import vl_convert

from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output

# With an explicit entry point, bundling needs no V8, which aborts under an address space limit.
_ENTRY_POINT = "window.vegaEmbed = vegaEmbed;"


def get_vega_bundle() -> str:
    """Return Vega, Vega-Lite and Vega-Embed as the content of a script element."""
    with suppress(OSError, RuntimeError):
        return _get_cache_path().read_text(encoding="utf-8")
    script = vl_convert.javascript_bundle(_ENTRY_POINT).replace("</script", r"<\/script")
    with suppress(OSError, RuntimeError, InputError):
        _get_cache_path().parent.mkdir(parents=True, exist_ok=True)
        with open_atomic_output(_get_cache_path()) as temporary_path:
            temporary_path.write_text(script, encoding="utf-8")
    return script


def _get_cache_path() -> Path:
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache_directory / "robotally" / f"vega-embed-{vl_convert.__version__}.js"  # type: ignore[attr-defined]
