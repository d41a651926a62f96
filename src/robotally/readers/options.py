"""The validated reading options of one source."""

import codecs
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, get_args

from robotally.core.errors import InputError
from robotally.core.options import format_option_name, format_options
from robotally.core.text import format_list
from robotally.episodes.batch import SIGNALS
from robotally.readers.parameters import ReadOptions as _ReadOptions
from robotally.readers.parameters import RowKind
from robotally.readers.parsing.headers import HEADER_ALIASES, resolve_field_name
from robotally.storage.labels import is_label_file

MIN_RATE_HZ, MAX_RATE_HZ = 1e-3, 1e6


@dataclass(frozen=True)
class SourceOptions:
    """The options of `parameters.ReadOptions` that can differ between sources.

    A format's reader uses `map` for its per-step signals (through `parsing.signals`), `arm`, and
    `labels` if it has to cut a log into episodes. `read` applies the other options.
    """

    map: Mapping[str, str] = field(default_factory=dict)  # columns by field; "" means none
    set: Mapping[str, str] = field(default_factory=dict)
    from_path: str | None = None
    success_means: Sequence[str] = ()
    rate: float | None = None
    units: Mapping[str, str] = field(default_factory=dict)
    arm: str | None = None
    labels: Path | None = None
    label_file: Path | None = None  # `labels`, if that names a label file of the explorer
    rows: RowKind | None = None
    encoding: str | None = None
    # The paths that the caller passed, as opposed to those that a directory search found.
    named_paths: frozenset[Path] = frozenset()

    def merge_overrides(self, overrides: SourceOptions) -> SourceOptions:
        """Return these options, with each value that `overrides` sets taking precedence."""
        values: dict[str, Any] = {}
        for option in fields(self):
            own, other = getattr(self, option.name), getattr(overrides, option.name)
            values[option.name] = {**own, **other} if isinstance(own, Mapping) else other or own
        return SourceOptions(**values)


def build_source_options(options: _ReadOptions) -> SourceOptions:
    """Validate the caller's `options`, and resolve aliases to field names."""
    rate, labels, words = options.get("rate"), options.get("labels"), options.get("success_means")
    if rate is not None and not (math.isfinite(rate) and MIN_RATE_HZ <= rate <= MAX_RATE_HZ):
        raise _build_option_error("rate", f"be from {MIN_RATE_HZ:g} to {MAX_RATE_HZ:,.0f} Hz", rate)
    rows, row_kinds = options.get("rows"), get_args(RowKind.__value__)
    if rows is not None and rows not in row_kinds:
        raise _build_option_error("rows", f"be one of {format_list(row_kinds)}", rows)
    constants = options.get("set") or {}
    if not all(name.strip("_ ") for name in constants):
        example = format_options(set={"policy": "pi05"})
        raise _build_option_error("set", f"name a field, as in {example}", dict(constants))
    words = [words] if isinstance(words, str | int) else words or []
    label_file = Path(labels) if labels and is_label_file(Path(labels)) else None
    return SourceOptions(
        map={
            _validate_field(name, "map"): (
                columns.strip() if isinstance(columns, str) else ",".join(columns or [])
            )
            for name, columns in (options.get("map") or {}).items()
        },
        set={resolve_field_name(name.lstrip("_ ")): str(v) for name, v in constants.items()},
        from_path=options.get("from_path"),
        success_means=tuple(
            part for word in words for part in str(word).split(",") if part.strip()
        ),
        rate=rate,
        units={
            _validate_field(name, "units"): unit.strip().casefold()
            for name, unit in (options.get("units") or {}).items()
        },
        arm=options.get("arm"),
        labels=None if labels is None or label_file else Path(labels),
        label_file=label_file,
        rows=rows,
        encoding=_validate_encoding(options.get("encoding")),
    )


def _validate_encoding(encoding: str | None) -> str | None:
    try:
        return encoding and codecs.lookup(encoding).name
    except LookupError, ValueError:
        raise _build_option_error("encoding", "name a text encoding", encoding) from None


def _validate_field(name: str, option: str) -> str:
    key = name.strip().casefold()
    field_name = key if key in SIGNALS else resolve_field_name(name)
    if field_name not in SIGNALS and field_name not in HEADER_ALIASES:
        raise InputError(
            f"{format_option_name(option)} names {name!r}, which is not a field.",
            f"The fields are {format_list([*HEADER_ALIASES, *SIGNALS], 60)}.",
            code="unknown_field",
            values={"field": name},
        )
    return field_name


def _build_option_error(name: str, requirement: str, value: object) -> InputError:
    cause = f"{format_option_name(name)} must {requirement}, got {value!r}."
    return InputError(cause, code="invalid_option", values={"option": name})
