"""Extract labels from a file's path."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from robotally.core.errors import InputError
from robotally.core.options import format_option_name, format_options

MAX_PLACEHOLDERS_PER_NAME = 4  # bounds the backtracking of the pattern
_PLACEHOLDER = re.compile(r"\{([^{}/]*)\}|(\*)")


def match_path_template(template: str, path: Path) -> tuple[dict[str, str], Path]:
    """Match the `from_path` option `template` against the end of `path`.

    The template describes the last directories, as in "{policy}/{condition}". It includes the
    file name if it ends with the file's suffix, as in "{policy}_{condition}.csv".

    Returns:
        The labels by name, and the directory above the match.
    """
    path = path.absolute()
    pattern, names = _compile_template(template)
    includes_name = path.is_dir() or (
        bool(path.suffix) and template.casefold().endswith((path.suffix.casefold(), ".*"))
    )
    innermost = path if includes_name else path.parent
    depth = template.strip("/").count("/") + 1
    for end in [innermost, *innermost.parents]:
        if len(end.parts) > depth and (match := pattern.fullmatch("/".join(end.parts[-depth:]))):
            return dict(zip(names, match.groups(), strict=True)), end.parents[depth - 1]
    raise InputError(
        f"The path does not match {format_options(from_path=template)}.",
        "The template describes the last directories, and the file name too if it ends with the"
        " file's suffix.",
        path,
        code="path_template_mismatch",
        values={"template": template},
    )


def build_file_template(field: str, files: Collection[str | Path]) -> str:
    """Return a `from_path` template whose `field` distinguishes `files` from each other."""
    paths = [Path(file).absolute() for file in files]
    if len({path.stem for path in paths}) < len({path.parent for path in paths}):
        return f"{{{field}}}"
    suffixes = {path.suffix.lower() for path in paths}
    return f"{{{field}}}{suffixes.pop() if len(suffixes) == 1 else '.*'}"


def parse_partition_labels(parent: Path) -> dict[str, str]:
    """Return the labels of the Hive-style directories up to `parent`: policy=act/task=cups."""
    labels = {}
    for directory in [parent, *parent.parents]:
        name, separator, value = directory.name.partition("=")
        if not (separator and name):
            break
        labels[unquote(name)] = unquote(value)
    return labels


def build_directory_names(directories: Collection[Path]) -> dict[Path, str]:
    """Return each directory's name, with as many parents as are needed to make it unique."""
    names: dict[Path, str] = {}
    depth = 0
    while len(names) < len(directories):
        depth += 1
        by_suffix: dict[str, list[Path]] = {}
        for directory in directories:
            if directory not in names:
                suffix = "/".join(directory.parts[-depth:]).casefold()
                by_suffix.setdefault(suffix, []).append(directory)
        for group in by_suffix.values():
            if len(group) == 1 or depth > max(len(directory.parts) for directory in group):
                names |= {directory: "/".join(directory.parts[-depth:]) for directory in group}
    return names


@cache
def _compile_template(template: str) -> tuple[re.Pattern[str], list[str]]:
    template = template.strip("/")
    placeholders = list(_PLACEHOLDER.finditer(template))
    names = [placeholder[1].strip() for placeholder in placeholders if placeholder[1]]
    max_count = max(len(_PLACEHOLDER.findall(part)) for part in template.split("/"))
    if not names or len(set(names)) < len(names) or max_count > MAX_PLACEHOLDERS_PER_NAME:
        raise InputError(
            f"{format_option_name('from_path')} must name each field once, with at most "
            f"{MAX_PLACEHOLDERS_PER_NAME} placeholders in one path component, got {template!r}.",
            f"For example: {format_options(from_path='{policy}/{condition}')}.",
            code="invalid_path_template",
            values={"template": template},
        )
    pattern, position = "", 0
    for placeholder in placeholders:
        pattern += re.escape(template[position : placeholder.start()])
        pattern += "([^/]+?)" if placeholder[1] else "[^/]*"
        position = placeholder.end()
    return re.compile(pattern + re.escape(template[position:]), re.IGNORECASE), names
