"""The schema and the loader of `robotally.toml`, which holds reading options for each source."""

import glob
from pathlib import Path

import msgspec

from robotally.core.errors import InputError
from robotally.core.toml import convert_toml, load_toml

CONFIG_VERSION = 1
_REMEDY = 'Each source is a [[source]] table with a path = "..." and any reading options.'

type Scalar = str | int | float | bool


class ConfigOptions(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """The reading options that can be set for all sources or for one."""

    map: dict[str, str | list[str]] = {}
    set: dict[str, Scalar] = {}
    units: dict[str, str] = {}
    from_path: str | None = None
    success_means: str | list[str] = []
    rate: float | None = None
    arm: str | None = None
    labels: str | None = None
    rows: str | None = None
    encoding: str | None = None


class ConfigSource(ConfigOptions, kw_only=True):
    """One `[[source]]` table."""

    path: str | list[str]


class Config(ConfigOptions, kw_only=True):
    """The whole file. Its paths are relative to its directory."""

    version: int = CONFIG_VERSION
    source: list[ConfigSource] = []
    where: dict[str, Scalar | list[Scalar]] = {}
    events: str | list[str] = []


def load_config(path: Path) -> Config:
    """Parse and validate the file `path`."""
    config = convert_toml(load_toml(path, "config", CONFIG_VERSION, _REMEDY), Config, path, _REMEDY)
    if not config.source:
        raise InputError("The config lists no source.", _REMEDY, path, code="config_without_source")
    return config


def expand_patterns(patterns: str | list[str], config_path: Path) -> list[Path]:
    """Return the paths that the glob `patterns` match, relative to the file `config_path`."""
    directory, paths = config_path.parent, []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = [pattern] if (directory / pattern).exists() else []
        matches = matches or sorted(glob.glob(pattern, root_dir=directory))  # noqa: PTH207
        if not matches:
            raise InputError(
                f"No file or directory matches {pattern!r}.",
                "Paths are relative to this file.",
                config_path,
                code="path_not_found",
                values={"pattern": pattern},
            )
        paths += [directory / match for match in matches]
    return paths
