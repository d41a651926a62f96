"""Write the vla-eval plug-in and the configs of the published protocol."""

from importlib.resources import files
from pathlib import Path

import jinja2

from robotally.core.errors import InputError
from robotally.core.files import open_atomic_output
from robotally.suites.libero import TASKS
from robotally.suites.libero_plus import CATEGORIES, LAYOUT

PLUGIN_FILE_NAME = "robotally_libero.py"
# Per config file, the variables of the template. `categories` maps to episodes per task.
_TEMPLATE_VARIABLES = {
    "baseline.yaml": {
        "title": "LIBERO: four suites, 50 rollouts a task.",
        "image": "libero",
        "categories": {"": 50},
    },
    "perturbed.yaml": {
        "title": "LIBERO-Plus: each variant twice, but a layout once: it has one initial state.",
        "image": "libero-plus",
        "categories": {name: 1 if name == LAYOUT else 2 for name in CATEGORIES},
    },
}


def write_plugin(output_directory: Path) -> list[Path]:
    """Write the plug-in and its configs to `output_directory`, and return their paths.

    Raises:
        InputError: One of the files exists with different content. Nothing is written.
    """
    assets = files(__name__)
    template = jinja2.Template(
        (assets / "config.yaml.jinja").read_text("utf-8"), trim_blocks=True, lstrip_blocks=True
    )
    plugin_path = output_directory / PLUGIN_FILE_NAME
    contents = {plugin_path: (assets / f"{PLUGIN_FILE_NAME}.txt").read_text("utf-8")}
    for name, variables in _TEMPLATE_VARIABLES.items():
        # A Docker volume needs an absolute path.
        contents[output_directory / name] = template.render(
            name=name, plugin=plugin_path.resolve(), suites=list(TASKS), **variables
        )
    for path, text in contents.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise InputError(
                "The file already exists with different content.",
                "Move it, or choose another directory.",
                path,
                code="output_exists",
            )
    output_directory.mkdir(parents=True, exist_ok=True)
    for path, text in contents.items():
        with open_atomic_output(path) as temporary_path:
            temporary_path.write_bytes(text.encode())
    return list(contents)
