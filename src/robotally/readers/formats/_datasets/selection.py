"""Select a dataset's signals from what its format implies and from the `map` option."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from robotally.core.diagnostics import Diagnostic
from robotally.core.errors import InputError
from robotally.core.options import format_option_name
from robotally.episodes.batch import SIGNALS, Batch, Ints, Signal
from robotally.episodes.source import Source
from robotally.readers.options import SourceOptions
from robotally.readers.parsing.signals import (
    ColumnWidths,
    Coordinate,
    SignalColumns,
    TwoArmsError,
    find_signals,
    format_coordinates,
)


@dataclass(frozen=True)
class InferredSignals:
    """The signals that a format identifies without options.

    Attributes:
        signals: The coordinates of each identified signal.
        ambiguity: Why the arm's joints cannot be identified, and how to map them.
        diagnostics: A note for a signal, which is omitted if the `map` option names that signal.
    """

    signals: SignalColumns = field(default_factory=dict)
    ambiguity: InputError | None = None
    diagnostics: Mapping[Signal, Diagnostic] = field(default_factory=dict)


@dataclass(frozen=True)
class SignalSelection:
    """The signals to read from one source."""

    signals: SignalColumns
    widths: ColumnWidths
    diagnostics: Sequence[Diagnostic]
    error: InputError | None  # raised only when trajectories are requested

    def filter_signals(self, names: Collection[Signal]) -> SignalColumns:
        """Return the selected signals that are in `names`."""
        return {name: columns for name, columns in self.signals.items() if name in names}

    def attach_to(
        self,
        source: Source,
        iter_batches: Callable[[Ints, SignalColumns], Iterator[Batch]],
        units: Mapping[Signal, str],
    ) -> Source:
        """Return `source` with these signals. `iter_batches(rows, signals)` streams them."""

        def iter_requested_batches(rows: Ints, names: Collection[Signal]) -> Iterator[Batch]:
            if self.error is not None and names:
                raise self.error
            return iter_batches(rows, self.filter_signals(names))

        used_columns = {column for signal in self.signals.values() for column, _ in signal}
        mapping = {str(name): format_coordinates(signal) for name, signal in self.signals.items()}
        return replace(
            source,
            trajectories=iter_requested_batches if self.signals or self.error else None,
            signals=("joints",) if self.error else tuple(self.signals),
            units={name: unit for name, unit in units.items() if name in self.signals},
            columns={**source.columns, **mapping},
            unused_columns={
                name: width or 1 for name, width in self.widths.items() if name not in used_columns
            },
            diagnostics=[*source.diagnostics, *self.diagnostics],
        )


def select_signals(
    widths: ColumnWidths, options: SourceOptions, file: Path, infer: Callable[[], InferredSignals]
) -> SignalSelection:
    """Combine the result of `infer` with `options.map`, which takes precedence."""
    try:
        inferred = infer()
    except TwoArmsError as error:
        inferred = InferredSignals(ambiguity=error)
    # An entry for every signal prevents `find_signals` from matching common column names.
    known: SignalColumns = {name: inferred.signals.get(name, []) for name in SIGNALS}
    signals = find_signals(widths, replace(options, arm=None), file, known)
    mapped = {*options.map, *(["gripper"] if "fingers" in options.map else [])}
    diagnostics = [note for name, note in inferred.diagnostics.items() if name not in mapped]
    if options.map.get("t"):
        message = (
            f"The entry t of {format_option_name('map')} does not apply to datasets and bags, "
            "whose format defines the clock."
        )
        diagnostics.append(Diagnostic("clock_mapping_ignored", message))
    ambiguity = inferred.ambiguity
    if ambiguity is None:
        return SignalSelection(signals, widths, diagnostics, None)
    if not {"ee", "joints"} & {*signals, *mapped}:
        ambiguity.file = file
        return SignalSelection(signals, widths, diagnostics, ambiguity)
    if "joints" not in mapped:
        message = f"{file.name}: joints were not read. {ambiguity.cause} {ambiguity.remedy}"
        diagnostics.append(Diagnostic("joints_not_read", message, file=file))
    return SignalSelection(signals, widths, diagnostics, None)


def build_ambiguity_error(cause: str, remedy: str, **values: object) -> InputError:
    """Return the error for signals that only the `map` option can identify."""
    return InputError(cause, remedy, code="ambiguous_signals", values=values)


def find_prefixed_signals(
    widths: ColumnWidths, prefix: str, options: SourceOptions, file: Path
) -> SignalColumns:
    """Match common signal names in the columns that start with the regular expression `prefix`."""
    columns = {name[match.end() :]: name for name in widths if (match := re.match(prefix, name))}
    candidates = {suffix: widths[name] for suffix, name in columns.items()}
    signals = find_signals(candidates, SourceOptions(arm=options.arm), file)
    return {
        name: [Coordinate(columns[suffix], element) for suffix, element in coordinates]
        for name, coordinates in signals.items()
    }


def slice_column(column: str, start: int, stop: int) -> list[Coordinate]:
    """Return the coordinates `column[start:stop]`."""
    return [Coordinate(column, element) for element in range(start, stop)]
